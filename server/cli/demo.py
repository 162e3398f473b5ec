"""`locum demo`."""

import textwrap
from dataclasses import dataclass

import anyio
import typer

from locum.bridge.agents import install
from locum.bridge.agents.config import AgentConfig
from locum.bridge.agents.registry import AgentRegistry, ConfiguredAgent
from locum.bridge.errors import LocumError
from locum.bridge.progress import Progress
from locum.bridge.style import loader
from locum.server.api import users_agents
from locum.server.audit.mock_model import script
from locum.server.audit.run import Comparison
from locum.server.audit.temp_home import temp_home
from locum.server.cli import audit, log
from locum.server.cli.output import AsJson, err, live_status, out, out_json
from locum.server.core.requests import AskRequest
from locum.server.settings import load_settings
from locum.server.store.records import ConversationTree

FILE = "greeting.txt"
LINE = "Hello from two agents down."
INTRODUCTION = """\
The agents and the server in this demo are real. The model is scripted: it follows the lines in its prompt.
So this needs no login and costs nothing, and it all runs in a temporary home.
"""


@dataclass(frozen=True)
class Demo:
    """What the demo has to show."""

    answer: str
    tree: ConversationTree
    audits: list[Comparison]


def demo(as_json: AsJson = False) -> None:
    """Watch one real agent delegate to another, on a scripted model. It needs no login.

    Example: locum demo
    """
    registry = users_agents(load_settings())
    progress = Progress()
    introduce = err if as_json else out
    introduce(INTRODUCTION)
    with live_status(lambda: f"{progress.doing} ({progress.silence:.0f} s)"):
        shown = anyio.run(_run, registry, progress)
    if as_json:
        audits = [audit.to_document(each) for each in shown.audits]
        out_json({"answer": shown.answer, "tree": log.to_document(shown.tree), "audits": audits})
    else:
        _show(shown)
    raise typer.Exit(0 if all(each.passed for each in shown.audits) else 1)


def _show(shown: Demo) -> None:
    lead, helper = (each.agent.name for each in shown.audits)
    out(f"1. We asked {lead} to have {helper} read {FILE}. Who asked whom:\n")
    log.show_trees([shown.tree])
    out(f"\n{lead} answered with what {helper} told it:\n")
    out(textwrap.indent(shown.answer, "    "))
    out("\n2. What each model was sent for one trivial ask, in a home planted with canaries:\n")
    audit.show(shown.audits)
    out("\nNext: `locum doctor` checks your own agents, and `locum connect` registers Locum in your client.")


async def _run(registry: AgentRegistry, progress: Progress) -> Demo:
    configured = []
    for style in list(loader.built_in().values())[:2]:
        program = await install.install(style, registry.env, registry.cache, progress)
        configured.append(ConfiguredAgent(style.agent_name, AgentConfig(command=[str(program)]), [style]))
    lead, helper = [await registry.prepare(each, progress) for each in configured]

    progress.report(f"{lead.name} is asking {helper.name}")
    async with temp_home([lead, helper], registry.cache, isolated=True) as home:
        (home.planted.project / FILE).write_text(LINE + "\n")
        prompt = script.call("locum:ask_agent", agent=helper.name, prompt=script.call("locum:read_file", path=FILE))
        result = await home.ask(AskRequest(prompt, agent=lead.name))
        [tree] = await home.service.store.trees([result.conversation])
    answer = result.answer.data.decode()
    if LINE not in answer:
        raise result.outcome.to_error() or LocumError("model_error", "The demo got a wrong answer.", output=answer)
    return Demo(answer, tree, [await audit.examine(registry, each, progress) for each in configured])
