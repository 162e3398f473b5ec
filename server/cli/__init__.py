"""The command line: one module for each command, each a thin layer that parses, calls and prints."""

import atexit
import gc
import importlib
import os
import signal
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from locum.bridge.errors import LocumError
from locum.server import __version__, logs
from locum.server.cli.output import err, exit_code, out, out_json

# A command is the function of its name in the module of its name.
COMMANDS = {
    "serve": "Run the MCP server.",
    "ask": "Ask an agent.",
    "models": "List the agents, or one agent's models.",
    "audit": "Show what an agent's model would receive.",
    "doctor": "Check each agent and the settings.",
    "install": "Install an agent's verified version.",
    "connect": "Register Locum in an MCP client.",
    "log": "Show who asked whom, or one transcript.",
    "stop": "Stop a running turn.",
    "diff": "Show a draft's changes, or a turn's.",
    "apply": "Merge a draft into the folder.",
    "undo": "Take back a conversation's last change.",
    "forget": "Delete a conversation.",
    "schema": "Print a JSON Schema for editors.",
    "demo": "Watch real agents work on a scripted model.",
}
TYPER_OPTIONS: dict[str, Any] = {
    "pretty_exceptions_enable": False,
    "rich_markup_mode": None,
    "context_settings": {"help_option_names": ["-h", "--help"]},
}


class LazyCommands(TyperGroup):
    """Imports a command's module only when that command is used, which keeps `locum --help` quick."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        for name, summary in COMMANDS.items():
            self.add_command(TyperCommand(name, help=summary))

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args and args[0] in COMMANDS:
            self._load(args[0])
        return super().resolve_command(ctx, args)

    def _load(self, name: str) -> None:
        _build_models_on_first_use()
        module = importlib.import_module(f"{__name__}.{name}")
        single = typer.Typer(add_completion=False, **TYPER_OPTIONS)
        single.command(name)(getattr(module, name))
        command = typer.main.get_command(single)
        # --verbose is taken after the command's name as well as before it.
        command.params += [option for option in self.params if option.name == "verbose"]
        self.add_command(command)


def _build_models_on_first_use() -> None:
    """The MCP library declares hundreds of models, of which a run uses a few. This process is ours to configure."""
    from pydantic import BaseModel, TypeAdapter

    BaseModel.model_config["defer_build"] = True
    # Adapters have no public default. Should pydantic drop this name, they are merely built early again.
    TypeAdapter._defer_build = True  # type: ignore[assignment, method-assign]


def _print_version(wanted: bool) -> None:
    if wanted:
        out(f"locum {__version__}")
        raise typer.Exit


def _turn_on_log(wanted: bool) -> None:
    if wanted:
        logs.log_to_stderr()


app = typer.Typer(name="locum", cls=LazyCommands, no_args_is_help=True, **TYPER_OPTIONS)


@app.callback()
def _before_any_command(
    version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
    verbose: Annotated[
        bool,
        typer.Option(
            "--verbose", help="Print a debug log to standard error.", callback=_turn_on_log, expose_value=False
        ),
    ] = False,
) -> None:
    """Hand work to the coding agents that you already have, isolated."""
    logs.log_to_named_file()


def main() -> None:
    if os.name == "nt":
        sys.exit("error: not_installed: Locum does not run on Windows itself. Install and run it inside WSL.")
    # Start-up is nearly all imports, which make no garbage; nor is any worth collecting at exit.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    # Beside a thread that imports or computes, the event loop would wait 5 ms for the GIL after each system call.
    sys.setswitchinterval(0.0005)
    # An ignored SIGCHLD is inherited, and would cost us every child's exit status.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    _open_standard_streams()
    try:
        app(prog_name="locum")
    except LocumError as error:
        err(f"error: {error.kind}: {error}")
        if "--json" in sys.argv:
            out_json({"status": "failed", "error": error.kind, "message": str(error)})
        sys.exit(exit_code(error.kind))
    except OSError as error:
        err(f"error: {error}")
        os._exit(1)  # If it was standard output that failed, a normal exit would try it again.


def _open_standard_streams() -> None:
    # In this order, each closed stream gets its own descriptor back, which no pipe can then take.
    for name in ("stdin", "stdout", "stderr"):
        stream = getattr(sys, name) or open(os.devnull, "r+")  # noqa: SIM115
        stream.reconfigure(errors="replace")
        setattr(sys, name, stream)
