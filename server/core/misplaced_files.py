"""Files that an agent's own tools wrote in its private directory, mistaking it for the folder."""

import shutil
from pathlib import Path

from locum.bridge.acp.session import Session
from locum.bridge.system import files
from locum.bridge.wording import some_of
from locum.server.core.turn import Turn

MAX_FILES_NAMED = 20


def misplaced_files_dir(state_dir: Path, conversation_id: str) -> Path:
    return state_dir / "strays" / conversation_id


def rescue_misplaced_files(turn: Turn, session: Session, state_dir: Path) -> None:
    """Move them out of the next conversation's way, and tell the caller where they are."""
    misplaced = session.directory.misplaced_files()
    if not misplaced:
        return
    target = misplaced_files_dir(state_dir, turn.conversation.id) / str(turn.number)
    files.make_private(target)
    for path in misplaced:
        shutil.move(path, target)
    names = some_of([path.name for path in misplaced], MAX_FILES_NAMED)
    turn.add_note(f"The agent wrote {names} in its private directory, not in the folder. See {target}.")
