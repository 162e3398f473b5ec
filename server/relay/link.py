"""What the ways to reach a server have in common: their limit, their failure, and the secrets that they carry."""

from pathlib import PurePosixPath
from urllib.parse import parse_qsl, unquote, urlsplit

from locum.bridge.agents.config import McpServerConfig
from locum.bridge.redaction import Secrets

MAX_MESSAGE_BYTES = 32 * 2**20
TOO_LARGE = f"sent a message of over {MAX_MESSAGE_BYTES // 2**20} MiB."
# Some hosts put the key in the path. No ordinary part of a path is this long.
MIN_PATH_SECRET_CHARACTERS = 24


class ServerFailure(Exception):
    """A server could not do what was asked. The message goes on from "The server ...", and holds no secret."""


class SessionExpired(ServerFailure):
    """The server has forgotten this client, and so did not act on the request."""


def secrets_of(config: McpServerConfig) -> Secrets:
    secrets = Secrets()
    secrets.add_from(config.env)
    secrets.add_from_command(config.command or [])
    for value in config.headers.values():
        secrets.add(value)
        secrets.add(value.rpartition(" ")[2])  # The token, without a scheme such as `Bearer`.
    url = urlsplit(config.url or "")
    secrets.add(unquote(url.password or ""))
    secrets.add_from(dict(parse_qsl(url.query)))
    for part in PurePosixPath(url.path).parts:
        if len(part) >= MIN_PATH_SECRET_CHARACTERS:
            secrets.add(part)
    return secrets
