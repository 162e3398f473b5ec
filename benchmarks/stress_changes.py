"""Runs 60 jobs that change one repository, 8 at once through two servers, and checks every byte that they leave.

A job has a folder of its own, and one line in a file that all share. Its fake agent changes both, with the edit
tools, with a sandboxed command or through a second agent. It works in a draft, which is applied, or in the folder.
Each step goes to either server. Some jobs are undone, some clash with the user or race a rival draft, and some are
stopped or lose their agent in the middle of a command.

At the end the whole repository must be what the jobs expect, with no other file. The servers' processes, descriptors
and memory are compared with those after a warm-up.
"""

import random
import re
import sys
import time
from dataclasses import dataclass

import anyio
from checks import IDLE_SECONDS, Tally, at_rest, commit_all, fake_agents, show_growth, together, write_files
from common import Report, end, flags, harness, positive, scratch_user

WEIGHTS = {"drafted": 40, "direct": 20, "clashing": 10, "racing": 10, "stopped": 10, "crashed": 10}
WARM_UP_JOBS = 16
JOB_SECONDS = 120
SHARED = "shared.txt"
MARK = re.compile(r"mark-(\d+)")
ORIGINAL = {"edited.txt": "one\r\ntwo\r\nthree\r\n", "old/moved.txt": "moved\n", "gone/deleted.txt": "deleted\n"}


@dataclass
class Job:
    """One change, and what the repository should hold of it now."""

    number: int
    chance: random.Random
    files: dict[str, str]
    line: str

    @property
    def name(self):
        return f"job{self.number}"

    @property
    def mark(self):
        return f"mark-{self.number}"

    @property
    def first_line(self):
        return f"{self.name} waits"

    def changed(self, word):
        edited = ORIGINAL["edited.txt"].replace("two", word)
        return {"edited.txt": edited, "new/moved.txt": "moved\n", f"made/{word}.txt": word}

    def edits(self, word):
        """The steps that make `changed` with the edit tools, from the top of the repository."""
        return [
            ["use", "edit_file", {"path": f"{self.name}/edited.txt", "old": "two", "new": word}],
            ["use", "move_file", {"path": f"{self.name}/old", "to": f"{self.name}/new"}],
            ["use", "delete_file", {"path": f"{self.name}/gone"}],
            ["use", "write_file", {"path": f"{self.name}/made/{word}.txt", "content": word}],
        ]

    def command(self, word):
        """The command that makes `changed`, from the job's folder."""
        making = f"mkdir made && printf {word} > made/{word}.txt"
        return f"sed -i s/two/{word}/ edited.txt && mv old new && rm -r gone && {making}"

    def steps(self, word, *, with_commands):
        """Steps that change the job's folder in one of several ways, and then its shared line."""
        ways = [self.edits(word), [harness.delegate(*self.edits(word), ["say", "done"], access="edit")]]
        if with_commands:
            ways += [[["call", "run_command", {"command": f"cd {self.name} && {self.command(word)}"}]]] * 2
        line = ["call", "edit_file", {"path": SHARED, "old": self.first_line, "new": word}]
        return harness.steps(*self.chance.choice(ways), line)

    def expect(self, word):
        self.files, self.line = self.changed(word), word

    def expect_original(self):
        self.files, self.line = dict(ORIGINAL), self.first_line


def shared_text(jobs):
    return "".join(f"{job.line}\n\n\n" for job in jobs)


class Storm:
    """The kinds of job, as the methods that `WEIGHTS` names."""

    def __init__(self, project, servers, tally):
        self.project, self.servers, self.tally = project, servers, tally
        self.mortal = anyio.Lock()

    async def run(self, job):
        [kind] = job.chance.choices(list(WEIGHTS), list(WEIGHTS.values()))
        with anyio.fail_after(JOB_SECONDS):
            await getattr(self, kind)(job)

    def check_folder(self, name, job):
        self.tally.check_files(name, self.project / job.name, job.files)
        line = (self.project / SHARED).read_text().splitlines()[job.number * 3]
        self.tally.check("The job's line in the shared file is right", line == job.line, f"{line}, not {job.line}")

    async def ask(self, job, prompt, **arguments):
        result = await job.chance.choice(self.servers).ask(prompt, **arguments)
        self.tally.check("A turn is done", result.status == "done" and "error:" not in result.text, result.text)
        return result

    async def check_diff(self, job, turn):
        diff = await job.chance.choice(self.servers).get(turn, show="diff")
        changed = "\n".join(line for line in diff.text.splitlines() if line.startswith(("+", "-")))
        is_own = set(MARK.findall(changed)) == {str(job.number)}
        self.tally.check("A diff has its own changes, and no neighbour's", is_own, diff.text)

    async def apply(self, job, turn, **arguments):
        return await job.chance.choice(self.servers).call("apply_changes", conversation=turn.conversation, **arguments)

    async def change(self, name, job, turn, **arguments):
        """An apply or an undo that must work."""
        result = await self.apply(job, turn, **arguments)
        self.tally.check("An apply or an undo is accepted", not result.is_error, result.text)
        self.check_folder(name, job)

    async def maybe_undo_and_redo(self, job, turn):
        files, line = job.files, job.line
        if job.chance.random() < 0.6:
            job.expect_original()
            await self.change("An undo restores every byte", job, turn, undo=True)
            if job.chance.random() < 0.5:
                job.files, job.line = files, line
                await self.change("An apply after an undo puts it back", job, turn)

    async def draft(self, job, word):
        turn = await self.ask(job, job.steps(word, with_commands=True), draft=True, access="shell")
        self.check_folder("A draft leaves the folder alone", job)
        await self.check_diff(job, turn)
        return turn

    async def drafted(self, job):
        turn = await self.draft(job, job.mark)
        job.expect(job.mark)
        await self.change("An apply writes the right bytes", job, turn)
        await self.maybe_undo_and_redo(job, turn)

    async def direct(self, job):
        """It runs no command, since a neighbour's change during one would count as the command's."""
        turn = await self.ask(job, job.steps(job.mark, with_commands=False), access="edit")
        job.expect(job.mark)
        self.check_folder("Edits in the folder write the right bytes", job)
        await self.check_diff(job, turn)
        await self.maybe_undo_and_redo(job, turn)

    async def clashing(self, job):
        turn = await self.draft(job, job.mark)
        job.files["edited.txt"] = ORIGINAL["edited.txt"].replace("two", "typed")
        write_files(self.project / job.name, {"edited.txt": job.files["edited.txt"]})
        result = await self.apply(job, turn)
        self.tally.check("A clash is refused", result.error == "conflict", result.text)
        self.check_folder("A refused apply writes nothing", job)

    async def racing(self, job):
        turns = {word: await self.draft(job, word) for word in (f"{job.mark}-a", f"{job.mark}-b")}
        errors = {}

        async def apply(word):
            errors[word] = (await self.apply(job, turns[word])).error

        await together(apply, turns, at_once=2)
        self.tally.check("Of two rival applies, one wins", set(errors.values()) == {None, "conflict"}, errors)
        job.expect(min(errors, key=lambda word: bool(errors[word])))
        self.check_folder("An apply writes the right bytes", job)

    async def begin_endless_command(self, job, server, **arguments):
        """Returns once the command has made its changes, and has left a daemon."""
        command = f"{job.command(job.mark)} && setsid -f sleep 600 && sleep 600"
        prompt = harness.steps(["call", "run_command", {"command": command}])
        turn = await server.ask(prompt, access="shell", cwd=job.name, wait=0, **arguments)
        job.files = job.changed(job.mark)
        await harness.until((self.project / job.name / f"made/{job.mark}.txt").exists, JOB_SECONDS)
        await anyio.sleep(0.1 + job.chance.random() / 2)
        return turn

    async def after_cut_command(self, job, turn):
        self.check_folder("A command that is cut off keeps its changes", job)
        await self.check_diff(job, turn)
        await self.maybe_undo_and_redo(job, turn)

    async def stopped(self, job):
        turn = await self.begin_endless_command(job, job.chance.choice(self.servers))
        result = await job.chance.choice(self.servers).stop(turn)
        self.tally.check("A turn in a command is stopped", result.status == "stopped", result.text)
        await self.after_cut_command(job, turn)

    async def crashed(self, job):
        """One job at a time uses the agent that is killed, so that no other may fail with it."""
        server = job.chance.choice(self.servers)
        async with self.mortal:
            turn = await self.begin_endless_command(job, server, agent="mortal")
            end(fake_agents(server, "mortal"))
            result = await server.get(turn)
        self.tally.check("A crash in a command is reported", result.error == "agent_crashed", result.text)
        await self.after_cut_command(job, turn)


def plant(project, count, seed):
    jobs = [Job(number, random.Random(f"{seed}.{number}"), {}, "") for number in range(count)]
    for job in jobs:
        job.expect_original()
    write_files(project, all_files(jobs))
    commit_all(project)
    return jobs


def all_files(jobs):
    files = {f"{job.name}/{name}": text for job in jobs for name, text in job.files.items()}
    return files | {SHARED: shared_text(jobs)}


async def main(options):
    report = Report()
    tally = Tally(report)
    warm_up = min(WARM_UP_JOBS, options.jobs)
    with scratch_user() as user:
        jobs = plant(user.project, warm_up + options.jobs, options.seed)
        agents = {name: harness.fake(config={"command": [*harness.FAKE, name]}) for name in ("steady", "mortal")}
        limits = {"idle_timeout": IDLE_SECONDS, "wait": JOB_SECONDS, "max_turns": options.at_once * 2}
        user.configure(agents=agents, allow="shell", **limits)
        async with user.stdio() as first, user.stdio() as second:
            storm = Storm(user.project, [first, second], tally)
            await together(storm.run, jobs[:warm_up], options.at_once)
            before = await at_rest(user, first.process, second.process)
            began = time.monotonic()
            await together(storm.run, jobs[warm_up:], options.at_once)
            seconds = time.monotonic() - began
            after = await at_rest(user, first.process, second.process)
        tally.check_files("The whole repository is right at the end", user.project, all_files(jobs))
    print(f"\n{options.jobs:,} jobs, {options.at_once} at once, in {seconds:.0f} s, with seed {options.seed}.")
    tally.show()
    show_growth(report, before, after)
    return report.status()


if __name__ == "__main__":
    parser = flags(__doc__)
    parser.add_argument("--jobs", type=positive, default=60)
    parser.add_argument("--at-once", type=positive, default=8)
    parser.add_argument("--seed", type=int, default=0)
    sys.exit(anyio.run(main, parser.parse_args()))
