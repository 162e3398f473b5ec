"""What Locum stores of a session, so that it can later delete the agent's own record of it."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class SessionRecord:
    """A session that was prompted, and of which its agent therefore keeps a record. A conversation can have several."""

    agent: str
    id: str
    cwd: Path
