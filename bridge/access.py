"""The levels of access to a folder, each of which includes those before it."""

from typing import Literal, get_args

Access = Literal["none", "read", "edit", "shell"]
LEVELS: tuple[Access, ...] = get_args(Access)


def covers(held: Access, needed: Access) -> bool:
    """Whether the access that is held includes the access that is needed."""
    return LEVELS.index(held) >= LEVELS.index(needed)
