"""A turn's steps: stored as they happen, shown while it runs, and limited."""

import anyio
import pytest
from harness import delegate, steps, until

pytestmark = pytest.mark.anyio


def search(pattern):
    return ["call", "search_files", {"pattern": pattern}]


@pytest.fixture(scope="module")
async def running(shared_user, shared):
    """A turn that has made seven calls, and now waits."""
    calls = [search(f"word{number}") for number in range(7)]
    result = await shared.begin(steps(*calls, ["think", "hm"], ["sleep", 600]), "thinking")
    yield result
    await shared.stop(result)


def step_lines(result):
    return [line for line in result.head.splitlines() if line.startswith("step: ")]


async def test_a_running_result_shows_the_last_five_steps(running):
    assert len(step_lines(running)) == 5
    assert 'step: search_files(pattern="word6") -> ok' in step_lines(running)


async def test_the_transcript_has_every_step_and_does_not_wait(shared, running):
    shown = await shared.get(running, show="steps", wait=600)
    assert shown.status == "running"
    assert shown.answer.count(") -> ok") == 7


async def test_another_server_sees_the_steps_too(shared_user, shared, running):
    await shared.get(running, show="steps")
    async with shared_user.stdio() as other:
        assert step_lines(await other.get(running, wait=0)) == step_lines(running)


async def test_a_long_transcript_is_paged(user):
    user.configure(page_bytes=300)
    async with user.stdio() as locum:
        first = await locum.ask("é" * 400)
        await locum.follow(first, steps(["say", "the second answer"]))
        pages = [await locum.get(first, show="steps")]
        while pages[-1].next_offset:
            pages.append(await locum.get(first, show="steps", offset=pages[-1].next_offset))
    whole = "".join(page.answer for page in pages)
    assert "> " + "é" * 400 in whole
    assert "\nthe second answer\n" in whole


async def test_steps_outlast_a_kill(user):
    async with user.stdio() as locum:
        result = await locum.begin(steps(search("needle"), ["think", "hm"], "hang"), "thinking")
        with anyio.fail_after(30):
            while "-> ok" not in (await user.run("log", result.conversation)).stdout:
                continue
        locum.process.kill()
    assert 'search_files(pattern="needle") -> ok' in (await user.run("log", result.conversation)).stdout


async def test_follow_prints_each_step_once_until_the_turn_ends(user, locum):
    gate = user.home / "gate"
    prompt = steps(search("first"), ["think", "hm"], ["wait_for", str(gate)], search("second"))
    await locum.begin(prompt, "thinking")
    command = [*user.command, "log", "last", "--follow"]
    async with await anyio.open_process(command, env=user.env, cwd=user.project) as process:
        printed = await process.stdout.receive()
        gate.touch()
        printed += b"".join([chunk async for chunk in process.stdout])
    assert printed.count(b'"first"') == printed.count(b'"second"') == 1
    assert b"status: done" in printed


@pytest.fixture(scope="module")
async def limited(new_user):
    user = new_user()
    user.configure(max_steps=2)
    async with user.stdio() as locum:
        yield user, locum


async def test_a_turn_within_max_steps_is_done(limited):
    _, locum = limited
    assert (await locum.ask(steps(search("a"), search("b")))).status == "done"


async def test_past_max_steps_the_agent_is_told_to_answer_and_the_turn_is_cut(limited):
    _, locum = limited
    result = await locum.ask(steps(search("a"), search("b"), search("c"), ["say", "my answer"]))
    assert result.status == "cut"
    assert "Answer now" in result.answer
    assert result.answer.endswith("my answer")


async def test_an_agent_that_calls_on_past_max_steps_is_stopped(limited):
    _, locum = limited
    result = await locum.ask(steps(*[search("a")] * 4, ["sleep", 600]))
    assert result.status == "cut"
    assert "max_steps" in result.head


async def test_usage_beneath_is_summed_over_the_whole_tree(user):
    user.configure(max_depth=3)
    leaf = delegate(["say", "x"], ["spend", 100])
    async with user.stdio() as locum:
        result = await locum.ask(steps(delegate(leaf, ["spend", 20]), leaf, ["spend", 3]))
    assert result.usage["total_tokens"] == 3
    assert result.usage["beneath"] == {"total_tokens": 220, "cost": 2.2, "currency": "USD"}
    assert "usage: 223 tokens and 2.23 USD in all" in result.head
    assert (await user.json("log"))[0]["tokens_beneath"] == 220


async def test_locum_stop_stops_a_turn_that_a_server_runs(user, locum):
    mark = user.home / "running"
    running = await locum.ask(steps(["say", "so far"], ["touch", str(mark)], ["sleep", 600]), wait=0)
    await until(mark.exists, 60)
    assert await user.json("stop", "last") == {"conversation": running.conversation, "status": "stopped"}
    assert (await locum.get(running)).answer == "so far"


async def test_busy_says_how_to_redirect(shared, running):
    assert "stop it" in (await shared.follow(running, "instead")).head


async def test_the_log_counts_the_time_of_a_turn_that_is_still_running(shared_user, running):
    assert (await shared_user.json("log", running.conversation))["seconds"] > 0


async def test_a_turn_whose_server_was_killed_gives_no_line_counts_and_says_where_all_its_changes_are(user):
    mark = user.home / "written"
    write = ["call", "write_file", {"path": "new.txt", "content": "a line\n"}]
    async with user.stdio("--allow", "edit") as locum:
        started = await locum.ask(steps(write, ["touch", str(mark)], ["sleep", 60]), access="edit", wait=0)
        await until(mark.exists, 60)
        locum.process.kill()
    shown = (await user.run("log", "last", "--follow")).stdout
    assert "diff: 1 file; " in shown
    assert f"may lack the turn's last changes. `locum diff {started.conversation}` shows them" in shown
