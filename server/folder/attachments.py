"""The files that a caller attaches to a prompt, as ACP content blocks."""

import base64
import re
from collections.abc import Sequence
from typing import Any

from locum.bridge.errors import Failure
from locum.server.folder.files import load
from locum.server.folder.pages import encoded
from locum.server.folder.paths import Folder, locate, quoted
from locum.server.folder.text import Text

MOST_FILES = 50
MOST_TEXT_BYTES = 1_000_000
MOST_IMAGE_BYTES = 5_000_000
MOST_TOTAL_BYTES = 10_000_000
IMAGE_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
}


def attach(roots: Sequence[Folder], base: Folder | None, files: Sequence[str]) -> list[dict[str, Any]]:
    """One block for each text file, and a caption and a block for each image. Blocks the thread."""
    if len(files) > MOST_FILES:
        raise Failure("limit", f"`files` names {len(files)} files, and the limit is {MOST_FILES}. Attach fewer.")
    blocks, total = [], 0
    for given in files:
        _, path = locate(roots, given, base)
        try:
            data = load(path, given, MOST_IMAGE_BYTES)
        except Failure as failure:
            raise _too_large(quoted(given)) if failure.kind == "limit" else failure from None
        if (total := total + len(data)) > MOST_TOTAL_BYTES:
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
        raise Failure("bad_input", f"{quoted(name)} is a binary file. Attach text, or a PNG, JPEG, GIF or WebP image.")
    if len(data) > MOST_TEXT_BYTES:
        raise _too_large(quoted(name))
    content = encoded("\n".join(text.lines())).decode()
    return [{"type": "text", "text": f"Attached file {quoted(name)}:\n<file>\n{content}\n</file>"}]


def _too_large(what: str) -> Failure:
    return Failure(
        "limit",
        f"{what} is too large to attach. The limits are {MOST_TEXT_BYTES:,} bytes for a text file, "
        f"{MOST_IMAGE_BYTES:,} for an image and {MOST_TOTAL_BYTES:,} in all. "
        "Attach less, or name the files in the prompt for the agent to read.",
    )
