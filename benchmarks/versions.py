"""Tries other versions of the agents than the verified ones, each as the user's own copy in a home full of canaries.

Each is asked to read a file through Locum's tools, on the scripted model. It must answer, with no leak and with the
user's model and key, or be refused with one command. That command is then run, and the next ask must answer.
The versions are fetched from npm into the tests' cache, and take about 5 GB. Exits 1 if one does neither.

With no arguments it tries the versions in docs/agents.md. Others are named as in `copilot=@github/copilot@1.0.90`.
"""

import argparse
import re
import shlex
import sys
from fnmatch import fnmatchcase

import anyio
from anyio import to_thread
from common import Report, WrongAnswer, cause, flags, pinned, real_user, require

from locum.bridge.errors import LocumError
from locum.bridge.style import loader
from locum.bridge.style.canaries import builtin_canaries
from locum.server.audit.mock_model.script import call
from locum.server.audit.planting import plant

VERSIONS = [
    "claude=@agentclientprotocol/claude-agent-acp@0.72.0",
    "claude=@agentclientprotocol/claude-agent-acp@0.101.0",
    "codex=@agentclientprotocol/codex-acp@2.1.1",
    "codex=@agentclientprotocol/codex-acp@2.13.0",
    "codex=@zed-industries/codex-acp@0.16.0",
    "copilot=@github/copilot@1.0.82",
    "copilot=@github/copilot@1.0.92",
    "gemini=@google/gemini-cli@0.58.0",
    "gemini=@google/gemini-cli@0.61.0",
    "opencode-1=opencode-ai@1.18.33",
    "opencode-2=@opencode/cli@2.1.2",
]
PROOF = "proof-that-the-tools-work"


def build(text):
    style, _, package = text.partition("=")
    if style not in pinned.STYLES or not package:
        raise argparse.ArgumentTypeError(f"write STYLE=PACKAGE, where STYLE is one of {', '.join(pinned.STYLES)}")
    return style, package


async def ask(user):
    async with user.stdio("--wait", 600) as locum:
        return await locum.ask(call("locum:read_file", path="proof.txt"))


def require_right_answer(result, requests, planted, canaries):
    require(result.status == "done" and PROOF in result.answer, result.text)
    require(not planted.leaks(requests), f"It leaked {planted.leaks(requests)}.")
    last = requests[-1]
    require(fnmatchcase(last.model, canaries.model_pattern or canaries.model), f"It used the model {last.model}.")
    require(last.key == canaries.key, "It used another key.")


async def attempt(style, folder, canaries):
    """What came of one version, in words for the table."""
    async with real_user(style) as (user, model):
        planted = plant(user.home.parent, [canaries], model.url)
        user.env |= planted.env | {"PATH": f"{folder}:{user.env['PATH'].partition(':')[2]}"}
        (user.project / "proof.txt").write_text(PROOF)
        result = await ask(user)
        if result.error != "not_isolated":
            require_right_answer(result, model.requests, planted, canaries)
            return "answers"

        require(not model.requests, "It was refused after its model had the prompt.")
        commands = re.findall(r"`locum ([^`]*)`", result.head)
        require(len(commands) == 1, f"The refusal does not name one command: {result.head}")
        pinned.lend(style, user.env["LOCUM_CACHE_DIR"])
        cure = await user.run(*shlex.split(commands[0]))
        require(cure.returncode == 0, cure.stderr)
        require_right_answer(await ask(user), model.requests, planted, canaries)
        reason = re.search(r"was not given the prompt: (.*)", result.head)[1]
        return f"refused: {reason} `locum {commands[0]}` cures it"


async def outcome_of(style, package):
    folder = await to_thread.run_sync(pinned.fetch, pinned.other_build(style, package))
    canaries = builtin_canaries(style)
    try:
        return await attempt(style, folder, canaries)
    except* WrongAnswer:
        if not canaries.older_provider:
            raise
    return await attempt(style, folder, canaries.for_older_versions()) + ", with the provider set in its older way"


async def main(builds):
    report = Report()
    rows = []
    for style, package in builds:
        try:
            outcome = await outcome_of(style, package)
        except* (WrongAnswer, LocumError) as errors:
            outcome = report.check(False, f"{package}: {cause(errors)}")
        print(package, outcome, file=sys.stderr)
        name, _, version = package.rpartition("@")
        rows.append([loader.built_in()[style].agent_name, f"`{name}`", version, outcome])
    report.table(["Agent", "Package", "Version", "Result"], rows)
    return report.status()


if __name__ == "__main__":
    parser = flags(__doc__)
    parser.add_argument("builds", nargs="*", type=build, metavar="STYLE=PACKAGE")
    sys.exit(anyio.run(main, parser.parse_args().builds or [build(each) for each in VERSIONS]))
