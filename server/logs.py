"""The debug log, which goes to standard error with --verbose and to the file that LOCUM_LOG_FILE names."""

import logging
import os
import platform
import sys
from functools import cache

from locum.bridge.errors import LocumError
from locum.bridge.redaction import Secrets
from locum.server import __version__
from locum.server.control_codes import escape_controls

FILE_VARIABLE = "LOCUM_LOG_FILE"
LINE_FORMAT = "%(asctime)s %(process)d %(levelname)s %(name)s: %(message)s"

log = logging.getLogger("locum")
# With no handler at all, Python would print warnings, and some clients never drain a server's standard error.
log.addHandler(logging.NullHandler())


class _SafeFormatter(logging.Formatter):
    """Takes out the secrets of Locum's own environment, and spells out control codes."""

    def __init__(self) -> None:
        super().__init__(LINE_FORMAT)
        self._secrets = Secrets()
        self._secrets.add_from(dict(os.environ))

    def format(self, record: logging.LogRecord) -> str:
        return escape_controls(self._secrets.scrub(super().format(record)))


@cache
def log_to_stderr() -> None:
    _add_handler(logging.StreamHandler(sys.stderr))


def log_to_named_file() -> None:
    if path := os.environ.get(FILE_VARIABLE):
        _log_to_file(os.path.abspath(os.path.expanduser(path)))


@cache
def _log_to_file(path: str) -> None:
    try:
        # The log holds prompts and answers, so a new file is for the user alone.
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600))
        _add_handler(logging.FileHandler(path, encoding="utf-8", errors="replace"))
    except OSError as error:
        cause = f"Cannot write the log {path}: {error.strerror}."
        raise LocumError("bad_input", cause, f"Correct or unset {FILE_VARIABLE}.") from error


def _add_handler(handler: logging.Handler) -> None:
    handler.setFormatter(_SafeFormatter())
    log.addHandler(handler)
    log.setLevel(logging.DEBUG)
    log.debug("Locum %s on Python %s, %s", __version__, platform.python_version(), platform.platform())
