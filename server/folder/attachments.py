"""The files that a caller attaches to a prompt."""

from collections.abc import Callable, Sequence
from pathlib import Path

from locum.bridge.acp.messages import ContentBlock, TextBlock
from locum.bridge.errors import LocumError
from locum.bridge.wording import quoted, valid_text
from locum.server.folder.content.images import MAX_IMAGE_BYTES, as_image
from locum.server.folder.content.reading import load
from locum.server.folder.content.text import Text
from locum.server.folder.paths import Folder, locate

MAX_FILES = 50
MAX_TEXT_BYTES = 1_000_000
MAX_TOTAL_BYTES = 10_000_000


def read_from_disk(path: Path, name: str) -> bytes:
    try:
        return load(path, name, MAX_IMAGE_BYTES)
    except LocumError as error:
        if error.kind == "limit":
            raise _too_large(quoted(name)) from None
        raise


def attach(
    roots: Sequence[Folder],
    base: Folder | None,
    names: Sequence[str],
    *,
    read: Callable[[Path, str], bytes] = read_from_disk,
) -> list[ContentBlock]:
    """One block for each text file, and a caption and a block for each image. This blocks its thread."""
    if len(names) > MAX_FILES:
        raise LocumError("limit", f"`files` names {len(names)} files, and the limit is {MAX_FILES}.", "Attach fewer.")
    blocks: list[ContentBlock] = []
    total = 0
    for name in names:
        _, path = locate([base, *roots] if base and base.is_draft else roots, name, base)
        data = read(path, name)
        if len(data) > MAX_IMAGE_BYTES:
            raise _too_large(quoted(name))
        total += len(data)
        if total > MAX_TOTAL_BYTES:
            raise _too_large("The sum of `files`")
        shown_name = base.name_of(path) if base and path.is_relative_to(base.path) else name
        blocks += _blocks(shown_name, data)
    return blocks


def _blocks(name: str, data: bytes) -> list[ContentBlock]:
    if image := as_image(data):
        return [TextBlock(f"Attached image {quoted(name)}:"), image]
    text = Text.decode(data)
    if text is None:
        advice = "Attach text, or a PNG, JPEG, GIF or WebP image."
        raise LocumError("bad_input", f"{quoted(name)} is a binary file.", advice)
    if len(data) > MAX_TEXT_BYTES:
        raise _too_large(quoted(name))
    content = valid_text("\n".join(text.lines()))
    return [TextBlock(f"Attached file {quoted(name)}:\n<file>\n{content}\n</file>")]


def _too_large(what: str) -> LocumError:
    return LocumError(
        "limit",
        cause=f"{what} is too large to attach. The limits are {MAX_TEXT_BYTES:,} bytes for a text file, "
        f"{MAX_IMAGE_BYTES:,} for an image and {MAX_TOTAL_BYTES:,} in all.",
        advice="Attach less, or name the files in the prompt for the agent to read.",
    )
