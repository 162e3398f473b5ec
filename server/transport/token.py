"""The bearer token of the user's own HTTP clients."""

import secrets
from pathlib import Path

from locum.bridge.errors import LocumError
from locum.bridge.system import files
from locum.server.settings import Settings


def token_path(settings: Settings) -> Path:
    return settings.state_dir / "token"


def bearer_token(settings: Settings) -> str:
    """The `token` setting, or else the token in the state directory, which is made on first use."""
    path = token_path(settings)
    token = settings.token.get_secret_value() if settings.token else _read_or_make(path)
    token = token.strip()
    if not (token and token.isascii() and token.isprintable()):
        raise LocumError("bad_input", "The token is empty, or not plain ASCII.", f"Correct `token`, or delete {path}.")
    return token


def _read_or_make(path: Path) -> str:
    try:
        if not path.exists():
            files.make_private(path.parent)
            # Of two servers that start at once, the first one's token stands.
            files.write_atomically(path, f"{secrets.token_urlsafe(32)}\n".encode(), mode=0o600, replace=False)
        return path.read_text("utf-8-sig")
    except (OSError, ValueError) as error:
        raise LocumError("limit", f"Cannot keep a token in {path}: {error}.", "Fix that, or set `token`.") from error
