"""`locum install`."""

from typing import Annotated

import typer

from locum.bridge.agents import install as copies
from locum.bridge.agents.registry import AgentRegistry
from locum.bridge.errors import LocumError, disk_error
from locum.bridge.progress import Progress
from locum.bridge.style import loader
from locum.bridge.style.schema import Style
from locum.server.api import users_agents
from locum.server.cli.output import AsJson, live_status, out, out_json
from locum.server.cli.signals import run_until_signal
from locum.server.settings import load_settings


def install(
    agent: Annotated[str, typer.Argument(help="An agent, or one of its styles.")],
    remove: Annotated[bool, typer.Option("--remove", help="Delete Locum's copy, and use your own again.")] = False,
    as_json: AsJson = False,
) -> None:
    """Install an agent's verified version into Locum's own cache, and use that copy from then on.

    Example: locum install codex
    """
    registry = users_agents(load_settings())
    styles = registry.agents[agent].styles if agent in registry.agents else loader.named(agent)
    if not styles:
        raise LocumError("bad_input", f"There is no agent {agent!r}.", f"Choose from {', '.join(registry.agents)}.")
    try:
        if remove:
            _remove(agent, styles, registry, as_json=as_json)
        else:
            _install(agent, styles[0], registry, as_json=as_json)
    except OSError as error:
        raise disk_error(error) from error


def _install(agent: str, style: Style, registry: AgentRegistry, *, as_json: bool) -> None:
    progress = Progress()
    with live_status(lambda: f"{progress.doing} ({progress.silence:.0f} s)"):
        program = run_until_signal(copies.install, style, registry.env, registry.cache, progress)
    copies.choose(style, registry.cache)
    if as_json:
        out_json({"agent": agent, "style": style.name, "program": program})
    else:
        out(f"Installed {agent} at {program}\nLocum uses this copy until `locum install {agent} --remove`.")


def _remove(agent: str, styles: list[Style], registry: AgentRegistry, *, as_json: bool) -> None:
    removed = [style.name for style in styles if copies.remove(style, registry.cache)]
    if as_json:
        out_json({"removed": removed})
    elif removed:
        out(f"Removed Locum's copy of {agent}.")
    else:
        out(f"Locum has no copy of {agent}.")
