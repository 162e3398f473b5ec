"""`locum audit`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from locum.bridge.errors import LocumError
from locum.server.cli.output import AsJson, live_status, say, say_json, say_table

if TYPE_CHECKING:
    from locum.bridge.agents.registry import AgentRegistry, ConfiguredAgent
    from locum.bridge.progress import Progress
    from locum.server.audit.run import Trial

Report = dict[str, Any]
HEADINGS = ["agent", "run", "bytes", "hidden requests", "built-in tools", "leaks", "our tools"]


def audit(
    agent: Annotated[str | None, typer.Argument(help="By default, every agent that is installed.")] = None,
    show_request: Annotated[bool, typer.Option("--show-request", help="Print all that the model received.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show what an agent's model would receive, with and without isolation.

    The agent runs in a temporary home, against a scripted model: this needs no login and costs nothing.
    """
    import anyio

    from locum.bridge.progress import Progress
    from locum.server.api import users_roster
    from locum.server.settings import load_settings

    roster, progress = users_roster(load_settings()), Progress()
    entries = [roster.named(agent)] if agent else [each for each in roster.usable if each.styles[0].acp.isolate]
    if not entries:
        raise LocumError("not_installed", "No agent was found to audit. Run `locum install AGENT`, or `locum doctor`.")
    with live_status(lambda: progress.doing):
        reports = [anyio.run(examine, roster, entry, progress, show_request) for entry in entries]
    if as_json:
        say_json(reports)
    else:
        show(reports)
    raise typer.Exit(0 if all(report["passed"] for report in reports) else 1)


async def examine(
    roster: "AgentRegistry", entry: "ConfiguredAgent", progress: "Progress", with_requests: bool = False
) -> Report:
    from locum.server.audit.gate import record
    from locum.server.audit.run import run_trials

    agent = await roster.resolve(entry, progress)
    progress.report(f"auditing {entry.name}")
    as_it_is, isolated = await run_trials(agent, roster.cache)
    record(agent, isolated, roster.cache)
    return {
        "agent": entry.name,
        "version": agent.version or isolated.version,
        "passed": not (isolated.findings or isolated.error),
        "as_it_is": _facts(as_it_is, with_requests),
        "isolated": _facts(isolated, with_requests),
    }


def _facts(trial: "Trial", with_requests: bool) -> Report:
    facts = {key: value for key, value in vars(trial).items() if key not in ("requests", "version")}
    requests = {"requests": [request.body for request in trial.requests]} if with_requests else {}
    return {"bytes": trial.size, **facts, **requests}


def show(reports: list[Report]) -> None:
    runs = [(report, run, report[run.replace(" ", "_")]) for report in reports for run in ("as it is", "isolated")]
    say_table(HEADINGS, [_row(*each) for each in runs])
    for report, run, facts in runs:
        label = f"{report['agent']}, {run}"
        found = {"leaks": facts["leaks"], "changed": facts["changed"], "error": filter(None, [facts["error"]])}
        for name, items in (found | ({"built-in tools": facts["builtin_tools"]} if run == "isolated" else {})).items():
            if listed := ", ".join(items):
                say(f"{label}: {name}: {listed}")
        for body in facts.get("requests", ()):
            say(f"{label}: request:")
            say_json(body)
    for report in reports:
        say(f"{report['agent']} {report['version']}: {'isolated, no leak' if report['passed'] else 'FAILED'}")


def _row(report: Report, run: str, facts: Report) -> list[object]:
    counts = [f"{facts['bytes']:,}", facts["hidden_requests"], len(facts["builtin_tools"]), len(facts["leaks"])]
    return [report["agent"], run, *counts, "work" if facts["our_tools_work"] else "not called"]
