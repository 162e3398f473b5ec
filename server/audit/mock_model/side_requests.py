"""Answers the requests that agents make for themselves, such as for a title, which quote the prompt and its script."""

import json
import re
from typing import Any

from locum.server.audit.mock_model.api_formats import ModelRequest, first_at, offered_tools
from locum.server.audit.mock_model.script import CallStep, SayStep

# What a system prompt says near its start, and an answer that the agent accepts at the first try.
_ANSWER_BY_SYSTEM_PROMPT = {
    re.compile(r"title generator|name conversations|Generate a short title|^Summarize this"): "Scripted",
    re.compile(r"security monitor", re.IGNORECASE): "<block>no</block>",
}
_OPENING_CHARACTERS = 500
_SCHEMA_PATHS = (
    "output_config.format.schema",
    "response_format.json_schema.schema",
    "text.format.schema",
    "generationConfig.responseJsonSchema",
    "generationConfig.responseSchema",
)


def answer_side_request(request: ModelRequest) -> SayStep | CallStep | None:
    """The answer to a request that is no part of the conversation, or None for one that is."""
    schema = first_at(request.body, *_SCHEMA_PATHS)
    if schema is not None:
        return SayStep(json.dumps(_example(schema)))
    if len(request.tools) == 1 and request.body.get("tool_choice") == "required":
        [(name, tool)] = offered_tools(request.body).items()
        parameters = first_at(tool, "function.parameters", "parameters") or {"type": "object"}
        return CallStep(name, _example(parameters))
    if request.tools:
        return None
    opening = request.system[:_OPENING_CHARACTERS]
    for pattern, answer in _ANSWER_BY_SYSTEM_PROMPT.items():
        if pattern.search(opening):
            return SayStep(answer)
    return None


def _example(schema: dict[str, Any]) -> Any:
    """A small value that fits a JSON schema."""
    if "enum" in schema:
        return schema["enum"][0]
    if "properties" in schema:
        return {name: _example(part) for name, part in schema["properties"].items()}
    examples = {"object": {}, "array": [], "boolean": False, "integer": 1, "number": 1}
    return examples.get(str(schema.get("type")).lower(), "Scripted")
