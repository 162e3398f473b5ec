"""`locum install`."""

from typing import Annotated

import typer

from locum.bridge.errors import LocumError, disk_error
from locum.server.cli.output import AsJson, live_status, say, say_json


def install(
    agent: Annotated[str, typer.Argument(help="An agent, or one of its styles.")],
    remove: Annotated[bool, typer.Option("--remove", help="Delete Locum's copy, and use your own again.")] = False,
    as_json: AsJson = False,
) -> None:
    """Install an agent's verified version into Locum's own cache, and use that copy from then on."""
    import anyio

    from locum.bridge.agents import install as copies
    from locum.bridge.progress import Progress
    from locum.bridge.style import loader
    from locum.server.api import users_roster
    from locum.server.settings import load_settings

    roster, progress = users_roster(load_settings()), Progress()
    styles = roster.agents[agent].styles if agent in roster.agents else loader.named(agent)
    if not styles:
        raise LocumError("bad_input", f"There is no agent {agent!r}. Choose from {', '.join(roster.agents)}.")
    try:
        if remove:
            removed = [style.name for style in styles if copies.remove(style, roster.cache)]
            text = f"Removed Locum's copy of {agent}." if removed else f"Locum has no copy of {agent}."
            return say_json({"removed": removed}) if as_json else say(text)
        with live_status(lambda: f"{progress.doing} ({progress.silence:.0f} s)"):
            program = anyio.run(copies.install, styles[0], roster.env, roster.cache, progress)
        copies.choose(styles[0], roster.cache)
    except OSError as error:
        raise disk_error(error) from error
    text = f"Installed {agent} at {program}\nLocum uses this copy until `locum install {agent} --remove`."
    return say_json({"agent": agent, "style": styles[0].name, "program": program}) if as_json else say(text)
