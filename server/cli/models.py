"""`locum models`."""

from typing import Annotated, Any

import typer

from locum.server.cli.output import AsJson, live_status, say_json, say_table, tell


def models(
    agent: Annotated[str | None, typer.Argument(help="With none, the agents are listed.")] = None,
    match: Annotated[str, typer.Option(help="Only models whose id or name holds this.")] = "",
    as_json: AsJson = False,
) -> None:
    """List the agents, or one agent's models."""
    import anyio

    from locum.bridge.progress import Progress
    from locum.server import api as app
    from locum.server.core.caller import owner
    from locum.server.core.models import agents_ready, known_models, matching
    from locum.server.settings import load_settings

    settings, progress = load_settings(), Progress()

    async def run() -> dict[str, Any]:
        async with app.for_command(settings, app.users_roster(settings)) as live:
            caller = owner(settings)
            if not agent:
                return {"agents": agents_ready(live, caller).facts["agents"]}
            known = await known_models(live, caller, live.agent_for(caller, agent), progress)
            return {"agent": agent} | known | {"models": matching(known["models"], match)}

    with live_status(lambda: progress.doing):
        found = anyio.run(run)
    if as_json:
        say_json(found)
    elif not agent:
        say_table(["agent", "state"], [(each["name"], each["state"]) for each in found["agents"]])
    else:
        rows = [(each["id"], each["name"], "default" * (each["id"] == found["default"])) for each in found["models"]]
        say_table(["model", "name", ""], rows)
        tell(f"default: {found['default'] or 'unknown'}; efforts: {', '.join(found['efforts']) or 'none'}")
