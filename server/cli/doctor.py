"""`locum doctor`."""

import json
import os
import textwrap
from typing import Any

import typer

from locum.server.cli.checkup import Checkup, check_everything
from locum.server.cli.output import AsJson, live_status, out, out_json, out_table
from locum.server.cli.signals import run_until_signal
from locum.server.core.caller import default_roots
from locum.server.settings import Settings, load_settings, sources

COLUMNS = ["agent", "version", "isolation", "login", "place"]
DEFAULT = "default"


def doctor(as_json: AsJson = False) -> None:
    """Check each agent, the sandbox, the store and the settings, and say what to do next. No prompt is sent.

    Example: locum doctor
    """
    settings = load_settings()
    with live_status(lambda: "checking agents"):
        checkup = run_until_signal(check_everything, settings)
    if as_json:
        out_json(_document(checkup))
    else:
        _show(checkup)
    raise typer.Exit(0 if checkup.passed else 1)


def _document(checkup: Checkup) -> dict[str, Any]:
    return {
        "problems": checkup.problems,
        "agents": [vars(report) | {"next": report.problems + report.notes} for report in checkup.agents],
        "sandbox": vars(checkup.sandbox),
        "settings": _settings_in_force(checkup.settings),
        "next": checkup.problems + checkup.notes,
    }


def _show(checkup: Checkup) -> None:
    if checkup.problems:
        _show_list("Problems:", checkup.problems)
    else:
        out("All is well.")
    out()
    if installed := [report for report in checkup.agents if report.place]:
        out_table(COLUMNS, [[getattr(report, column) or "-" for column in COLUMNS] for report in installed])
        out()
    out(f"sandbox: {checkup.sandbox.state}")
    out()
    in_force = _settings_in_force(checkup.settings).items()
    changed = [[name, _spell(each["value"]), each["from"]] for name, each in in_force if each["from"] != DEFAULT]
    if changed:
        out_table(["changed setting", "value", "from"], changed)
    else:
        out("Every setting has its default.")
    if checkup.notes:
        out()
        _show_list("Notes:", checkup.notes)


def _show_list(heading: str, items: list[str]) -> None:
    """An item keeps its lines, as one of them may be for the user to paste."""
    out(heading)
    for item in items:
        out("- " + textwrap.indent(item, "  ").lstrip())


def _spell(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _settings_in_force(settings: Settings) -> dict[str, dict[str, Any]]:
    origins = {name: origin for origin, values in sources().items() for name in values}
    values = settings.model_dump(mode="json") | settings.model_dump(mode="json", exclude_unset=True)
    values["agents"] = list(settings.agents)  # An agent's config may hold keys, so only its name is shown.
    values["roots"] = [os.path.abspath(root) for root in default_roots(settings)]
    return {name: {"value": value, "from": origins.get(name, DEFAULT)} for name, value in values.items()}
