"""What commands print: tables on a terminal, plain text in a pipe, and never another program's control codes."""

import json
import re
import sys
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any

import typer

from locum.server.control_codes import escape_controls

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def out(text: str = "") -> None:
    print(escape_controls(text), flush=True)


def out_verbatim(text: str) -> None:
    """A file or a pipe gets every byte as it is. Only a terminal is kept from control codes."""
    if sys.stdout.isatty():
        text = escape_controls(text)
    sys.stdout.buffer.write(text.encode())
    sys.stdout.flush()


def err(text: str) -> None:
    """Print to standard error, which takes all that is not the command's result."""
    print(escape_controls(text), file=sys.stderr, flush=True)


def out_json(value: Any) -> None:
    print(json.dumps(value, indent=2, default=str), flush=True)


def out_table(headings: Sequence[str], rows: Iterable[Sequence[object]], *, kept_whole: Collection[str] = ()) -> None:
    """On a narrow terminal, the columns that are not `kept_whole` are folded."""
    cells = [[escape_controls(str(cell)) for cell in row] for row in rows]
    if not sys.stdout.isatty():
        for row in (headings, *cells):
            print("\t".join(re.sub("[\t\n]", " ", cell) for cell in row))
        return
    # rich is slow to import, and only a terminal needs it.
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = [Column(heading, overflow="fold", no_wrap=heading in kept_whole) for heading in headings]
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, show_edge=False)
    for row in cells:
        table.add_row(*map(Text, row))
    Console().print(table)


@contextmanager
def live_status(describe: Callable[[], str]) -> Iterator[None]:
    """A spinner for each line of `describe()` on standard error, if that is a terminal. `err` prints above them."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    spinner = Spinner("dots")

    def frame() -> Text:
        mark = spinner.render(time.monotonic())
        lines = (f"{mark} {line}" for line in escape_controls(describe()).split("\n"))
        return Text("\n".join(lines), no_wrap=True, overflow="ellipsis")

    console = Console(stderr=True)
    with Live(get_renderable=frame, console=console, transient=True, redirect_stdout=False):
        yield


def exit_code(error: str | None) -> int:
    if error is None:
        return 0
    return 2 if error == "bad_input" else 1
