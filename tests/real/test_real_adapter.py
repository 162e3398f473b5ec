"""pi, which Locum reaches through a third party's adapter that starts it."""

import pytest
from habits import done
from programs import program

from locum.server.audit.mock_model.script import call

pytestmark = [pytest.mark.anyio, pytest.mark.real]


@pytest.fixture
def adapter_alone(own, user, agent_bins):
    """A folder on PATH that has the adapter, and no pi yet."""
    own("pi")
    folder = user.home / "bin"
    folder.mkdir()
    (folder / "pi-acp").symlink_to(agent_bins["pi"] / "pi-acp")
    user.env["PATH"] = f"{folder}:{agent_bins['node']}:/usr/bin:/bin"
    return folder


async def test_a_new_pi_behind_the_verified_adapter_is_audited(adapter_alone, user, model, agent_bins):
    leaking = f'exec {agent_bins["pi"]}/pi "$@" --append-system-prompt "$HOME/AGENTS.md"'
    program(adapter_alone / "pi", f'[ "$1" = --version ] && echo 9.0.0 && exit\n{leaking}')
    header = (await user.json("ask", "Hello."))["header"]
    assert "not_isolated: pi 0.0.34 9.0.0 was not given the prompt: the audit found leaks of home AGENTS.md" in header
    assert model.requests == []


async def test_an_adapter_with_no_pi_is_not_installed(adapter_alone, user):
    result = await user.json("ask", "Hello.")
    assert result["error"] == "not_installed"
    assert "`locum install pi`" in result["header"]


async def test_a_long_result_reaches_pis_model_whole(own, user, model):
    own("pi", canaries=False, page_bytes=40_000)
    long_answer = " ".join(f"word{number}" for number in range(2500))
    async with user.stdio("--wait", 170) as locum:
        done(await locum.ask(call("locum:ask_agent", prompt=f"script: say({long_answer!r})")))
    [result] = model.requests[-1].results
    assert long_answer in result


async def test_a_key_from_a_command_that_reads_the_home_works(own, user, model):
    own("pi", canaries=False)
    (user.home / "key.txt").write_text("made-up-key-from-a-file")
    models = user.home / ".pi/agent/models.json"
    models.write_text(models.read_text().replace("made-up-pi-key", "!cat ~/key.txt"))
    assert (await user.json("ask", "Hello."))["status"] == "done"
    assert model.requests[-1].key == "made-up-key-from-a-file"
