"""The command line: one file per command, each a thin layer on the server's own code.

A command imports what it needs when it runs, which keeps help and completion quick.
"""

import atexit
import gc
import os
import signal
import sys
from typing import Annotated

import typer

from locum.bridge.errors import LocumError
from locum.server import __version__
from locum.server.cli import ask, audit, connect, demo, doctor, install, log, models, schema, serve
from locum.server.cli.output import exit_code, say, say_json, tell

app = typer.Typer(
    name="locum",
    help="Hand work to the coding agents that you already have, isolated.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    serve.serve,
    ask.ask,
    models.models,
    audit.audit,
    doctor.doctor,
    install.install,
    connect.connect,
    log.log,
    log.forget,
    schema.schema,
    demo.demo,
):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        say(f"locum {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_show_version)] = False,
) -> None:
    if os.name == "nt":
        raise LocumError("not_installed", "Locum does not run on Windows itself. Install and run it inside WSL.")


def main() -> None:
    # Start-up is nearly all imports, which make no garbage; nor is any worth collecting at exit.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    if os.name == "posix":
        # An ignored SIGCHLD is inherited, and would cost us every child's exit status.
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for name in ("stdin", "stdout", "stderr"):
        # In this order, each closed stream gets its own descriptor back, which no pipe can then take.
        stream = getattr(sys, name) or open(os.devnull, "r+")  # noqa: SIM115
        stream.reconfigure(errors="replace")
        setattr(sys, name, stream)
    try:
        app(prog_name="locum")
    except LocumError as failure:
        tell(f"error: {failure.kind}: {failure}")
        if "--json" in sys.argv:
            say_json({"status": "failed", "error": failure.kind, "message": str(failure)})
        sys.exit(exit_code(failure.kind))
    except OSError as error:
        tell(f"error: {error}")
        os._exit(1)  # If it was standard output that failed, a normal exit would try it again.
