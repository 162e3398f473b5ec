"""The files that a caller attaches to a prompt, as ACP content blocks."""

import base64
import re
from collections.abc import Sequence
from typing import Any

from locum.bridge.errors import LocumError
from locum.server.folder.files import load
from locum.server.folder.pages import encoded
from locum.server.folder.paths import Folder, locate, quoted
from locum.server.folder.text import Text

MAX_FILES = 50
MAX_TEXT_BYTES = 1_000_000
MAX_IMAGE_BYTES = 5_000_000
MAX_TOTAL_BYTES = 10_000_000
IMAGE_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
}


def attach(roots: Sequence[Folder], base: Folder | None, files: Sequence[str]) -> list[dict[str, Any]]:
    """One block for each text file, and a caption and a block for each image. Blocks the thread."""
    if len(files) > MAX_FILES:
        raise LocumError("limit", f"`files` names {len(files)} files, and the limit is {MAX_FILES}. Attach fewer.")
    blocks, total = [], 0
    for given in files:
        _, path = locate(roots, given, base)
        try:
            data = load(path, given, MAX_IMAGE_BYTES)
        except LocumError as failure:
            raise _too_large(quoted(given)) if failure.kind == "limit" else failure from None
        if (total := total + len(data)) > MAX_TOTAL_BYTES:
            raise _too_large("The sum of `files`")
        blocks += _blocks(base.name_of(path) if base and path.is_relative_to(base.path) else given, data)
    return blocks


def _blocks(name: str, data: bytes) -> list[dict[str, Any]]:
    for mime_type, signature in IMAGE_SIGNATURES.items():
        if re.match(signature, data):
            image = {"type": "image", "mimeType": mime_type, "data": base64.b64encode(data).decode()}
            return [{"type": "text", "text": f"Attached image {quoted(name)}:"}, image]
    text = Text.decode(data)
    if text is None:
        raise LocumError(
            "bad_input", f"{quoted(name)} is a binary file. Attach text, or a PNG, JPEG, GIF or WebP image."
        )
    if len(data) > MAX_TEXT_BYTES:
        raise _too_large(quoted(name))
    content = encoded("\n".join(text.lines())).decode()
    return [{"type": "text", "text": f"Attached file {quoted(name)}:\n<file>\n{content}\n</file>"}]


def _too_large(what: str) -> LocumError:
    return LocumError(
        "limit",
        f"{what} is too large to attach. The limits are {MAX_TEXT_BYTES:,} bytes for a text file, "
        f"{MAX_IMAGE_BYTES:,} for an image and {MAX_TOTAL_BYTES:,} in all. "
        "Attach less, or name the files in the prompt for the agent to read.",
    )
