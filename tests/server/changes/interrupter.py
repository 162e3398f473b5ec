"""Applies or undoes a conversation's changes, with a fault at one step of the writing.

Each line of input is one attempt, which runs in a process of its own. Each line of output says how one ended.
"""

import errno
import itertools
import json
import os
import signal
import sys
from pathlib import Path

import anyio

from locum.bridge.errors import LocumError
from locum.server.changes.conversation import ConversationChanges
from locum.server.folder.paths import Folder

NEED_ROOM = {"open", "os.mkdir", "os.symlink"}
WRITES = {*NEED_ROOM, "os.rename", "os.remove", "os.rmdir", "os.chmod"}
ENDINGS = {0: "done", 1: "refused", -signal.SIGKILL: "killed"}


def fail_at(step, fault):
    steps = itertools.count()

    def watch(event, arguments):
        if event not in WRITES or (event == "open" and not arguments[2] & os.O_CREAT):
            return
        # Git's scratch directories and the locks would only add steps at which nothing has been written.
        path = str(arguments[1] if event == "os.symlink" else arguments[0])
        if "/" not in path or "/git-" in path or path.endswith(".lock"):
            return
        count = next(steps)
        if count == step and fault == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        # The disk stays full, so a rollback meets it too.
        if fault == "full" and (count == step or (count > step and event in NEED_ROOM)):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    sys.addaudithook(watch)


def attempt(changes, action, fault, step):
    fail_at(step, fault)
    try:
        anyio.run(getattr(changes, action))
    except LocumError as error:
        return 1 if error.kind == "limit" and "No space left" in error.cause else 2
    return 0


def main(folder, state, conversation):
    root = Folder.root(Path(folder), [], [])
    changes = ConversationChanges(root, state_dir=Path(state), env=os.environ, conversation=conversation)
    anyio.run(anyio.sleep, 0)  # This imports the event loop once for all attempts.
    for line in sys.stdin:
        child = os.fork()
        if not child:
            status = 2
            try:
                status = attempt(changes, *json.loads(line))
            finally:
                os._exit(status)
        print(ENDINGS.get(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), "crashed"), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
