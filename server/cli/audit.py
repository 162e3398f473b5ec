"""`locum audit`."""

from typing import Annotated, Any

import typer

from locum.bridge.agents.configured import ConfiguredAgent
from locum.bridge.agents.registry import AgentRegistry
from locum.bridge.errors import LocumError
from locum.bridge.progress import Progress
from locum.server.api import users_agents
from locum.server.audit.gate import Verdict, save_verdict
from locum.server.audit.run import AuditComparison, AuditRun, compare
from locum.server.cli.output import AsJson, live_status, out, out_json, out_table
from locum.server.cli.signals import run_until_signal
from locum.server.settings import load_settings

HEADINGS = ["agent", "run", "bytes", "hidden requests", "built-in tools", "leaks", "our tools"]


def audit(
    agent: Annotated[str | None, typer.Argument(help="By default, every agent that is installed.")] = None,
    show_request: Annotated[bool, typer.Option("--show-request", help="Print all that the model received.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show what an agent's model would receive, with and without isolation.

    The agent runs in a temporary home, against a scripted model: this needs no login and costs nothing.

    Example: locum audit codex
    """
    registry = users_agents(load_settings())
    agents = [registry.named(agent)] if agent else [each for each in registry.usable if each.newest_style.acp.isolate]
    if not agents:
        advice = "Run `locum install AGENT`, or `locum doctor`."
        raise LocumError("not_installed", "No agent was found to audit.", advice)
    progress = Progress()
    with live_status(lambda: progress.doing):
        comparisons = [run_until_signal(examine, registry, each, progress) for each in agents]
    if as_json:
        out_json([to_document(each, with_requests=show_request) for each in comparisons])
    else:
        show(comparisons, with_requests=show_request)
    raise typer.Exit(0 if all(each.passed for each in comparisons) else 1)


async def examine(registry: AgentRegistry, configured: ConfiguredAgent, progress: Progress) -> AuditComparison:
    agent = await registry.resolve(configured, progress)
    progress.report(f"auditing {agent.name}")
    comparison = await compare(agent, registry.cache)
    run = comparison.isolated
    if run.is_conclusive:
        save_verdict(agent, Verdict(run.findings, run.version), registry.cache)
    return comparison


def to_document(comparison: AuditComparison, *, with_requests: bool = False) -> dict[str, Any]:
    return {
        "agent": comparison.agent.name,
        "version": _version(comparison),
        "passed": comparison.passed,
        "as_it_is": _run_document(comparison.as_it_is, with_requests),
        "isolated": _run_document(comparison.isolated, with_requests),
    }


def show_table(comparisons: list[AuditComparison]) -> None:
    rows = []
    for each in comparisons:
        rows.append(_row(each.agent.name, "as it is", each.as_it_is))
        rows.append(_row(each.agent.name, "isolated", each.isolated))
    out_table(HEADINGS, rows)


def show(comparisons: list[AuditComparison], *, with_requests: bool) -> None:
    show_table(comparisons)
    for each in comparisons:
        _show_run(f"{each.agent.name}, as it is", each.as_it_is, with_requests)
        _show_run(f"{each.agent.name}, isolated", each.isolated, with_requests)
        _show_list(f"{each.agent.name}, isolated: built-in tools", each.isolated.builtin_tools)
    for each in comparisons:
        out(f"{each.agent.name} {_version(each)}: {'isolated, no leak' if each.passed else 'FAILED'}")


def _version(comparison: AuditComparison) -> str:
    return comparison.agent.version or comparison.isolated.version


def _run_document(run: AuditRun, with_requests: bool) -> dict[str, Any]:
    document = {
        "bytes": run.size,
        "hidden_requests": run.hidden_requests,
        "builtin_tools": run.builtin_tools,
        "leaks": run.leaks,
        "changed": run.changed,
        "our_tools_work": run.our_tools_work,
        "findings": run.findings,
        "error": run.error,
        "seconds": run.seconds,
    }
    if with_requests:
        document["requests"] = [request.body for request in run.requests]
    return document


def _row(agent: str, label: str, run: AuditRun) -> list[object]:
    our_tools = "work" if run.our_tools_work else "not called"
    return [agent, label, f"{run.size:,}", run.hidden_requests, len(run.builtin_tools), len(run.leaks), our_tools]


def _show_run(label: str, run: AuditRun, with_requests: bool) -> None:
    _show_list(f"{label}: leaks", run.leaks)
    _show_list(f"{label}: changed", run.changed)
    _show_list(f"{label}: the audit found", run.other_findings)
    if run.error:
        out(f"{label}: error: {run.error}")
    if with_requests:
        for request in run.requests:
            out(f"{label}: request:")
            out_json(request.body)


def _show_list(label: str, items: list[str]) -> None:
    if items:
        out(f"{label}: {', '.join(items)}")
