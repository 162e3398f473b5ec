"""Fixtures that put the stand-in between a made-up user and every other host."""

import pytest
from logins.accounts import ACCOUNTS
from logins.certificates import Authority
from logins.stand_in import standing_in

from locum.bridge.style import loader


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(autouse=True)
def stand_in(no_other_host, user, authority, model):
    """The user's proxy. Any host under `.example` is a gateway to the scripted model, and takes any key."""
    with standing_in(authority, model) as running:
        running.route("* *.example/*", running.ask_model)
        user.env |= running.env
        yield running


@pytest.fixture
def install(user, agent_bins):
    """Puts a real agent on the user's PATH, with no config and no login. Returns its name."""

    def install(style, **config):
        [claude] = agent_bins["claude"].parent.glob("@anthropic-ai/claude-agent-sdk-*/claude")
        folders = [user.home / "desktop", agent_bins[style], agent_bins["node"], "/usr/bin", "/bin"]
        if style == "claude":
            folders.append(claude.parent)
        user.env["PATH"] = ":".join(map(str, folders))
        user.env |= {"OPENCODE_DISABLE_AUTOUPDATE": "1", "OPENCODE_DISABLE_MODELS_FETCH": "1"}
        user.env |= {"KILO_DISABLE_AUTOUPDATE": "1", "KILO_DISABLE_MODELS_FETCH": "1", "PI_OFFLINE": "1"}
        name = loader.built_in()[style].agent_name
        user.configure(agents={name: config})
        return name

    return install


@pytest.fixture
def browser(user):
    """Gives the user a desktop. Returns the file in which its browser notes each address that it is to open."""
    opened = user.home / "opened-in-browser"
    program = user.home / "desktop/xdg-open"
    program.parent.mkdir()
    program.write_text(f'#!/bin/sh\necho "$@" >> "{opened}"\n')
    program.chmod(0o755)
    user.env |= {"DISPLAY": ":99", "BROWSER": str(program)}
    return opened


@pytest.fixture
def subscribe(user, stand_in, install):
    """Gives the user an agent and an account with its vendor, to which they have yet to log in."""

    def subscribe(style, **config):
        install(style, **config)
        return ACCOUNTS[style](user, stand_in)

    return subscribe
