"""Real agents on jobs that go on too long or answer amiss, and a real client that is woken with an answer."""

import json
import os
import pty
import subprocess
import threading
from contextlib import contextmanager, suppress

import pytest
from habits import done
from harness import until

from locum.server.audit.mock_model.script import call, call_forever, pause, say

pytestmark = [pytest.mark.anyio, pytest.mark.real]


async def test_a_model_that_calls_without_end_is_warned_and_then_stopped(agent, own, user, model):
    own(agent.style, max_steps=3, canaries=False)
    async with user.stdio("--wait", 150) as locum:
        result = await locum.ask(call_forever("locum:search_files", pattern="needle {n}"))
    assert result.status == "cut", result.text
    assert "`max_steps`" in result.head
    assert "Answer now" in model.requests[-1].text
    assert len(model.requests) <= 6


async def test_an_answer_that_misfits_the_schema_is_corrected(own, user):
    own("codex", canaries=False)
    # The correction quotes the misfit, which is the scripted model's next line.
    misfit = json.dumps(say("[1]"))
    async with user.stdio("--wait", 150) as locum:
        result = done(await locum.ask(say(misfit), schema={"type": "array"}))
        assert "was sent back" in (await locum.get(result, show="steps")).answer
    assert result.data == [1]


@contextmanager
def on_a_terminal(command, user):
    """Runs a program on a pseudo-terminal, and yields what it has drawn so far."""
    ours, theirs = pty.openpty()
    screen = bytearray()

    def read():
        with suppress(OSError):
            while data := os.read(ours, 65536):
                screen.extend(data)

    reader = threading.Thread(target=read)
    reader.start()
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    env = user.env | {"TERM": "xterm"}
    with subprocess.Popen(command, env=env, cwd=user.project, start_new_session=True, **streams) as process:
        os.close(theirs)
        try:
            yield screen
        finally:
            process.terminate()
    reader.join()
    os.close(ours)


async def test_interactive_claude_code_makes_one_call_and_is_woken_with_the_answer(own, user, model, agent_bins):
    own("claude", "goose", canaries=False)
    user.configure(agents={}, wait=0.5)
    [program] = agent_bins["claude"].parent.glob("@anthropic-ai/claude-agent-sdk-*/claude")
    user.env |= {"NO_PROXY": "127.0.0.1", "PATH": f"{user.env['PATH']}:{program.parent}"}
    assert (await user.json("connect", "claude"))["status"] == "added"
    path = user.home / ".claude.json"
    state = json.loads(path.read_text())
    state |= {"hasCompletedOnboarding": True, "projects": {str(user.project): {"hasTrustDialogAccepted": True}}}
    key = json.loads((user.home / ".claude/settings.json").read_text())["env"]["ANTHROPIC_API_KEY"]
    state["customApiKeyResponses"] = {"approved": [key[-20:]]}
    path.write_text(json.dumps(state))
    settings = {"permissions": {"allow": ["mcp__locum"]}}

    (user.project / "note.txt").write_text("Deliveries come on Thursdays.")
    slow = "\n".join([pause(4), call("locum:read_file", path="note.txt")])
    prompt = call("locum:ask_agent", agent="goose", prompt=slow)

    def callers_requests():
        return [request for request in model.requests if request.api_format == "messages"]

    with on_a_terminal([program, "--settings", json.dumps(settings), prompt], user) as screen:
        try:
            await until(lambda: any("on Thursdays" in each.text for each in callers_requests()), seconds=90)
        except TimeoutError:
            pytest.fail(screen.decode(errors="replace")[-3000:])
    woken = next(each for each in callers_requests() if "on Thursdays" in each.text)
    assert len(callers_requests()) >= 3, "the call, the news of its task, and the answer"
    assert "status: running" not in woken.text
    assert len(await user.json("log")) == 1
