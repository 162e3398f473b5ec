"""The tools that list agents and choose models. Each docstring is what the caller's model reads."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import anyio
from pydantic import Field

from locum.bridge.acp.messages import OptionValue
from locum.bridge.errors import LocumError
from locum.server.core.models import AgentState, ModelList
from locum.server.tools.arguments import Arguments, Name
from locum.server.tools.delegation import Offset
from locum.server.tools.next_calls import spell_call
from locum.server.tools.paging import page_of
from locum.server.tools.replies import Reply, headline
from locum.server.tools.tool import ToolCall, tool

# Starting an agent can mean an install and an audit, so these tools wait this long even if `wait` is shorter.
MIN_WAIT_SECONDS = 45


class ListModels(Arguments):
    """The arguments of list_models."""

    agent: Name | None = None
    match: str = Field(default="", max_length=500)
    offset: Offset = 0


@tool(ListModels, read_only=True, needs_roots=True)
async def list_models(call: ToolCall, args: ListModels) -> Reply:
    """List the agents, or one agent's models."""
    service = call.service
    if not args.agent:
        return _render_agents(service.models.agent_states(call.caller))
    agent = service.resolve_agent(call.caller, args.agent)
    with _deadline(call):
        found = await service.run_detached(lambda: service.models.list_models(call.caller, agent, call.progress))
    return _render_models(found, args, service.settings.page_bytes, how_to_log_in=agent.newest_style.login.how)


class SetModel(Arguments):
    """The arguments of set_model."""

    model: Name
    agent: Name | None = None
    conversation: Name | None = None


@tool(SetModel, needs_roots=True)
async def set_model(call: ToolCall, args: SetModel) -> Reply:
    """Set a conversation's model, or your default for an agent."""
    with _deadline(call):
        choice = await call.service.set_model(
            call.caller, args.model, agent_name=args.agent, conversation_id=args.conversation, progress=call.progress
        )
    meta = {"status": "done", "agent": choice.agent, "model": choice.model}
    if choice.conversation:
        meta["conversation"] = choice.conversation
        body = "The model applies from its next turn."
    else:
        body = f"The model applies in your new conversations with {choice.agent}."
    return Reply([headline(meta, confirmed=choice.confirmed)], body, meta)


TOOLS = [list_models, set_model]


def agent_document(agent: AgentState) -> dict[str, Any]:
    return {name: value for name, value in vars(agent).items() if value != ""}


def model_document(model: OptionValue) -> dict[str, Any]:
    document = {"id": model.id, "name": model.name}
    return document | {"_meta": model.meta} if model.meta else document


@contextmanager
def _deadline(call: ToolCall) -> Iterator[None]:
    with anyio.move_on_after(call.seconds_to_wait(max(call.service.settings.wait, MIN_WAIT_SECONDS))):
        yield
        return
    raise LocumError("timeout", f"The agent is still {call.progress.doing}.", "That goes on, so call again shortly.")


def _render_agents(agents: list[AgentState]) -> Reply:
    header = ["status: done", 'next: list_models(agent="NAME") for its models and its login, or why it is not ready']
    if any(agent.ready and not agent.login for agent in agents):
        header.append("note: Where no login is shown, it has not been checked.")
    body = "\n".join(map(_agent_line, agents))
    return Reply(header, body, {"status": "done", "agents": [agent_document(agent) for agent in agents]})


def _render_models(found: ModelList, args: ListModels, page_bytes: int, how_to_log_in: str) -> Reply:
    models = found.matching(args.match)
    page = page_of("".join(map(_model_line, models)).encode(), args.offset, page_bytes)
    meta: dict[str, Any] = {"status": "done", "agent": found.agent, "model": found.default or "default"}
    header = [headline(meta), f"{len(models)} of {len(found.models)} models; the one above is the default."]
    if page.next_offset:
        next_call = spell_call("list_models", agent=found.agent, match=args.match, offset=page.next_offset)
        header.append(f"next: {next_call} for the rest")
        meta["next_offset"] = page.next_offset
    meta["login"] = str(found.login)
    header.append(f"login: {found.login}. {how_to_log_in}" if found.login.has_failed else f"login: {found.login}")
    if found.efforts:
        header.append(f"efforts: {', '.join(found.efforts)}")
    if not found.models:
        header.append("note: This agent lists no models. Any id is passed on, unconfirmed.")
    return Reply(header, page.text, meta | {"models": [model_document(model) for model in models]})


def _agent_line(agent: AgentState) -> str:
    line = f"{agent.name}: {agent.state}"
    if agent.login:
        line += f", login: {agent.login}"
    return f"{line}. {' '.join(agent.description.split())}" if agent.description else line


def _model_line(model: OptionValue) -> str:
    if model.name == model.id:
        return f"{model.id}\n"
    return f"{model.id}  {json.dumps(model.name)}\n"
