"""How git spells a file's name and mode in its patches and in its input."""

import codecs
import os
import re
import stat

NEEDS_ESCAPE = re.compile(rb'[\0-\x1f"\\\x7f]')


def quote(name: str) -> bytes:
    return b'"%s"' % NEEDS_ESCAPE.sub(lambda match: b"\\%03o" % match[0][0], os.fsencode(name))


def quote_if_needed(name: str) -> bytes:
    raw = os.fsencode(name)
    return quote(name) if NEEDS_ESCAPE.search(raw) else raw


def unquote(name: bytes) -> str:
    if name.startswith(b'"'):
        name = codecs.decode(name[1:-1], "unicode_escape").encode("latin-1")
    return os.fsdecode(name)


def git_mode(mode: int) -> bytes:
    """Of the `st_mode` of a file or a link, git keeps only the kind and whether its owner may run it."""
    if stat.S_ISLNK(mode):
        return b"120000"
    return b"100755" if mode & stat.S_IXUSR else b"100644"
