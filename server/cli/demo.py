"""`locum demo`."""

from typing import TYPE_CHECKING, Any

import typer

from locum.bridge.errors import LocumError
from locum.server.cli import audit, log
from locum.server.cli.output import AsJson, live_status, say, say_json, tell

if TYPE_CHECKING:
    from locum.bridge.agents.launch import Agent
    from locum.bridge.agents.registry import AgentRegistry
    from locum.bridge.progress import Progress

FILE, LINE = "greeting.txt", "Hello from two agents down."
INTRODUCTION = """\
The agents and the server in this demo are real. The model is scripted: it follows the lines in its prompt.
So this needs no login and costs nothing, and it all runs in a temporary home.
"""


def demo(as_json: AsJson = False) -> None:
    """Watch one real agent delegate to another, on a scripted model. It needs no login."""
    import anyio

    from locum.bridge.progress import Progress
    from locum.server.api import users_roster
    from locum.server.settings import load_settings

    roster, progress = users_roster(load_settings()), Progress()
    (tell if as_json else say)(INTRODUCTION)
    with live_status(lambda: f"{progress.doing} ({progress.silence:.0f} s)"):
        shown = anyio.run(_run, roster, progress)
    if as_json:
        say_json(shown)
    else:
        lead, helper = (report["agent"] for report in shown["audits"])
        say(f"1. We asked {lead} to have {helper} read {FILE}. Who asked whom:\n")
        log.show_trees([shown["tree"]])
        say(f"\n{lead} answered with what {helper} told it:\n")
        say("\n".join(f"    {line}" for line in shown["answer"].splitlines()))
        say("\n2. What each model was sent for one trivial ask, in a home planted with canaries:\n")
        audit.show(shown["audits"])
        say("\nNext: `locum doctor` checks your own agents, and `locum connect` registers Locum in your client.")
    raise typer.Exit(0 if all(report["passed"] for report in shown["audits"]) else 1)


async def _run(users: "AgentRegistry", progress: "Progress") -> dict[str, Any]:
    from locum.bridge.agents import install
    from locum.bridge.agents.config import AgentConfig
    from locum.bridge.agents.registry import ConfiguredAgent
    from locum.bridge.style import loader

    entries = []
    for style in list(loader.built_in().values())[:2]:
        program = await install.install(style, users.env, users.cache, progress)
        entries.append(ConfiguredAgent(style.agent_name, AgentConfig(command=[str(program)]), [style]))
    shown = await _delegate([await users.resolve(entry, progress) for entry in entries], users, progress)
    return shown | {"audits": [await audit.examine(users, entry, progress) for entry in entries]}


async def _delegate(agents: list["Agent"], users: "AgentRegistry", progress: "Progress") -> dict[str, Any]:
    from locum.server.audit.mock_model import script
    from locum.server.audit.temp_home import staged
    from locum.server.tools.registry import AskAgent

    lead, helper = agents
    progress.report(f"{lead.name} is asking {helper.name}")
    async with staged(agents, users.cache, isolated=True) as stage:
        (stage.planted.project / FILE).write_text(LINE + "\n")
        prompt = script.call("locum:ask_agent", agent=helper.name, prompt=script.call("locum:read_file", path=FILE))
        turn = await stage.ask(AskAgent(prompt=prompt, agent=lead.name))
        if LINE.encode() not in turn.text:
            cause = turn.outcome.cause or turn.text.decode()
            raise LocumError(turn.outcome.error or "model_error", f"The demo failed: {cause}")
        return {"answer": turn.text.decode(), "tree": log.tree(stage.live.store, turn.conversation)}
