"""Kills the server 28 times while it changes files, and checks that every change is whole or can be taken back.

Each round starts a server on the same state directory, with a new repository of 200 files. The change rewrites, moves
and deletes all of them. SIGKILL comes while a draft is copied, while an agent edits or runs a command in a draft or in
the folder, or while an apply or an undo is writing. Each round waits for a sign on disk that this work has begun.

The next server must find an apply or an undo either whole or absent, with no temporary file, and must be able to
finish it. A cut turn in the folder must undo to the original bytes. A cut draft must leave the folder alone, and an
apply must then give exactly what the draft's agent sees.
"""

import random
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import anyio
from checks import Tally, commit_all, files_in, kill_server, write_files
from common import Report, flags, harness, positive, scratch_user
from mcp import MCPError

FILES = 200
ROUND_SECONDS = 120
ORIGINAL = {f"part{number % 4}/file{number}.txt": f"old {number}\r\n" for number in range(FILES)}
CHANGED = {
    name.replace("part2", "moved"): text.replace("old", "new")
    for name, text in ORIGINAL.items()
    if not name.startswith("part3")
}
COMMAND = "for name in part*/*; do sed -i s/old/new/ $name; done; mv part2 moved; rm -r part3"
BY_COMMAND = [["use", "run_command", {"command": COMMAND}], ["say", "done"]]
BY_EDITS = [["use", "edit_file", {"path": name, "old": "old", "new": "new"}] for name in sorted(ORIGINAL)]
DIGEST = "find . -name .git -prune -o -type f -print | LC_ALL=C sort | xargs sha256sum | sha256sum"


@dataclass
class Round:
    """One repository, and the conversation that changes it."""

    user: harness.User
    tally: Tally
    folder: Path
    chance: random.Random
    conversation: str = ""
    is_half_written: bool = False

    async def ask(self, locum, steps, **arguments):
        result = await locum.ask(harness.steps(*steps), cwd=str(self.folder), access="shell", **arguments)
        self.conversation = result.conversation
        return result

    async def apply(self, locum, **arguments):
        return await locum.call("apply_changes", conversation=self.conversation, **arguments)

    async def kill_after(self, locum, sign, longest_delay):
        while not sign():
            await anyio.sleep(0.001)
        await anyio.sleep(self.chance.random() * longest_delay)
        await kill_server(locum, self.user, self.tally)

    @property
    def bulk(self):
        return self.user.state / "changes/conversations" / self.conversation / "bulk"

    def has_new_text(self, folder, name):
        with suppress(FileNotFoundError):
            return "new" in (folder / name).read_text()
        return False

    # What is cut off. Each gives the check for the next server.

    async def copying(self, locum):
        await self.ask(locum, [["sleep", 3600]], draft=True, wait=0)
        await self.kill_after(locum, self.bulk.exists, 0.01)
        return self.check_new_copy

    async def commanding(self, locum, *, draft):
        await self.ask(locum, [*BY_COMMAND, ["sleep", 3600]], draft=draft, wait=0)
        folder = self.bulk / "copy" if draft else self.folder
        await self.kill_after(
            locum, lambda: self.has_new_text(folder, min(ORIGINAL)) or (folder / "moved").exists(), 0.3
        )
        return self.check_draft if draft else self.check_undo

    async def editing(self, locum, *, draft):
        """The kill comes while an edit has its temporary file, or after the last edit if none was seen."""

        def is_time():
            is_writing = self.has_new_text(folder, min(ORIGINAL)) and any(folder.glob("*/.locum-*"))
            return is_writing or self.has_new_text(folder, max(ORIGINAL))

        await self.ask(locum, [*BY_EDITS, ["sleep", 3600]], draft=draft, wait=0)
        folder = self.bulk / "copy" if draft else self.folder
        await self.kill_after(locum, is_time, 0)
        return self.check_draft if draft else self.check_undo

    async def applying(self, locum):
        await self.ask(locum, BY_COMMAND, draft=True)
        await self.kill_in_transaction(locum)
        return lambda locum: self.check_transaction(locum, ORIGINAL, CHANGED)

    async def undoing(self, locum):
        await self.ask(locum, BY_COMMAND)
        await self.kill_in_transaction(locum, undo=True)
        return lambda locum: self.check_transaction(locum, CHANGED, ORIGINAL, undo=True)

    async def kill_in_transaction(self, locum, **arguments):
        """Half of the kills come as the new files are staged, and half as they are renamed into place."""

        async def call():
            with suppress(MCPError):  # The connection ends with the server.
                await self.apply(locum, **arguments)
            answered.set()

        answered = anyio.Event()
        journal = self.user.state / "changes/journals" / self.conversation
        last_folder = self.folder / "part3"
        had_last_folder = last_folder.exists()
        sign, delay = self.chance.choice(
            [(journal.exists, 0.1), (lambda: last_folder.exists() != had_last_folder, 0.002)]
        )
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(call)
            await self.kill_after(locum, lambda: sign() or answered.is_set(), delay)
        self.is_half_written = files_in(self.folder) not in (ORIGINAL, CHANGED)

    # What the next server must find

    async def check_new_copy(self, locum):
        await self.ask(locum, BY_COMMAND, conversation=self.conversation, draft=True)
        self.tally.check_files("A cut draft leaves the folder alone", self.folder, ORIGINAL)
        await self.apply(locum)
        self.tally.check_files("A draft whose copying was cut works afterwards", self.folder, CHANGED)

    async def check_draft(self, locum):
        self.tally.check_files("A cut draft leaves the folder alone", self.folder, ORIGINAL)
        seen = await self.ask(locum, [["call", "run_command", {"command": DIGEST}]], conversation=self.conversation)
        applied = await self.apply(locum)
        digest = (await anyio.run_process(DIGEST, cwd=self.folder)).stdout.decode().split()[0]
        self.tally.check("A cut draft applies as its agent sees it", digest in seen.answer, seen.text + applied.text)

    async def check_undo(self, locum):
        await locum.call("get_answer", conversation=self.conversation, show="diff")
        as_cut = files_in(self.folder)
        await self.apply(locum, undo=True)
        self.tally.check_files("A cut turn is undone to the original bytes", self.folder, ORIGINAL)
        await self.apply(locum)
        self.tally.check_files("That undo is taken back", self.folder, as_cut)

    async def check_transaction(self, locum, before, after, **arguments):
        await locum.call("get_answer", conversation=self.conversation, show="diff")
        is_absent = files_in(self.folder) == before
        self.tally.check_files("A cut apply or undo is all or nothing", self.folder, before if is_absent else after)
        again = await self.apply(locum, **arguments)
        self.tally.check(
            "A cut apply or undo is known as done, or as not done", again.is_error != is_absent, again.text
        )
        self.tally.check_files("A cut apply or undo can be finished", self.folder, after)


KINDS = [
    Round.applying,
    Round.undoing,
    partial(Round.commanding, draft=True),
    partial(Round.commanding, draft=False),
    partial(Round.editing, draft=True),
    partial(Round.editing, draft=False),
    Round.copying,
]


def new_round(user, tally, number, seed):
    folder = user.project / f"round{number}"
    write_files(folder, ORIGINAL)
    commit_all(folder)
    return Round(user, tally, folder, random.Random(f"{seed}.{number}"))


async def main(options):
    report = Report()
    tally = Tally(report)
    with scratch_user() as user:
        user.configure(allow="shell", wait=ROUND_SECONDS)
        rounds = [new_round(user, tally, number, options.seed) for number in range(options.kills)]
        check = None
        for number in range(options.kills + 1):
            with anyio.fail_after(ROUND_SECONDS):
                async with user.stdio() as locum:
                    if check:
                        await check(locum)
                    if number < options.kills:
                        check = await KINDS[number % len(KINDS)](rounds[number], locum)
    half_written = sum(each.is_half_written for each in rounds)
    report.check(half_written, "No kill met an apply or an undo as it wrote, so nothing was shown of those.")
    print(f"\nSeed {options.seed}. {half_written} kills left an apply or an undo half written.")
    tally.show()
    return report.status()


if __name__ == "__main__":
    parser = flags(__doc__)
    parser.add_argument("--kills", type=positive, default=28)
    parser.add_argument("--seed", type=int, default=0)
    sys.exit(anyio.run(main, parser.parse_args()))
