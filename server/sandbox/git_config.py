"""Copies of git's config files that hold no credential."""

import re
from collections.abc import Iterator

SECTION = re.compile(r'\s*\[\s*([\w-]+)(?:\.[\w.-]*|\s+"(?:[^"\\]|\\.)*")?\s*\]')
KEY = re.compile(r"\s*([A-Za-z][\w-]*)\s*(?:[=#;]|$)")
# An allow-list, since an alias, a helper or any tool's own section can hold a token.
KEPT_KEYS = re.compile(
    r"""core\.(repositoryformatversion|filemode|bare|worktree|logallrefupdates|ignorecase|precomposeunicode|symlinks
        |autocrlf|eol|safecrlf|excludesfile|attributesfile|sparsecheckout|sparsecheckoutcone|quotepath|abbrev)
    |extensions\..*|index\..*|user\.(name|email)|init\.defaultbranch|safe\.directory
    |branch\.(remote|merge)|remote\.(url|fetch|promisor|partialclonefilter)|submodule\.(url|active)""",
    re.VERBOSE | re.IGNORECASE,
)
URL_LOGIN = re.compile(r"(?<=://)[^/\s]*@")
URL_QUERY = re.compile(r'(://[^?\s]*)\?[^"\s]*')
CREDENTIAL = re.compile(r"https?://[^/\s]*@|^\s*(extraheader|[\w-]*(pass|token|secret))", re.IGNORECASE | re.MULTILINE)


def cleaned(config: str) -> str:
    """Only the keys that git needs to read a repository, with no login in any address."""
    kept = []
    section = ""
    pending_header = ""
    for line in _logical_lines(config):
        if header := SECTION.match(line):
            section = header[1]
            pending_header = header[0] + "\n"
            line = line[header.end() :]
        key = KEY.match(line)
        if key and KEPT_KEYS.fullmatch(f"{section}.{key[1]}"):
            kept.append(f"{pending_header}{line}\n")
            pending_header = ""
    return URL_QUERY.sub(r"\1", URL_LOGIN.sub("", "".join(kept)))


def holds_credential(config: str) -> bool:
    """A guess, for a system on which the file can only be shown or denied."""
    return CREDENTIAL.search(config) is not None


def _logical_lines(config: str) -> Iterator[str]:
    """A line that ends in a backslash goes on in the next, unless it is a comment."""
    start = ""
    for line in re.split(r"\r?\n", config.removeprefix("\ufeff")):
        if not start and line.lstrip().startswith(("#", ";")):
            continue
        backslashes = len(line) - len(line.rstrip("\\"))
        if backslashes % 2:
            start += line[:-1]
        else:
            yield start + line
            start = ""
