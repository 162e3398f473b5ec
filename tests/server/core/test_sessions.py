"""Shared processes, spare sessions, retirement, and no orphans."""

import os
import signal

import psutil
import pytest
from harness import alive, changed_style, fake, steps, until

pytestmark = pytest.mark.anyio
REPORT = steps("report")


def sent(log, method):
    """How often the agent was sent a method."""
    return log.read_text().count(f'"method": "{method}"')


async def start_logging(user, **settings):
    """A fake agent that has been audited already, and the file of what it is sent from now on."""
    log = user.home / "log"
    user.configure(agents={"fake": fake(log=log)}, **settings)
    assert (await user.run("ask", "hello")).returncode == 0
    log.write_text("")
    return log


def sleepers(processes):
    return [process for process in alive(processes) if process.name() == "sleep"]


async def test_conversations_share_a_process_but_not_a_session_or_token(locum):
    first = (await locum.ask(REPORT, model="large")).report
    second = (await locum.ask(REPORT)).report
    assert first["pid"] == second["pid"]
    assert first["id"] != second["id"]
    assert first["headers"]["Authorization"] != second["headers"]["Authorization"]
    assert second["model"] == "small"
    assert len(second["history"]) == 1


async def test_one_spare_is_opened_after_first_use_and_expires(user):
    log = await start_logging(user, idle_timeout=3)
    async with user.stdio() as locum:
        for asked in (1, 2):
            await locum.ask("hello")
            await until(lambda asked=asked: sent(log, "session/new") == asked + 1)
        await until(lambda: not locum.descendants())
    assert sent(log, "initialize") == 1
    assert sent(log, "session/new") == 3


async def test_a_spare_serves_the_folder_that_is_asked_for(user, locum):
    for name in "ab":
        (user.project / name).mkdir()
        (user.project / name / "which").write_text(f"folder {name}")
        assert f"folder {name}" in (await locum.ask(steps(["call", "read_file", {"path": "which"}]), cwd=name)).answer


async def test_a_changed_login_is_not_masked_by_a_running_process(user, locum):
    first = await locum.ask(REPORT)
    (user.home / ".fake/login").write_text("new")
    new = (await locum.ask(REPORT)).report
    followed = (await locum.follow(first, REPORT)).report
    assert new["pid"] != first.report["pid"]
    assert followed["pid"] == new["pid"]
    assert len(followed["history"]) == 2


async def test_idle_conversations_are_bounded_and_resume(user):
    log = await start_logging(user, max_idle=2)
    async with user.stdio() as locum:
        first, *_ = [await locum.ask("hello", model="large") for _ in range(5)]
        await until(lambda: sent(log, "session/close") == 3)
        again = (await locum.follow(first, REPORT)).report
    assert again["model"] == "large"
    assert len(again["history"]) == 2
    assert again["params"]["_meta"] == {"isolated": True}


async def test_a_crash_fails_only_the_turns_in_flight(locum):
    idle = await locum.ask("hello")
    busy = await locum.begin(steps(["say", "so far"], ["sleep", 60]), "answering")
    assert (await locum.ask(steps(["exit", 1]))).error == "agent_crashed"
    assert (await locum.get(busy)).error == "agent_crashed"
    assert len((await locum.follow(idle, REPORT)).report["history"]) == 2


async def test_a_stuck_turn_is_stopped_and_its_neighbour_finishes(user, locum):
    gate = user.home / "gate"
    neighbour = await locum.begin(steps(["think", "x"], ["wait_for", str(gate)], "report"), "thinking")
    stuck = await locum.begin(steps(["say", "so far"], "hang"), "answering")
    stopped = await locum.stop(stuck)
    assert stopped.status == "stopped"
    assert stopped.answer == "so far"
    resumed = (await locum.follow(stuck, REPORT)).report
    gate.touch()
    shared = (await locum.get(neighbour)).report["pid"]
    assert resumed["pid"] != shared
    await until(lambda: not psutil.pid_exists(shared))


@pytest.mark.parametrize("ending", [None, signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
async def test_however_the_server_ends_no_descendant_is_left(user, ending):
    async with user.stdio() as locum:
        await locum.begin(steps("breed", ["say", "bred"], "hang"), "answering")
        await until(lambda: len(sleepers(locum.descendants())) == 3)
        family = [locum.process, *locum.descendants()]
        if ending:
            os.killpg(locum.process.pid, ending)
            await until(lambda: not alive(family), seconds=3)
    await until(lambda: not alive(family), seconds=3)


def with_memory(user, **memory):
    """A fake agent whose style has that `memory` section, and the file of what it is sent."""
    log = user.home / "log"
    style = changed_style(user, lambda style: style.update(memory=memory))
    user.configure(agents={"fake": fake(style=style, log=log)})
    return log


async def test_a_costly_session_is_closed_once_its_caller_has_moved_on_but_not_after_a_follow_up(user):
    log = with_memory(user, process_per_session=True)
    async with user.stdio() as locum:
        followed = await locum.ask("hello")
        await locum.follow(followed, "again")
        one_off = await locum.ask("hello")
        last = await locum.ask("hello")
        log.write_text("")
        await locum.follow(followed, "again")
        await locum.follow(last, "again")
        assert sent(log, "session/load") == 0
        assert len((await locum.follow(one_off, REPORT)).report["history"]) == 2
        assert sent(log, "session/load") == 1


async def test_costly_sessions_that_were_asked_side_by_side_all_stay_open(user, tmp_path):
    log = with_memory(user, process_per_session=True)
    waiting = steps(["say", "A"], ["wait_for", str(tmp_path / "gate")])
    async with user.stdio() as locum:
        running = [await locum.begin(waiting, "answering") for _ in range(3)]
        (tmp_path / "gate").touch()
        log.write_text("")
        for each in [await locum.get(each) for each in running]:
            await locum.follow(each, "again")
    assert sent(log, "session/load") == 0


async def test_a_process_takes_only_as_many_sessions_as_its_style_says(user):
    with_memory(user, max_sessions=1)
    async with user.stdio() as locum:
        pids = {(await locum.ask(REPORT)).report["pid"] for _ in range(3)}
    assert len(pids) == 3


async def test_a_session_that_fails_slowly_to_open_is_tried_again(user):
    user.configure(agents={"fake": fake(isolate=False, overloaded=1.1)})
    assert (await user.run("ask", "hello")).returncode == 0
