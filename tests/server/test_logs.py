"""The debug log."""

import stat

import pytest
from harness import FAKE, changed_style, fake, steps

pytestmark = pytest.mark.anyio
SECRETS = {
    "variable": "made-up-in-a-variable",
    "argument": "made-up-in-an-argument",
    "carried": "made-up-in-the-users-config",
    "never seen": "sk-made-up-and-never-given-to-locum",
    "proxy": "made-up-proxy-password",
}


@pytest.fixture(scope="module")
async def logged(new_user):
    """The log file of a turn in which the agent repeats all that it was given, and that turn's report."""
    user = new_user()
    (user.home / "settings.json").write_text(f'{{"env": {{"SOME_API_KEY": "{SECRETS["carried"]}"}}}}')

    def carry(style):
        style["acp"]["isolate"]["meta"] = {"$from": "~/settings.json", "$keys": ["env"]}

    config = {"command": [*FAKE, "--api-key", SECRETS["argument"]]}
    user.configure(agents={"fake": fake(style=changed_style(user, carry), config=config)})
    path = user.home / "debug.log"
    user.env |= {"LOCUM_LOG_FILE": str(path), "FAKE_API_KEY": SECRETS["variable"]}
    user.env["SOME_PROXY"] = f"http://me:{SECRETS['proxy']}@127.0.0.1:9"
    async with user.stdio() as locum:
        result = await locum.ask(steps(["complain", f"TOKEN {SECRETS['never seen']} \x1b]0;title\x07"], "report"))
    return path, result.report


@pytest.mark.parametrize(
    "words", ["fake_agent.py --api-key", '"initialize"', "session/new", "session/update", "end_turn"]
)
async def test_the_log_shows_the_agents_command_and_each_message(logged, words):
    assert words in logged[0].read_text()


@pytest.mark.parametrize("where", SECRETS)
async def test_the_log_holds_no_key(logged, where):
    path, report = logged
    assert SECRETS[where] in str(report)
    assert SECRETS[where] not in path.read_text()


async def test_the_log_holds_no_session_token(logged):
    path, report = logged
    assert report["headers"]["Authorization"].split()[1] not in path.read_text()


async def test_the_log_cannot_drive_a_terminal(logged):
    assert "\x1b" not in logged[0].read_text()


async def test_the_log_is_private(logged):
    assert stat.S_IMODE(logged[0].stat().st_mode) == 0o600


@pytest.mark.parametrize("command", [["--verbose", "ask", "hello"], ["ask", "hello", "--verbose"]])
async def test_verbose_logs_to_standard_error_only(user, command):
    done = await user.run(*command)
    assert "session/prompt" in done.stderr
    assert "session/prompt" not in done.stdout


async def test_a_log_file_that_cannot_be_written_is_named(user):
    user.env["LOCUM_LOG_FILE"] = "no/such/folder/debug.log"
    assert "LOCUM_LOG_FILE" in (await user.run("models")).stderr
