"""`locum models`."""

from typing import Annotated

import typer

from locum.bridge.progress import Progress
from locum.server.api import users_agents
from locum.server.cli.output import AsJson, err, live_status, out_json, out_table
from locum.server.cli.signals import run_until_signal
from locum.server.core.caller import top_level_caller
from locum.server.core.models import AgentState, ModelList
from locum.server.runtime import open_service
from locum.server.settings import load_settings
from locum.server.tools.models import agent_document, model_document


def models(
    agent: Annotated[str | None, typer.Argument(help="With none, the agents are listed.")] = None,
    match: Annotated[str, typer.Option(help="Only models whose id or name holds this.")] = "",
    as_json: AsJson = False,
) -> None:
    """List the agents, or one agent's models.

    Example: locum models claude --match opus
    """
    progress = Progress()
    with live_status(lambda: progress.doing):
        found = run_until_signal(_look_up, agent, progress)
    if isinstance(found, ModelList):
        _show_models(found, match, as_json)
    elif as_json:
        out_json({"agents": [agent_document(each) for each in found]})
    else:
        out_table(["agent", "state", "login"], [(each.name, each.state, _login_of(each)) for each in found])


async def _look_up(agent: str | None, progress: Progress) -> ModelList | list[AgentState]:
    settings = load_settings()
    caller = top_level_caller(settings)
    async with open_service(settings, users_agents(settings)) as service:
        if not agent:
            return service.models.agent_states(caller)
        return await service.models.list_models(caller, service.resolve_agent(caller, agent), progress)


def _login_of(agent: AgentState) -> str:
    return agent.login or ("not checked" if agent.ready else "-")


def _show_models(found: ModelList, match: str, as_json: bool) -> None:
    matching = found.matching(match)
    if as_json:
        out_json(vars(found) | {"models": [model_document(model) for model in matching], "login": str(found.login)})
        return
    rows = [(model.id, model.name, "default" if model.id == found.default else "") for model in matching]
    out_table(["model", "name", ""], rows)
    err(f"default: {found.default or 'unknown'}; efforts: {', '.join(found.efforts) or 'none'}; login: {found.login}")
