"""Each file in examples/, run as its README says, with real agents on the scripted model."""

import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from harness import TOKEN

from locum.bridge.system import files
from locum.server.audit.mock_model.script import call, say

pytestmark = [pytest.mark.anyio, pytest.mark.real]

EXAMPLES = Path(__file__).parent.parent / "examples"
README = (EXAMPLES / "README.md").read_text()
NOTE = "Deliveries come on Thursdays."
READ_NOTE = call("locum:read_file", path="note.txt")


@pytest.fixture(autouse=True)
def note(user):
    (user.project / "note.txt").write_text(NOTE)


async def python(user, example, *arguments):
    user.env["PATH"] += f":{Path(sys.executable).parent}"
    user.command = [sys.executable, str(EXAMPLES / example)]
    return await user.run(*arguments)


def test_the_readme_lists_every_example():
    files = {path.name for path in EXAMPLES.iterdir() if path.is_file()}
    assert set(re.findall(r"^\| \[`(.+?)`\]", README, re.MULTILINE)) == files - {"README.md"}


async def test_three_agents_give_a_second_opinion(user, own):
    own("claude", "codex", "copilot", canaries=False)
    printed = (await python(user, "second_opinion.py", READ_NOTE)).stdout
    assert re.findall(r"status: done \| agent: (\w+)", printed) == ["claude", "codex", "copilot"], printed
    assert printed.count(NOTE) == 3


async def test_a_lead_has_a_change_made_and_reviewed(user, own, model):
    own("claude", "codex", "copilot", canaries=False)
    user.env["LOCUM_CONFIG"] = str(EXAMPLES / "team.toml")
    change = call("locum:edit_file", path="note.txt", old="Thursdays", new="Fridays")
    implement = call("locum:ask_agent", agent="implementer", access="edit", prompt=change, wait=120)
    review = call("locum:ask_agent", agent="reviewer", prompt=call("locum:show_changes"), wait=120)
    result = await user.json("ask", "--access", "edit", f"{implement}\n{review}")
    assert "+Deliveries come on Fridays." in result["answer"], result
    assert result["changed_files"] == ["note.txt"]
    [lead] = await user.json("log")
    team = {each["agent"]: each["access"] for each in (lead, *lead["children"])}
    assert team == {"lead": "edit", "implementer": "edit", "reviewer": "read"}
    for member in files.read(EXAMPLES / "team.toml")["agents"].values():
        assert any(member["instructions"] in request.prompt for request in model.requests)


async def test_a_client_with_the_token_asks_over_http(user, own):
    own("codex", canaries=False)
    async with user.listening() as (_, url):
        user.env["LOCUM_TOKEN"] = TOKEN
        done = await python(user, "over_http.py", url, READ_NOTE)
    assert NOTE in done.stdout


@pytest.fixture
def qwen_with_a_limit(user, own):
    """Gives the user qwen, with a context limit of 54321 on one of its models."""
    own("qwen", canaries=False)
    path = user.home / ".qwen/settings.json"
    settings = files.read(path)
    settings["modelProviders"]["openai"][0]["generationConfig"] = {"contextWindowSize": 54321}
    path.write_text(files.render(settings, ".json"))


async def test_nothing_is_asked_when_no_model_has_the_wanted_meta(user, qwen_with_a_limit, model):
    refused = await python(user, "free_models.py", say("hello"), "qwen", "contextLimit", 1)
    assert refused.returncode == 1
    assert model.requests == []
    assert "nothing was asked" in refused.stderr


async def test_a_model_is_picked_by_its_meta_and_no_other_is_used(user, qwen_with_a_limit, model):
    done = await python(user, "free_models.py", say("hello"), "qwen", "contextLimit", 54321)
    assert done.stdout.startswith("free: scripted-large(openai)\nstatus: done"), done.stdout + done.stderr
    assert {request.model for request in model.requests} == {"scripted-large"}


async def test_a_style_in_one_file_passes_the_audit_and_answers(user, own, model):
    planted = own("goose")
    shutil.copy(EXAMPLES / "my-goose.json", user.config.parent)
    user.configure(**tomllib.loads(re.search(r"```toml\n(.*?)```", README, re.DOTALL)[1]))

    [report] = await user.json("audit", "my-goose")
    assert report["passed"], report
    assert report["isolated"]["our_tools_work"]
    assert {"user hints", "user server"} <= set(report["as_it_is"]["leaks"])

    asked = await user.run("ask", "--agent", "my-goose", READ_NOTE)
    assert NOTE in asked.stdout, asked.stderr
    assert not planted.leaks(model.requests)


@pytest.mark.parametrize(("verdict", "status"), [("true", 0), ("false", 1), ('"maybe"', 1)])
async def test_a_ci_step_exits_by_two_agents_verdicts_on_a_piped_diff(user, own, verdict, status):
    own("claude", "codex", canaries=False)
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    # The scripted model finds its line in the diff, so it answers only if the diff reached it.
    for text in ("Nothing yet.", say(f'{{"approve": {verdict}, "reason": "It says so."}}')):
        (user.project / "change.txt").write_text(text + "\n")
        for arguments in (["init", "-q"], ["add", "change.txt"], ["commit", "-qm", "Change it"]):
            subprocess.run([*git, *arguments], cwd=user.project, env=user.env, check=True)
    user.env["PATH"] += f":{Path(sys.executable).parent}"
    user.command = [str(EXAMPLES / "review_gate.sh")]
    done = await user.run("HEAD~")
    assert done.returncode == status, done.stdout + done.stderr
    assert done.stdout.count("It says so.") == (0 if verdict == '"maybe"' else 2)
