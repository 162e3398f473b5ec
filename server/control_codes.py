"""Making another program's text safe to show on a terminal."""

import re

# Control codes but tab and newline, and the marks that reorder a line.
CONTROL_CODES = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def escape_controls(text: str) -> str:
    """`text` with its control codes spelled out, so that it cannot drive a terminal."""
    return CONTROL_CODES.sub(lambda code: ascii(code[0])[1:-1], text.replace("\r\n", "\n"))
