"""A relayed tool's result, as one page of text and at most one image."""

import base64
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from locum.bridge.acp.messages import ImageBlock
from locum.bridge.system.jsondata import objects
from locum.server.folder.content.images import MAX_IMAGE_BYTES, as_image
from locum.server.folder.pages import PAGE_BYTES, PAGE_LINES

Failure = Literal["tool_error", "server_error", "timeout"]


@dataclass(frozen=True)
class RelayedResult:
    """What came of one call."""

    text: str = ""
    """The server's words."""
    image: ImageBlock | None = None
    failure: Failure | None = None
    cause: str = ""
    notes: list[str] = field(default_factory=list)
    """What was cut or left out."""


def read_result(result: Mapping[str, Any], scrub: Callable[[str], str]) -> RelayedResult:
    """`result` is that of `tools/call`, in the protocol's own keys."""
    texts = []
    image = None
    left_out = 0
    for block in objects(result.get("content")):
        if (text := _text_of(block)) is not None:
            texts.append(text)
        elif not image and (found := _image_of(block)):
            image = found
        else:
            left_out += 1
    if not texts and result.get("structuredContent") is not None:
        texts.append(json.dumps(result["structuredContent"], ensure_ascii=False))

    # The text is cut after scrubbing, so that no half of a secret remains.
    whole = scrub("\n".join(texts)).encode(errors="replace")
    page = b"\n".join(whole[:PAGE_BYTES].split(b"\n")[:PAGE_LINES])
    notes = []
    if len(page) < len(whole):
        notes.append(f"This is only the first {len(page):,} of {len(whole):,} bytes. Call again, and ask for less.")
    if left_out:
        limit = f"{MAX_IMAGE_BYTES // 10**6} MB"
        notes.append(f"Parts left out: {left_out}. Only text and one image of up to {limit} are passed on.")
    if not (whole or image or left_out):
        notes.append("The result is empty.")
    text = page.decode(errors="ignore")
    if result.get("isError"):
        return RelayedResult(text, image, failure="tool_error", cause="The tool reported a failure.", notes=notes)
    return RelayedResult(text, image, notes=notes)


def _text_of(block: Mapping[str, Any]) -> str | None:
    match block:
        case {"type": "text", "text": str(text)}:
            return text
        case {"type": "resource", "resource": {"uri": uri, "text": str(text)}}:
            return f"{uri}:\n{text}"
        case {"type": "resource_link", "name": name, "uri": uri}:
            return f"{name}: {uri}"
    return None


def _image_of(block: Mapping[str, Any]) -> ImageBlock | None:
    """An API fails the whole request for an image that is too large, or is not of the type that it claims."""
    if block.get("type") != "image":
        return None
    try:
        data = base64.b64decode(block["data"])
    except ValueError:
        return None
    return as_image(data) if len(data) <= MAX_IMAGE_BYTES else None
