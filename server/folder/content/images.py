"""Recognises the images that models accept."""

import base64
import re

from locum.bridge.acp.messages import ImageBlock

MAX_IMAGE_BYTES = 5_000_000
SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
}


def image_type(data: bytes) -> str | None:
    return next((mime_type for mime_type, signature in SIGNATURES.items() if re.match(signature, data)), None)


def as_image(data: bytes) -> ImageBlock | None:
    mime_type = image_type(data)
    return ImageBlock(mime_type, base64.b64encode(data).decode()) if mime_type else None
