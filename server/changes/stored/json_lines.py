"""Files of JSON lines that only grow, and can still be read after a kill or a full disk."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from locum.bridge.system import files


def append_lines(path: Path, records: Iterable[Any]) -> None:
    """Add records to a log of JSON lines. Each starts a new line, in case the one before was cut short."""
    files.make_private(path.parent)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "w") as file:
        file.write("".join(f"\n{json.dumps(record)}" for record in records))


def read_lines(path: Path) -> Iterator[Any]:
    """The records of a log, without any that a kill or a full disk cut short."""
    with suppress(FileNotFoundError):
        for line in path.read_bytes().split(b"\n"):
            with suppress(ValueError):
                yield json.loads(line)
