"""`locum demo`."""

import textwrap
from dataclasses import dataclass

import typer

from locum.bridge.agents import install
from locum.bridge.agents.config import AgentConfig
from locum.bridge.agents.configured import ConfiguredAgent
from locum.bridge.agents.registry import AgentRegistry
from locum.bridge.errors import LocumError
from locum.bridge.progress import Progress
from locum.bridge.style import loader
from locum.server.api import users_agents
from locum.server.audit.mock_model import script
from locum.server.audit.run import AuditComparison
from locum.server.audit.temp_home import temp_home
from locum.server.cli import audit, log
from locum.server.cli.output import AsJson, err, live_status, out, out_json
from locum.server.cli.signals import run_until_signal
from locum.server.core.requests import AskRequest, TurnResult
from locum.server.settings import load_settings
from locum.server.store.records import ConversationTree
from locum.server.tools.replies import render_header

FILE = "greeting.txt"
TYPO = "Helo, world."
FIXED = "Hello, world."
INTRODUCTION = "The agents are real, and run in a temporary home. The model is scripted, so this needs no login."


@dataclass(frozen=True)
class Demo:
    """What the demo has to show."""

    result: TurnResult
    patch: str
    file_afterwards: str
    tree: ConversationTree
    audits: list[AuditComparison]


def demo(as_json: AsJson = False) -> None:
    """Watch one real agent fix a file in a draft and another review it, on a scripted model. It needs no login.

    Example: locum demo
    """
    registry = users_agents(load_settings())
    progress = Progress()
    introduce = err if as_json else out
    introduce(INTRODUCTION)
    with live_status(lambda: f"{progress.doing} ({progress.silence:.0f} s)"):
        shown = run_until_signal(_run, registry, progress)
    if as_json:
        turn = render_header(shown.result).meta | {"answer": shown.result.answer.data.decode(), "diff": shown.patch}
        audits = [audit.to_document(each) for each in shown.audits]
        out_json(turn | {"tree": log.to_document(shown.tree), "audits": audits})
    else:
        _show(shown)
    raise typer.Exit(0 if all(each.passed for each in shown.audits) else 1)


def _show(shown: Demo) -> None:
    lead, helper = (each.agent.name for each in shown.audits)
    [review] = shown.tree.children
    out(f"\n1. {lead} fixed a typo in a private draft. Its header has a receipt of what it saw:")
    _quote(render_header(shown.result).head)
    out(f"\n2. It asked {helper} for a review, which has a receipt too:")
    _quote(render_header(TurnResult(review.conversation, review.outcomes[-1])).head)
    out(f"\n3. This is the draft. Until it is applied, the folder's {FILE} says {shown.file_afterwards!r}")
    _quote(shown.patch[shown.patch.index("@@") :])
    out("\n4. What each model was sent for one trivial ask, in a home planted with canaries:")
    audit.show_table(shown.audits)
    out("Next: `locum doctor` checks your own agents, and `locum connect` registers Locum in your client.")


def _quote(text: str) -> None:
    out(textwrap.indent(text.rstrip("\n"), "    "))


async def _run(registry: AgentRegistry, progress: Progress) -> Demo:
    configured = []
    for style in list(loader.built_in().values())[:2]:
        program = await install.install(style, registry.env, registry.cache, progress)
        configured.append(ConfiguredAgent(style.agent_name, AgentConfig(command=[str(program)]), [style]))
    lead, helper = [await registry.prepare(each, progress) for each in configured]

    progress.report(f"{lead.name} is working, and asking {helper.name}")
    async with temp_home([lead, helper], registry.cache, isolated=True) as home:
        file = home.planted.project / FILE
        file.write_text(TYPO + "\n")
        result = await home.ask(AskRequest(_prompt(helper.name), agent=lead.name, draft=True))
        answer = result.answer.data.decode()
        if f"+{FIXED}" not in answer:
            raise result.outcome.to_error() or LocumError("model_error", "The demo got a wrong answer.", output=answer)
        patch = await home.service.changes.diff(home.caller, result.conversation)
        tree = await home.service.store.tree(result.conversation)
        file_afterwards = file.read_text().strip()
    audits = [await audit.examine(registry, each, progress) for each in configured]
    return Demo(result=result, patch=patch.decode(), file_afterwards=file_afterwards, tree=tree, audits=audits)


def _prompt(reviewer: str) -> str:
    lines = [
        script.call("locum:read_file", path=FILE),
        script.call("locum:edit_file", path=FILE, old=TYPO, new=FIXED),
        script.call("locum:ask_agent", agent=reviewer, prompt=script.call("locum:show_changes")),
    ]
    return "\n".join(lines)
