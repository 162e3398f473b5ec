"""What is known of an agent's login is kept from its last use, and lapses when the login changes."""

import pytest
from harness import steps

from locum.bridge.system import files

pytestmark = pytest.mark.anyio

REFUSED = steps(["error", {"code": 401, "message": "Unauthorized"}])


async def listed(locum):
    [agent] = [each for each in (await locum.call("list_models")).agents if each["name"] == "fake"]
    return agent


async def test_a_login_that_was_never_tried_is_said_to_be_unchecked(locum):
    assert "login" not in await listed(locum)
    assert "has not been checked" in (await locum.call("list_models")).head


async def test_a_refused_login_is_known_until_a_turn_succeeds(locum):
    await locum.ask(REFUSED)
    assert await listed(locum) == {"name": "fake", "ready": False, "state": "not_logged_in"}
    await locum.ask("Hello.")
    assert (await listed(locum))["login"] == "worked when last used"


async def test_opening_a_session_does_not_clear_a_refusal_that_another_server_met(user, locum):
    await user.run("ask", REFUSED)
    assert "login: not logged in. Run `fake login`." in (await locum.call("list_models", agent="fake")).head
    assert "refused in its last turn" in (await user.run("doctor")).stdout


async def test_a_refusal_lapses_with_a_new_login_file(user, locum):
    await locum.ask(REFUSED)
    files.write_private(user.home / ".fake/login", "new")
    assert (await listed(locum))["ready"]


async def test_a_refusal_lapses_with_a_new_key(user):
    await user.run("ask", REFUSED)
    user.env["FAKE_API_KEY"] = "made-up"
    assert "fake\tready" in (await user.run("models")).stdout


async def test_another_failure_says_nothing_of_the_login(locum):
    await locum.ask(steps(["error", {"code": 500, "message": "Broken"}]))
    assert await listed(locum) == {"name": "fake", "ready": True, "state": "ready"}
