"""What a conversation is given to work on."""

from dataclasses import dataclass, replace
from pathlib import Path

from locum.bridge.access import Access
from locum.server.changes.workspace import DraftRef
from locum.server.folder.paths import Folder
from locum.server.store.records import Conversation


@dataclass(frozen=True)
class Grant:
    """A folder, and the access to it. Access is `none` exactly when there is no folder."""

    folder: Folder | None = None
    access: Access = "none"
    draft: DraftRef | None = None
    """The draft that stands in for the folder."""
    named: Path | None = None
    """A folder that was named with no access. A later turn that raises the access gets it, and not the whole root."""

    @property
    def path(self) -> Path | None:
        """Where the user has the folder."""
        return self.folder.origin if self.folder else None

    def given_to(self, conversation: Conversation) -> Conversation:
        """A conversation keeps its folder and its draft, even through a turn with no access."""
        conversation = replace(conversation, access=self.access)
        path = self.path or self.named
        if path and not conversation.folder:
            conversation = replace(conversation, folder=str(path), project=str(path))
        if self.draft:
            conversation = replace(conversation, draft=self.draft.conversation)
        return conversation
