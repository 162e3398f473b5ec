"""`locum doctor`."""

import pytest
from harness import fake

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module")
def shared_user(shared_user):
    shared_user.env |= {"FAKE_API_KEY": "made-up-api-key", "LOCUM_TOKEN": "made-up"}
    shared_user.env |= {"LOCUM_WAIT": "5", "LOCUM_ALOW": "x"}
    shared_user.configure(agents={"fake": fake(), "gone": {"command": ["no-such-program"]}}, max_depth=3)
    return shared_user


@pytest.fixture(scope="module")
async def report(shared_user):
    return await shared_user.json("doctor")


@pytest.fixture(scope="module")
async def text(shared_user):
    return (await shared_user.run("doctor")).stdout


async def test_an_agents_version_and_isolation_are_reported(report):
    [found] = [agent for agent in report["agents"] if agent["agent"] == "fake"]
    assert found["version"] == "1.0.0"
    assert found["isolation"] == "passed the audit"
    assert found["ready"]


async def test_each_setting_says_where_it_came_from(shared_user, report):
    assert report["settings"]["wait"]["from"] == "environment"
    assert report["settings"]["max_depth"]["from"] == str(shared_user.config)
    assert report["settings"]["allow"]["from"] == "default"


async def test_a_key_that_outranks_the_login_is_pointed_out(text):
    assert "billed in place of" in text


async def test_a_missing_program_is_named(text):
    assert "no-such-program" in text


async def test_a_misspelt_variable_is_named(text):
    assert "LOCUM_ALOW" in text


async def test_what_is_wrong_comes_first(text):
    problems = text.partition("\n\n")[0]
    assert problems.startswith("Problems:")
    assert "no-such-program" in problems


async def test_only_the_changed_settings_are_listed(text):
    assert "max_depth\t3" in text
    assert "max_turns" not in text


async def test_the_sandboxs_self_test_is_shown(text, report):
    assert f"sandbox: {report['sandbox']['state']}" in text


async def test_a_healthy_set_up_is_said_to_be_so_first(user):
    checked = await user.run("doctor")
    assert checked.stdout.startswith("All is well.")
    assert checked.returncode == 0


@pytest.mark.parametrize("start", [0, 4096], ids=["its header", "a table"])
async def test_a_damaged_store_is_named_as_such(user, start):
    await user.run("ask", "Hello.")
    with (user.state / "conversations.db").open("r+b") as store:
        store.seek(start)
        store.write(b"damage" * 1000)
    checked = await user.run("doctor")
    assert "conversations.db is damaged" in checked.stdout.partition("\n\n")[0]
    assert checked.returncode == 1


async def test_no_secret_is_shown(text, report):
    assert "made-up" not in text
    assert "made-up" not in str(report)
