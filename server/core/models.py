"""Listing agents and their models, and trying a model before it is set."""

import json
from typing import Any

from locum.bridge.agents.registry import ConfiguredAgent
from locum.bridge.progress import Progress
from locum.bridge.system.cache import digest
from locum.server.core.caller import Caller
from locum.server.core.service import Service
from locum.server.core.sessions import Order
from locum.server.tools import replies
from locum.server.tools.paging import page_of
from locum.server.tools.registry import ListModels
from locum.server.tools.replies import Reply

# An account's models can change with no file changing.
LIST_MAX_AGE = 3600


def agents_ready(live: Service, caller: Caller) -> Reply:
    agents = []
    for entry in live.roster.agents.values():
        if entry.is_open_to(caller.depth):
            obstacle = live.roster.why_unavailable(entry)
            agents.append({"name": entry.name, "ready": not obstacle, "state": obstacle.kind if obstacle else "ready"})
    lines = [f"{agent['name']}: {agent['state']}" for agent in agents]
    header = ["status: done", 'next: list_models(agent="NAME") for its models, or why it is not ready']
    return Reply(header, "\n".join(lines), {"status": "done", "agents": agents})


async def known_models(
    live: Service, caller: Caller, entry: ConfiguredAgent, progress: Progress, max_age: float = LIST_MAX_AGE
) -> dict[str, Any]:
    """The agent's `models`, its `default`, and that model's `efforts`."""
    order = await _usual_order(live, caller, entry, progress)

    async def ask_it() -> dict[str, Any]:
        async with live.probes, live.seats.use(order, progress) as seat:
            picker = seat.session.picker
            default = entry.config.model or picker.default_model()
            return {"models": [*picker.models.values.values()], "default": default, "efforts": [*picker.efforts.values]}

    launch = order.launch
    key = digest("models", launch.config_key, launch.directory, launch.agent.env, entry.config.model)
    known: dict[str, Any] = await live.roster.cache.remember(key, ask_it, max_age)
    return known | {"default": caller.models.get(entry.name) or known["default"]}


def matching(models: list[dict[str, Any]], match: str) -> list[dict[str, Any]]:
    return [model for model in models if match.casefold() in f"{model['id']} {model['name']}".casefold()]


async def listing(live: Service, caller: Caller, given: ListModels, progress: Progress) -> Reply:
    entry = live.agent_for(caller, given.agent)
    known = await known_models(live, caller, entry, progress)
    models = matching(known["models"], given.match)
    lines = [
        model["id"] + ("" if model["name"] == model["id"] else f"  {json.dumps(model['name'])}") for model in models
    ]
    shown = page_of("".join(line + "\n" for line in lines).encode(), given.offset, live.settings.page_bytes)
    facts = {"status": "done", "agent": entry.name, "model": known["default"] or "default"}
    header = [replies.headline(facts), f"{len(models)} of {len(known['models'])} models; the one above is the default."]
    if shown.next_offset:
        call = replies.next_call("list_models", agent=entry.name, match=given.match, offset=shown.next_offset)
        header.append(f"next: {call} for the rest")
        facts["next_offset"] = shown.next_offset
    if known["efforts"]:
        header.append(f"efforts: {', '.join(known['efforts'])}")
    if not known["models"]:
        header.append("note: This agent lists no models. Any id is passed on, unconfirmed.")
    return Reply(header, shown.text, facts | {"models": models})


async def try_model(live: Service, caller: Caller, entry: ConfiguredAgent, model: str, progress: Progress) -> bool:
    """Raises LocumError if the agent will not take `model`. Says whether it confirmed it."""
    order = await _usual_order(live, caller, entry, progress)
    async with live.probes, live.seats.use(order, progress) as seat:
        await seat.session.picker.choose_model(model)
        return seat.session.picker.confirmed


async def _usual_order(live: Service, caller: Caller, entry: ConfiguredAgent, progress: Progress) -> Order:
    """As for a plain ask, which is likely to follow and can then use the same process."""
    folder, access = live.share(caller, None, None if caller.roots and caller.roots[0].path.is_dir() else "none")
    return await live.runner.order(entry, folder, access, caller.depth + 1, progress)
