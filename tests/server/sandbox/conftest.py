"""Projects that share one cache, so that the self-test runs once for all of them."""

import pytest

from locum.bridge.system.cache import Cache
from locum.server.sandbox.shell import Shell
from locum.server.settings import Settings


@pytest.fixture(scope="session")
def passed_self_test(tmp_path_factory):
    return tmp_path_factory.mktemp("sandbox-facts")


@pytest.fixture
def project(project, passed_self_test):
    (project.state / "cache").mkdir(parents=True)
    (project.state / "cache/facts").symlink_to(passed_self_test)
    return project


@pytest.fixture
def new_shell(project):
    def make(**settings):
        settings = Settings.model_construct(state_dir=project.state, cache_dir=project.state / "cache", **settings)
        return Shell(settings, project.env, Cache(settings.cache_dir))

    return make
