"""Answers the requests that agents make for themselves, such as for a title, which quote the prompt and its script."""

import json
import re
from typing import Any

from locum.server.audit.mock_model.api_formats import Request, first_at, offered_tools
from locum.server.audit.mock_model.script import Call, Say

# What a system prompt says near its start, and an answer that the agent accepts at the first try.
_CHORES = {
    re.compile(r"title generator|name conversations|Generate a short title|^Summarize this"): "Scripted",
    re.compile(r"security monitor", re.IGNORECASE): "<block>no</block>",
}
_OPENING = 500


def chore_answer(request: Request) -> Say | Call | None:
    """The answer to a request that is no part of the conversation, or None for one that is."""
    schema = first_at(
        request.body,
        "output_config.format.schema",
        "response_format.json_schema.schema",
        "text.format.schema",
        "generationConfig.responseJsonSchema",
        "generationConfig.responseSchema",
    )
    if schema is not None:
        return Say(json.dumps(_example(schema)))
    if len(request.tools) == 1 and request.body.get("tool_choice") == "required":
        [(name, tool)] = offered_tools(request.body).items()
        return Call(name, _example(first_at(tool, "function.parameters", "parameters") or {"type": "object"}))
    if request.tools:
        return None
    return next((Say(text) for sign, text in _CHORES.items() if sign.search(request.system[:_OPENING])), None)


def _example(schema: dict[str, Any]) -> Any:
    """A small value that fits a JSON schema."""
    if "enum" in schema:
        return schema["enum"][0]
    if "properties" in schema:
        return {name: _example(part) for name, part in schema["properties"].items()}
    examples = {"object": {}, "array": [], "boolean": False, "integer": 1, "number": 1}
    return examples.get(str(schema.get("type")).lower(), "Scripted")
