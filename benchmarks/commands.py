"""Times a sandboxed command, with its change tracking, and how long other calls wait meanwhile.

A turn prepares for its first command while the agent's model thinks. So that command is timed twice: as if the model
had answered at once, and once the preparing is done. The table also says how long after the prompt that is.

Exits 1 if the prepared command or a later one takes over 60 ms in the small tree, or over ten times as long as
`git status` in the large one.
"""

import os
import secrets
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import anyio
from common import flags, positive, require, timed

from locum.bridge.system.cache import Cache
from locum.server.changes.workspace import Workspace
from locum.server.core import first_command
from locum.server.folder.observations import Observations
from locum.server.folder.paths import Folder
from locum.server.sandbox.shell import Shell
from locum.server.settings import Settings
from locum.server.tools.context import FolderContext
from locum.server.tools.running import RunCommand, run_command

MAX_SMALL_MS = 60
MAX_LARGE_RATIO = 10
# git and the change tracking both read a file again while its time stamp is this recent.
SECONDS_TO_SETTLE = 2.5
HEADINGS = (
    "Files",
    "First command, at once",
    "Prepared after",
    "First command, prepared",
    "Later commands",
    "`git status`",
    "Longest wait of another call",
    "Ratio",
)


def plant(top, count):
    """A repository with `count` files, a tracked key that stays readable, and an untracked secret that is masked."""
    for number in range(count):
        path = top / f"part{number // 1_000}/unit{number // 50}/file{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"value = {number}\n" * 40)
    (top / ".gitignore").write_text(".env\n")
    (top / ".env").write_text("KEY=made-up\n")
    (top / "test.pem").write_text("made-up\n")
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "gc.auto=0"]
    for arguments in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Add files"]):
        subprocess.run([*git, *arguments], cwd=top, check=True)
    time.sleep(SECONDS_TO_SETTLE)


def time_git_status(top):
    start = time.perf_counter()
    subprocess.run(["git", "status", "--porcelain"], cwd=top, stdout=subprocess.PIPE, check=True)
    return time.perf_counter() - start


async def watch_event_loop(delays):
    while True:
        due = time.perf_counter() + 0.01
        await anyio.sleep(0.01)
        delays.append(time.perf_counter() - due)


async def command_ms(context):
    command = RunCommand(command="echo >> log.txt && ! : < .env")
    seconds, reply = await timed(run_command.function(context, command))
    require(reply.summary == "exit 0" and context.workspace.changed_files == ["log.txt"], reply.text)
    return seconds * 1000


async def new_conversation(place, top):
    env = dict(os.environ)
    settings = Settings.model_construct(state_dir=place / "state", cache_dir=place / "cache")
    folder = Folder.root(top, [], [settings.state_dir], env=env, state_dir=settings.state_dir)
    conversation = f"c{secrets.token_hex(5)}"
    workspace = Workspace(folder, state_dir=settings.state_dir, env=env, conversation=conversation, turn=1, parent=None)
    shell = Shell(settings, env, Cache(settings.cache_dir))
    await shell.require(folder)
    return FolderContext(
        conversation=conversation,
        workspace=workspace,
        observations=Observations(),
        shell=shell,
        env=env,
        max_seconds=60,
    )


async def measure(place, count, runs):
    """Prints one row. Returns the slower of the prepared and the later commands, in ms and as a ratio."""
    top = place / f"project-{count}"
    plant(top, count)
    delays = [0.0]
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(watch_event_loop, delays)
        context = await new_conversation(place, top)
        unprepared = await command_ms(context)
        await context.workspace.close()

        # Under another name, nothing that this process has cached of the tree applies.
        top = top.rename(place / f"renamed-{count}")
        context = await new_conversation(place, top)
        preparing, _ = await timed(first_command.prepare(context.workspace, context.shell, anyio.Lock()))
        prepared = await command_ms(context)
        later = statistics.median([await command_ms(context) for _ in range(runs)])
        await context.workspace.close()
        tasks.cancel_scope.cancel()
    status = statistics.median(time_git_status(top) for _ in range(runs)) * 1000
    figures = (unprepared, preparing * 1000, prepared, later, status, max(delays) * 1000)
    slower = max(prepared, later)
    print(f"| {count:,} | {' | '.join(f'{each:,.0f} ms' for each in figures)} | {slower / status:.1f}x |")
    return slower, slower / status


async def main(options):
    print(f"| {' | '.join(HEADINGS)} |")
    print("|---" * len(HEADINGS) + "|")
    with tempfile.TemporaryDirectory(prefix="locum-bench-") as scratch:
        place = Path(scratch).resolve()
        small_ms, _ = await measure(place, options.small, options.runs)
        _, large_ratio = await measure(place, options.large, options.runs)
    return 1 if small_ms > MAX_SMALL_MS or large_ratio > MAX_LARGE_RATIO else 0


if __name__ == "__main__":
    parser = flags(__doc__)
    parser.add_argument("--small", type=positive, default=1_000, help="files in the small tree")
    parser.add_argument("--large", type=positive, default=50_000, help="files in the large tree")
    parser.add_argument("--runs", type=positive, default=15)
    sys.exit(anyio.run(main, parser.parse_args()))
