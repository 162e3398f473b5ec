"""Where a folder's files are on disk, which differs in a draft from where the user has them."""

from dataclasses import dataclass

from locum.server.folder.matching.path_text import is_within


@dataclass(frozen=True)
class Location:
    """Maps absolute paths between the user's folder and a draft's copy of it. The default maps nothing."""

    origin: str = ""
    copy: str = ""

    def on_disk(self, path: str) -> str:
        if self.copy and is_within(path, self.origin):
            return self.copy + path[len(self.origin) :]
        return path

    def as_original(self, path: str) -> str:
        if self.copy and is_within(path, self.copy):
            return self.origin + path[len(self.copy) :]
        return path
