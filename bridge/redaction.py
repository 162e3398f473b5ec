"""Keeping keys and tokens out of error messages and the debug log."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

MARK = "[secret]"
SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL|AUTHORIZATION|HEADERS", re.IGNORECASE)
# A shorter value, such as "true", would be replaced in ordinary text.
MIN_SECRET_LENGTH = 8
# An agent can quote a secret that Locum never saw, such as one from its own login file.
KNOWN_SHAPES = re.compile(
    r"""
    \b(?:sk-|gh[opsur]_|github_pat_|AIza|ya29\.|xai-|gsk_)[\w.-]{16,}
    | \beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*
    | (?<=Bearer\ )[\w.~+/=-]{16,}
    | (?<=://)[^/\s:@"]{0,200}:[^/\s@"]{1,200}(?=@)
    """,
    re.VERBOSE,
)


class Secrets:
    """The secrets that one process was given."""

    def __init__(self) -> None:
        self._values: set[str] = set()

    def add(self, value: str) -> None:
        if len(value) >= MIN_SECRET_LENGTH:
            self._values.add(value)

    def add_from(self, document: Any, *, all_secret: bool = False) -> None:
        """Add each string in a JSON document that lies beneath a key with a telling name."""
        match document:
            case str() if all_secret:
                self.add(document)
            case list():
                for item in document:
                    self.add_from(item, all_secret=all_secret)
            case dict():
                for key, value in document.items():
                    self.add_from(value, all_secret=all_secret or bool(SECRET_NAME.search(str(key))))

    def add_from_command(self, argv: Sequence[str]) -> None:
        """Add the values of options such as `--api-key VALUE` and `TOKEN=VALUE`."""
        for argument, following in pairwise([*argv, ""]):
            name, equals, value = argument.partition("=")
            if not SECRET_NAME.search(name):
                continue
            if equals:
                self.add(value)
            elif name.startswith("-"):
                self.add(following)

    def scrub(self, text: str) -> str:
        """Replace these secrets, and whatever has the shape of one."""
        return KNOWN_SHAPES.sub(MARK, self.mask(text))

    def mask(self, text: str) -> str:
        """Replace only these secrets."""
        # The longest go first, as one secret can hold another.
        for secret in sorted(self._values, key=len, reverse=True):
            text = text.replace(secret, MARK)
        return text
