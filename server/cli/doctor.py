"""`locum doctor`."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import anyio
import typer

from locum.bridge.agents.launch import SUB_AGENT_VARIABLE, Agent
from locum.bridge.agents.registry import ConfiguredAgent
from locum.bridge.errors import LocumError
from locum.bridge.progress import Progress
from locum.bridge.style.template import Expander
from locum.bridge.system.supervisor import MARK_VARIABLE
from locum.server import logs
from locum.server.api import users_agents
from locum.server.audit.gate import audit_status
from locum.server.cli.output import AsJson, live_status, out, out_json, out_table
from locum.server.core.caller import default_roots, top_level_caller
from locum.server.core.service import Service
from locum.server.runtime import open_service
from locum.server.settings import CONFIG_VARIABLE, Settings, load_settings, sources

OTHER_VARIABLES = {CONFIG_VARIABLE, MARK_VARIABLE, SUB_AGENT_VARIABLE, logs.FILE_VARIABLE}


@dataclass
class AgentReport:
    """What is known of one agent. A field that is None could not be found out."""

    agent: str
    place: Path | None = None
    version: str | None = None
    isolation: str | None = None
    login: str | None = None
    ready: bool = False
    next: list[str] = field(default_factory=list)


def doctor(as_json: AsJson = False) -> None:
    """Check each agent and the settings, and say what to do next. No prompt is sent."""
    settings = load_settings()
    with live_status(lambda: "checking agents"):
        reports = anyio.run(_examine_all, settings)
    in_force = _settings_in_force(settings)
    advice = _agent_advice(reports) + _settings_advice(settings)
    if as_json:
        out_json({"agents": [vars(report) for report in reports], "settings": in_force, "next": advice})
    else:
        columns = ["agent", "version", "isolation", "login", "place"]
        out_table(columns, [[getattr(report, column) or "-" for column in columns] for report in reports])
        out()
        out_table(
            ["setting", "value", "from"], [[name, each["value"], each["from"]] for name, each in in_force.items()]
        )
        out()
        out("\n".join(f"- {line}" for line in advice) or "All is well.")
    raise typer.Exit(0 if any(report.ready for report in reports) else 1)


async def _examine_all(settings: Settings) -> list[AgentReport]:
    registry = users_agents(settings)
    reports = [AgentReport(name) for name in registry.agents]
    async with open_service(settings, registry) as service, anyio.create_task_group() as tasks:
        for report in reports:
            tasks.start_soon(_examine, service, report)
    return reports


async def _examine(service: Service, report: AgentReport) -> None:
    registry = service.registry
    configured = registry.agents[report.agent]
    report.place = registry.program(configured) or registry.adapted(configured)
    if not report.place and report.agent not in service.settings.agents:
        return
    try:
        await _try_agent(service, configured, report)
        report.ready = True
    except LocumError as error:
        if error.kind == "not_logged_in":
            report.login = "not logged in"
        if error.kind == "not_isolated" and not report.isolation:
            report.isolation = "impossible"
        report.next.append(str(error))


async def _try_agent(service: Service, configured: ConfiguredAgent, report: AgentReport) -> None:
    registry = service.registry
    if error := registry.why_unavailable(configured):
        raise error
    if registry.lacks_adapter(configured):
        report.next.append("Its ACP adapter will be installed on first use, which needs Node.")
        return
    agent = await registry.resolve(configured, Progress())
    report.version = agent.version
    keys = [key for key in agent.style.login.keys if agent.env.get(key)]
    for key in keys:
        report.next.append(
            f"{key} is set, so that key is billed in place of any subscription. "
            f'To withhold it, set unset = ["{key}"] under [agents.{agent.name}].'
        )
    try:
        # An agent that is not isolated would run the user's hooks on opening a session.
        if agent.isolated:
            await service.models.list_models(top_level_caller(service.settings), configured, Progress(), max_age=0)
    finally:
        report.isolation = audit_status(agent, registry.cache)
    report.login = _login_of(agent, keys)


def _login_of(agent: Agent, keys: list[str]) -> str:
    if keys:
        return f"key in {keys[0]}"
    login_files = Expander(agent.env).expand(agent.style.login.files)
    return "file found" if any(map(os.path.exists, login_files)) else "unknown"


def _settings_in_force(settings: Settings) -> dict[str, dict[str, Any]]:
    origins = {name: origin for origin, values in sources().items() for name in values}
    values = settings.model_dump(mode="json")
    values["agents"] = list(settings.agents)  # An agent's config may hold keys, so only its name is shown.
    values["roots"] = [os.path.abspath(root) for root in default_roots(settings)]
    return {name: {"value": value, "from": origins.get(name, "default")} for name, value in values.items()}


def _agent_advice(reports: list[AgentReport]) -> list[str]:
    advice = [f"{report.agent}: {' '.join(step.split())}" for report in reports for step in report.next]
    if missing := [report.agent for report in reports if not report.place]:
        advice.append(f"Not installed: {', '.join(missing)}. `locum install AGENT` fetches one.")
    return advice


def _settings_advice(settings: Settings) -> list[str]:
    advice = []
    for root in settings.roots or ():
        if not root.is_dir():
            advice.append(f"The root {root} is not a folder. Correct `roots`.")
    if not default_roots(settings):
        advice.append("Started here, Locum has no folder to share. Start it in a project, or set `roots`.")
    known = OTHER_VARIABLES | {f"LOCUM_{name.upper()}" for name in Settings.model_fields}
    for name in os.environ:
        if name.startswith("LOCUM_") and name.partition("__")[0] not in known:
            advice.append(f"{name} is not a setting, and is ignored.")
    return advice
