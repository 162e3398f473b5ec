"""Lists commits, without their patches."""

from collections.abc import Sequence
from dataclasses import dataclass

from locum.bridge.wording import label, shortened
from locum.server.folder.git.branches import SHORT_ID
from locum.server.folder.git.runner import Git

MAX_SUBJECT_CHARACTERS = 200
MAX_AUTHOR_CHARACTERS = 60
MAX_BODY_CHARACTERS = 2_000
CUT = "... (cut)"
# These flags undo any settings that would add to the output.
LOG = ("log", "-z", "--no-patch", "--no-notes", "--no-color", "--no-follow", "--format=%H%x00%as%x00%an%x00%s%x00%b")
FIELDS = 5


@dataclass(frozen=True)
class Commit:
    """One commit's message, and who wrote it when."""

    id: str
    date: str
    author: str
    subject: str
    body: str

    def __str__(self) -> str:
        author = label(self.author[:MAX_AUTHOR_CHARACTERS])
        subject = label(shortened(self.subject, MAX_SUBJECT_CHARACTERS, CUT))
        return f"{self.id[:SHORT_ID]} {self.date} {author}: {subject}"

    def in_full(self) -> list[str]:
        body = shortened(self.body.strip(), MAX_BODY_CHARACTERS, CUT)
        return [str(self), *(f"    {line}" for line in body.splitlines())]


def list_commits(git: Git, arguments: Sequence[str]) -> list[Commit]:
    fields = git.run(*LOG, *arguments).decode(errors="replace").split("\0")[:-1]
    return [Commit(*fields[start : start + FIELDS]) for start in range(0, len(fields), FIELDS)]
