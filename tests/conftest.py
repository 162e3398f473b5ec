"""Fixtures for all tests: made-up users, their servers, real agents and the scripted model."""

import signal
from functools import partial

import pinned
import pytest
from harness import User
from hypothesis import settings

from locum.bridge.style import loader
from locum.bridge.style.canaries import builtin_canaries
from locum.server.audit.mock_model.model import scripted_model
from locum.server.audit.planting import plant

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# A shell's background job ignores SIGINT, and so would every command that the tests start.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def shared_cache(tmp_path_factory):
    """One cache for the run, so that the fake agent is audited once."""
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def user(tmp_path, shared_cache):
    return User(tmp_path.resolve(), shared_cache)


@pytest.fixture(scope="session")
def new_user(tmp_path_factory, shared_cache):
    """Makes a user, for a fixture that serves several tests."""
    return lambda: User(tmp_path_factory.mktemp("user").resolve(), shared_cache)


@pytest.fixture(scope="module")
def shared_user(new_user):
    """The user whose server is `shared`."""
    return new_user()


@pytest.fixture(scope="module")
async def shared(shared_user):
    """Like `locum`, but one for a whole file. It suits tests that look only at their own conversations."""
    async with shared_user.stdio() as client:
        yield client


@pytest.fixture
async def locum(user):
    """A client of a server with default settings and one fake agent."""
    async with user.stdio() as client:
        yield client


@pytest.fixture(scope="module", params=["stdio-legacy", "stdio-auto", "http-legacy", "http-auto"])
def connect_as(request):
    """Starts a given user's server and connects to it: over each transport, with and without a handshake."""
    transport, mode = request.param.split("-")

    def start(user, *flags, **options):
        serve = user.stdio if transport == "stdio" else user.http
        return serve(*flags, mode=mode, **options)

    return start


@pytest.fixture
def connect(connect_as, user):
    """`connect_as`, for the test's own user."""
    return partial(connect_as, user)


@pytest.fixture(scope="session")
def agent_bins():
    return pinned.bins()


@pytest.fixture
async def model():
    async with scripted_model() as running:
        yield running


@pytest.fixture(scope="session")
def give_agents(agent_bins):
    """Gives a user real agents, on their PATH, in a home full of canaries. Returns what was planted."""

    def give(user, model, *styles, config=None, canaries=True, **settings):
        everything = [builtin_canaries(style) for style in styles]
        planted = plant(user.home.parent, everything, model.url, provider_only=not canaries)
        path = [str(agent_bins[name]) for name in (*styles, "node")]
        user.env |= planted.env | {"PATH": ":".join([*path, "/usr/bin", "/bin"])}
        names = [loader.built_in()[style].agent or style for style in styles]
        user.configure(agents={name: config or {} for name in names}, **settings)
        return planted

    return give


@pytest.fixture
def own(give_agents, user, model):
    """`give_agents`, for the test's own user and model."""
    return partial(give_agents, user, model)
