"""Finds the secrets in a server's configuration, which must reach no agent and no log."""

from pathlib import PurePosixPath
from urllib.parse import parse_qsl, unquote, urlsplit

from locum.bridge.agents.config import McpServerConfig
from locum.bridge.redaction import Secrets

# Some hosts put the key in the path. No ordinary part of a path is this long.
MIN_PATH_SECRET_CHARACTERS = 24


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
