"""Installing a pinned copy, with scripts that stand in for Node and npm."""

from functools import partial
from types import SimpleNamespace

import anyio
import pytest

from locum.bridge.agents import install
from locum.bridge.errors import LocumError
from locum.bridge.style.schema import Style
from locum.bridge.system.cache import Cache

STYLE = Style.model_validate({"name": "mine", "acp": {"command": "mine"}, "install": {"packages": ["mine@1"]}})


def makes(script):
    """What an npm does that installs a program with this script."""
    path = "node_modules/.bin/mine"
    return f"mkdir -p node_modules/.bin; printf '#!/bin/sh\\n{script}' > {path}; chmod +x {path}"


MAKE_PROGRAM = makes("echo 1.0.0")
MAKE_STUB = makes("echo 1.0.0 needs its install script; exit 1")


@pytest.fixture
def installer(tmp_path):
    def with_npm(script, report=lambda doing: None):
        for name, body in {"node": "echo v99.0.0", "npm": script}.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
            (tmp_path / name).chmod(0o755)
        env = {"PATH": f"{tmp_path}:/usr/bin:/bin", "HOME": str(tmp_path)}
        progress = SimpleNamespace(report=report)
        return partial(install.install, STYLE, env=env, cache=Cache(tmp_path / "cache"), progress=progress)

    return with_npm


def test_two_installs_at_once_run_npm_once(installer, tmp_path):
    run = installer(f'echo ran >> "$HOME/runs"; {MAKE_PROGRAM}')

    async def both():
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(run)
            tasks.start_soon(run)

    anyio.run(both)
    assert (tmp_path / "runs").read_text() == "ran\n"


def test_a_cancelled_install_does_not_hold_up_the_next(installer):
    async def cancel_then_install():
        with anyio.CancelScope() as scope:
            await installer("sleep 60", report=lambda doing: scope.cancel())()
        with anyio.fail_after(30):
            return await installer(MAKE_PROGRAM)()

    assert anyio.run(cancel_then_install).exists()


def test_what_npm_prints_is_kept_apart_from_the_advice(installer):
    with pytest.raises(LocumError) as raised:
        anyio.run(installer("echo one >&2; echo two >&2; exit 1"))
    assert raised.value.output == "one\ntwo"


def test_the_pinned_packages_may_run_their_install_scripts(installer):
    like_npm_12 = f"""if grep -qF '"allowScripts": {{"mine@1": true}}' package.json
    then {MAKE_PROGRAM}; else {MAKE_STUB}; fi"""
    assert anyio.run(installer(like_npm_12)).read_text().endswith("echo 1.0.0")


def test_a_copy_that_does_not_run_is_not_kept(installer, tmp_path):
    with pytest.raises(LocumError, match="does not run"):
        anyio.run(installer(MAKE_STUB))
    assert not list(tmp_path.glob("cache/agents/*/node_modules"))


def test_installing_again_replaces_a_copy_that_does_not_run(installer):
    program = anyio.run(installer(MAKE_PROGRAM))
    program.write_text("#!/bin/sh\nexit 1")
    assert anyio.run(installer(MAKE_PROGRAM)).read_text().endswith("echo 1.0.0")
