"""`locum doctor`."""

import os
from typing import TYPE_CHECKING, Any

import typer

from locum.bridge.errors import LocumError
from locum.server.cli.output import AsJson, live_status, say, say_json, say_table

if TYPE_CHECKING:
    from locum.bridge.agents.registry import ConfiguredAgent
    from locum.server.core.service import Service
    from locum.server.settings import Settings

Report = dict[str, Any]
OTHER_VARIABLES = {"LOCUM_CONFIG", "LOCUM_KEEPER", "LOCUM_SUB_AGENT"}


def doctor(as_json: AsJson = False) -> None:
    """Check each agent and the settings, and say what to do next. No prompt is sent."""
    import anyio

    from locum.server import api as app
    from locum.server.settings import load_settings

    settings = load_settings()

    async def run() -> list[Report]:
        async with app.for_command(settings, app.users_roster(settings)) as live, anyio.create_task_group() as tasks:
            reports: list[Report] = [{"agent": name} for name in live.roster.agents]
            for report in reports:
                tasks.start_soon(_examine, live, live.roster.agents[report["agent"]], report)
        return reports

    with live_status(lambda: "checking agents"):
        agents = anyio.run(run)
    in_force, advice = _settings(settings), _advice(settings, agents)
    if as_json:
        say_json({"agents": agents, "settings": in_force, "next": advice})
    else:
        columns = ["agent", "version", "isolation", "login", "place"]
        say_table(columns, [[report[column] or "-" for column in columns] for report in agents])
        say()
        say_table(["setting", "value", "from"], [[name, *each.values()] for name, each in in_force.items()])
        say("\n" + "\n".join(f"- {line}" for line in advice) if advice else "\nAll is well.")
    raise typer.Exit(0 if any(report["ready"] for report in agents) else 1)


async def _examine(live: "Service", entry: "ConfiguredAgent", report: Report) -> None:
    from locum.bridge.progress import Progress
    from locum.bridge.style.template import Expander
    from locum.server.audit.gate import standing
    from locum.server.core.caller import owner
    from locum.server.core.models import known_models

    roster = live.roster
    place = roster.program(entry) or roster.adapted(entry)
    report |= {"place": place, "version": None, "isolation": None, "login": None, "ready": False, "next": []}
    try:
        if obstacle := roster.why_unavailable(entry):
            raise obstacle
        if roster.lacks_adapter(entry):
            report |= {"ready": True, "next": ["Its ACP adapter will be installed on first use, which needs Node."]}
            return
        agent = await roster.resolve(entry, Progress())
        report["version"] = agent.version
        keys = [key for key in agent.style.login.keys if agent.env.get(key)]
        report["next"] += [
            f"{key} is set, so that key is billed in place of any subscription. "
            f'To withhold it, set unset = ["{key}"] under [agents.{entry.name}].'
            for key in keys
        ]
        try:
            # An agent that is not isolated would run the user's hooks on opening a session.
            if agent.isolated:
                await known_models(live, owner(live.settings), entry, Progress(), max_age=0)
        finally:
            report["isolation"] = standing(agent, roster.cache)
        has_file = any(map(os.path.exists, Expander(agent.env).expand(agent.style.login.files)))
        report |= {"ready": True, "login": f"key in {keys[0]}" if keys else "file found" if has_file else "unknown"}
    except LocumError as failure:
        report["login"] = "not logged in" if failure.kind == "not_logged_in" else None
        report["isolation"] = report["isolation"] or ("impossible" if failure.kind == "not_isolated" else None)
        missing = failure.kind == "not_installed" and not place and entry.name not in live.settings.agents
        report["next"] += [] if missing else [str(failure)]


def _settings(settings: "Settings") -> dict[str, Report]:
    from locum.server.core.caller import default_roots
    from locum.server.settings import sources

    origins = {name: origin for origin, values in sources().items() for name in values}
    # An agent's config may hold keys, so only its name is shown.
    values = settings.model_dump(mode="json") | {"agents": list(settings.agents)}
    values["roots"] = [os.path.abspath(root) for root in default_roots(settings)]
    return {name: {"value": value, "from": origins.get(name, "default")} for name, value in values.items()}


def _advice(settings: "Settings", agents: list[Report]) -> list[str]:
    from locum.server.core.caller import default_roots

    advice = [f"{report['agent']}: {' '.join(step.split())}" for report in agents for step in report["next"]]
    if missing := [report["agent"] for report in agents if not report["place"]]:
        advice.append(f"Not installed: {', '.join(missing)}. `locum install AGENT` fetches one.")
    advice += [
        f"The root {root} is not a folder. Correct `roots`." for root in settings.roots or () if not root.is_dir()
    ]
    if not default_roots(settings):
        advice.append("Started here, Locum has no folder to share. Start it in a project, or set `roots`.")
    known = OTHER_VARIABLES | {f"LOCUM_{name.upper()}" for name in type(settings).model_fields}
    unknown = [name for name in os.environ if name.startswith("LOCUM_") and name.partition("__")[0] not in known]
    return advice + [f"{name} is not a setting, and is ignored." for name in unknown]
