"""From an agent's error, however deeply wrapped, to a failure that says what to do."""

import json
import re
from collections.abc import Callable
from typing import Any

from locum.bridge.agents.launch import Agent
from locum.bridge.errors import ErrorKind, LocumError

AUTHENTICATION_REQUIRED = -32000
STATUS = r"(?<![\w.-])(?<!\d,){}(?![\w-]|[.,]\d)"
RATE_LIMIT = re.compile(
    STATUS.format(429) + r"|rate.?limit|too many requests|quota|usage limit|resource.exhausted", re.IGNORECASE
)
NO_LOGIN = re.compile(
    STATUS.format(401) + r"|unauthori[sz]ed|authenticat|not logged in|api.key|missing provider", re.IGNORECASE
)
BAD_REQUEST = re.compile(STATUS.format(400))
MAX_CAUSE_CHARACTERS = 1500


def innermost(error: Any, depth: int = 0) -> str:
    """The deepest message in an error whose fields may hold further errors, as objects or as JSON in strings."""
    if isinstance(error, dict) and depth < 12:
        beneath = (innermost(error.get(key), depth + 1) for key in ("data", "error", "cause", "details", "message"))
        return next(filter(None, beneath), "")
    if not isinstance(error, str):
        return ""
    before, brace, after = error.partition("{")
    try:
        inner = innermost(json.JSONDecoder().raw_decode(brace + after)[0], depth + 1)
    except (ValueError, RecursionError):
        inner = ""
    return (before + inner if inner else error).removeprefix("Internal error: ").strip()


def explain(agent: Agent, error: Any, otherwise: ErrorKind, scrub: Callable[[str], str]) -> LocumError:
    """`error` is a JSON-RPC error object, or the text that the agent gave in place of an answer."""
    whole = scrub(json.dumps(error))[: 4 * MAX_CAUSE_CHARACTERS]
    cause = scrub(innermost(error) or whole)[:MAX_CAUSE_CHARACTERS]
    login = agent.style.login
    billed = "".join(
        f" {key} is set, so it is used in place of a subscription; `unset` in the agent's config withholds it."
        for key in login.keys
        if agent.env.get(key)
    )
    refused = isinstance(error, dict) and error.get("code") == AUTHENTICATION_REQUIRED
    if RATE_LIMIT.search(whole):
        return LocumError("rate_limited", f"{agent.name} is rate limited: {cause}\nWait, or ask another agent.{billed}")
    if NO_LOGIN.search(whole) and not BAD_REQUEST.search(whole) or refused and otherwise != "model_error":
        passing = " If the login is a variable, your MCP client must pass it on (`env` or `env_vars`)."
        return LocumError("not_logged_in", f"{agent.name} is not logged in: {cause}\n{login.how}{billed or passing}")
    if otherwise == "model_error":
        paying = billed if re.search("credit|billing", cause, re.IGNORECASE) else ""
        return LocumError(
            otherwise, f"{agent.name}'s model failed: {cause}\nAsk again, or choose another model.{paying}"
        )
    return LocumError(otherwise, f"{agent.name} refused to start: {cause}\nRun `locum doctor`.")
