"""Real agents in drafts, and in conversations whose access changes."""

import pytest
from habits import done
from harness import until

from locum.server.audit.mock_model.script import call, say

pytestmark = [pytest.mark.anyio, pytest.mark.real]

SOURCE = "def total():\n    return 0\n\n\n# The end.\n"
CHECK = "python3 -B -c 'import sums; print(\"total is\", sums.total())'"


def fix(value):
    edit = call("locum:edit_file", path="sums.py", old="return 0", new=f"return {value}")
    return "\n".join([edit, call("locum:run_command", command=CHECK)])


async def test_three_agents_try_one_change_while_the_user_types_and_the_best_is_taken(own, user):
    values = {"claude": 1, "codex": 2, "copilot": 3}
    own(*values, allow="shell", canaries=False)
    source = user.project / "sums.py"
    source.write_text(SOURCE)
    async with user.stdio("--wait", 150) as locum:
        started = [
            await locum.ask(fix(value), agent=name, draft=True, access="shell", wait=0)
            for name, value in values.items()
        ]
        await until(lambda: len(list(user.state.rglob("sums.py"))) >= 3, seconds=120)
        typed = SOURCE + "# Typed meanwhile.\n"
        source.write_text(typed)
        results = [done(await locum.get(each)) for each in started]
        assert source.read_text() == typed

        for result, value in zip(results, values.values(), strict=True):
            assert f"total is {value}" in result.answer
            assert f"+    return {value}\n" in (await locum.get(result, show="diff")).answer
        done(await locum.call("apply_changes", conversation=results[1].conversation))
        clash = await locum.call("apply_changes", conversation=results[2].conversation)
    assert clash.error == "conflict"
    assert source.read_text() == typed.replace("return 0", "return 2")


async def test_an_agent_fixes_what_it_reviewed_and_keeps_its_history(agent, own, user, model):
    own(agent.style, allow="shell", canaries=False)
    source = user.project / "sums.py"
    source.write_text(SOURCE)
    async with user.stdio("--wait", 150) as locum:
        review = done(await locum.ask(say("The total is wrong.")))
        fixed = done(await locum.follow(review, fix(7), draft=True, access="shell"))
    assert "total is 7" in fixed.answer
    assert "could not resume" not in fixed.head
    assert "The total is wrong." in model.requests[-1].text
    assert source.read_text() == SOURCE
