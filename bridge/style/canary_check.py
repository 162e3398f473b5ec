"""Finding the misspelt placeholders in a style's canaries."""

import re
from collections.abc import Iterator

from locum.bridge.style.canaries import Canaries
from locum.bridge.style.template_check import StyleFault, TemplateScope, misspelling_of, unknown_placeholder, walk

CANARY_PLACEHOLDERS = ("url", "home", "project")
CANARY_KINDS = ("canary", "tripwire")
NAME_IN_CANARY = re.compile(r"(?<!\$)\{(?P<name>[A-Za-z_]\w*)(?P<label>:[^{}]*)?\}")


def canary_faults(canaries: Canaries) -> Iterator[StyleFault]:
    """A misspelt canary is never planted, so the audit would pass an agent that leaks."""
    for path, value in walk(canaries.model_dump(include={"provider", "older_provider", "planted"}), ()):
        is_file_content = len(path) > 2 and path[1] == "files"
        scope = TemplateScope(CANARY_PLACEHOLDERS, agent_format=is_file_content)
        texts = list(value) if isinstance(value, dict) else [value]
        for text in texts:
            if isinstance(text, str):
                for problem in _canary_problems(text, scope):
                    yield StyleFault(path, problem)


def _canary_problems(text: str, scope: TemplateScope) -> Iterator[str]:
    for found in NAME_IN_CANARY.finditer(text):
        name = found["name"]
        label = (found["label"] or "").removeprefix(":")
        if name in CANARY_KINDS and label:
            continue
        if kind := misspelling_of(name, CANARY_KINDS):
            yield f"unknown placeholder {found[0]}: use {{{kind}:NAME}}"
        elif not found["label"] and (problem := unknown_placeholder(name, scope)):
            yield problem
