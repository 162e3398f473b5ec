"""What `locum doctor` finds out about the agents, the store, the sandbox and the settings."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import anyio

from locum.bridge.agents import logins
from locum.bridge.agents.configured import ConfiguredAgent
from locum.bridge.agents.launch import SUB_AGENT_VARIABLE, Launch
from locum.bridge.errors import LocumError
from locum.bridge.progress import Progress
from locum.bridge.system.supervisor import MARK_VARIABLE
from locum.server import logs
from locum.server.api import users_agents
from locum.server.audit.gate import audit_status
from locum.server.core.caller import default_roots, top_level_caller
from locum.server.core.logins import KnownLogin
from locum.server.core.service import Service
from locum.server.runtime import open_service
from locum.server.sandbox.shell import SandboxStatus
from locum.server.settings import CONFIG_VARIABLE, Settings

OTHER_VARIABLES = {CONFIG_VARIABLE, MARK_VARIABLE, SUB_AGENT_VARIABLE, logs.FILE_VARIABLE}
MANAGED_SETTINGS = "An organisation's managed instructions, hooks and MCP servers apply even to an isolated agent."


@dataclass
class AgentReport:
    """What is known of one agent. A field that is None could not be found out."""

    agent: str
    place: Path | None = None
    version: str | None = None
    isolation: str | None = None
    login: str | None = None
    ready: bool = False
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Checkup:
    """All the findings. A problem needs the user to act, and a note does not."""

    settings: Settings
    agents: list[AgentReport]
    sandbox: SandboxStatus
    store_problem: str | None

    @property
    def passed(self) -> bool:
        return any(report.ready for report in self.agents) and not self.store_problem and not self._lacks_sandbox

    @property
    def problems(self) -> list[str]:
        problems = [self.store_problem] if self.store_problem else []
        if self._lacks_sandbox:
            problems.append(f"No agent can run a command, as the sandbox does not work. {self.sandbox.remedy}")
        problems += [f"{report.agent}: {problem}" for report in self.agents for problem in report.problems]
        if not any(report.place for report in self.agents):
            problems.append("No agent is installed. `locum install AGENT` fetches one.")
        return problems + _settings_problems(self.settings)

    @property
    def notes(self) -> list[str]:
        notes = [f"{report.agent}: {note}" for report in self.agents for note in report.notes]
        if self.sandbox.remedy and not self._lacks_sandbox:
            notes.append(f"sandbox: {self.sandbox.remedy}")
        if missing := [report.agent for report in self.agents if not report.place]:
            notes.append(f"Not installed: {', '.join(missing)}. `locum install AGENT` fetches one.")
        if any(report.version and report.isolation != "off" for report in self.agents):
            notes.append(MANAGED_SETTINGS)
        return notes

    @property
    def _lacks_sandbox(self) -> bool:
        """Reading and editing need no sandbox."""
        return self.settings.allow == "shell" and self.settings.sandbox.enabled and not self.sandbox.works


async def check_everything(settings: Settings) -> Checkup:
    registry = users_agents(settings)
    reports = [AgentReport(name) for name in registry.agents]
    async with open_service(settings, registry) as service, anyio.create_task_group() as tasks:
        for report in reports:
            tasks.start_soon(_examine, service, report)
        store_problem = await _store_problem(service)
        sandbox = await service.shell.check()
    return Checkup(settings, agents=reports, sandbox=sandbox, store_problem=store_problem)


async def _store_problem(service: Service) -> str | None:
    try:
        await service.store.check()
    except LocumError as error:
        return str(error)
    return None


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
        report.problems.append(str(error))


async def _try_agent(service: Service, configured: ConfiguredAgent, report: AgentReport) -> None:
    registry = service.registry
    if error := registry.why_unavailable(configured):
        raise error
    if registry.lacks_adapter(configured):
        report.notes.append("Its ACP adapter will be installed on first use, which needs Node.")
        return
    agent = await registry.resolve(configured, Progress())
    report.version = agent.version
    caller = top_level_caller(service.settings)
    try:
        launch, record = await service.models.usual_launch(caller, configured)
        # An agent that is not isolated would run the user's hooks on opening a session.
        if agent.isolated:
            await service.models.list_models(caller, configured, Progress(), max_age=0)
    finally:
        report.isolation = audit_status(agent, registry.cache)
    if agent.isolated and (managed := logins.managed_by(launch)):
        report.isolation += ", but managed"
        report.notes.append(f"An organisation manages it, and what it has set still applies: see {', '.join(managed)}.")
    report.notes += _launch_notes(launch)
    report.login = _describe_login(launch, record.get())


def _launch_notes(launch: Launch) -> list[str]:
    agent = launch.agent
    notes = [agent.note] if agent.note else []
    if launch.project:
        notes.append(f"You have approved this: {launch.project.describe()} {launch.project.left_out}".strip())
    for key in _billed_keys(launch):
        notes.append(
            f"{key} is set, so that key is billed in place of any subscription. "
            f'To withhold it, set unset = ["{key}"] under [agents.{agent.name}].'
        )
    if missing := logins.missing_variables(launch):
        notes.append(f"Its config names {', '.join(missing)}, which is not set.")
    return notes


def _billed_keys(launch: Launch) -> list[str]:
    return [key for key in launch.agent.style.login.keys if launch.agent.env.get(key)]


def _describe_login(launch: Launch, login: KnownLogin) -> str:
    agent = launch.agent
    how = agent.style.login.how
    if login.state == "missing":
        raise LocumError("not_logged_in", f"{agent.name} is not logged in.", how)
    if login.state == "refused":
        advice = f"{how} If you have done so since, the next ask will show it."
        raise LocumError("not_logged_in", "Its login was refused in its last turn.", advice)
    if login.account or login.state == "works":
        return str(login)
    if keys := _billed_keys(launch):
        return f"key in {keys[0]}"
    return "file found" if any(map(os.path.exists, agent.expander().expand(agent.style.login.files))) else "unknown"


def _settings_problems(settings: Settings) -> list[str]:
    problems = []
    for root in settings.roots or ():
        if not root.is_dir():
            problems.append(f"The root {root} is not a folder. Correct `roots`.")
    if not default_roots(settings):
        problems.append("Started here, Locum has no folder to share. Start it in a project, or set `roots`.")
    known = OTHER_VARIABLES | {f"LOCUM_{name.upper()}" for name in Settings.model_fields}
    for name in os.environ:
        if name.startswith("LOCUM_") and name.partition("__")[0] not in known:
            problems.append(f"{name} is not a setting, and is ignored.")
    return problems
