"""Preparing for a turn's first command while the agent thinks."""

import pytest
from harness import steps, until

pytestmark = pytest.mark.anyio


async def test_the_snapshot_is_taken_while_the_agent_thinks_and_a_users_edit_stays_theirs(user):
    (user.project / "notes").write_text("old\n")
    go = user.home / "go"
    prompt = steps(["wait_for", str(go)], ["call", "run_command", {"command": "touch made"}])
    async with user.stdio("--allow", "shell") as locum:
        running = await locum.ask(prompt, access="shell", wait=0)
        await until(lambda: any(user.state.glob("changes/*/*/bulk/folder-snapshot/pack")), seconds=60)
        (user.project / "notes").write_text("own\n")
        go.touch()
        result = await locum.get(running, wait=60)
        assert result.changed_files == ["made"]
        await locum.call("apply_changes", conversation=result.conversation, undo=True)
    assert {path.name: path.read_text() for path in user.project.iterdir()} == {"notes": "own\n"}
