"""From an agent's error, however deeply wrapped, to an error that says what to do."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from locum.bridge.agents import logins
from locum.bridge.agents.launch import Agent, Launch
from locum.bridge.errors import LocumError

AUTHENTICATION_REQUIRED = -32000
MAX_CAUSE_CHARACTERS = 1500
MAX_NESTING = 12
MAX_LOGIN_METHODS = 5
MAX_LOGIN_METHOD_CHARACTERS = 200
# An HTTP status, as opposed to the same digits in a version, an id or a larger number.
HTTP_STATUS = r"(?<![\w.-])(?<!\d,){}(?![\w-]|[.,]\d)"
RATE_LIMIT = re.compile(
    HTTP_STATUS.format(429) + r"|rate.?limit|too many requests|quota|usage limit|resource.exhausted", re.IGNORECASE
)
USED_UP = re.compile(
    HTTP_STATUS.format(402) + r"|(out of|insufficient|add more|purchase more) (\w+ )?credits|no (\w+ )?credits"
    r"|credit balance|credits.{0,20}(depleted|exhausted)|spend(ing)? (cap|limit)|(hit|reached) your .{0,30}limit",
    re.IGNORECASE,
)
NO_LOGIN = re.compile(
    HTTP_STATUS.format(401) + r"|unauthori[sz]ed|authenticat|not logged in|api.key|missing provider"
    r"|authorization error|(sign|log) in again|invalid_grant"
    r"|token (refresh failed|could not be refreshed|(has been|was|is) (invalidated|revoked|expired))"
    r"|missing environment variable",
    re.IGNORECASE,
)
BAD_REQUEST = re.compile(HTTP_STATUS.format(400))
BILLING = re.compile("credit|billing", re.IGNORECASE)


def innermost(error: Any, depth: int = 0) -> str:
    """The deepest message in an error whose fields may hold further errors, as objects or as JSON in strings."""
    if isinstance(error, dict) and depth < MAX_NESTING:
        for key in ("data", "error", "cause", "details", "message"):
            if message := innermost(error.get(key), depth + 1):
                return message
    if not isinstance(error, str):
        return ""
    before, brace, after = error.partition("{")
    try:
        embedded, _ = json.JSONDecoder().raw_decode(brace + after)
    except (ValueError, RecursionError):
        embedded = None
    inner = innermost(embedded, depth + 1)
    message = before + inner if inner else error
    return message.removeprefix("Internal error: ").strip()


class EngineCrashed(LocumError):
    """The agent's process lives on, but has lost the one that held its sessions."""


@dataclass(frozen=True)
class ErrorReader:
    """Reads one agent's errors. Each is a JSON-RPC error object, or the text that came in place of an answer."""

    launch: Launch
    scrub: Callable[[str], str]
    login_methods: tuple[str, ...] = ()

    @property
    def agent(self) -> Agent:
        return self.launch.agent

    def at_start(self, error: Any) -> LocumError:
        """For an error before any prompt was sent."""
        if known := self._recognise(error):
            return known
        if isinstance(error, dict) and error.get("code") == AUTHENTICATION_REQUIRED:
            return self.not_logged_in(error)
        cause = f"{self.agent.name} refused to start: {self.message_of(error)}"
        return LocumError("agent_crashed", cause, "Run `locum doctor`.")

    def in_turn(self, error: Any) -> LocumError:
        """For an error in response to a prompt. Agents use the code for a missing login for any provider's error."""
        if known := self._recognise(error):
            return known
        message = self.message_of(error)
        advice = self._missing_variables() + "Ask again, or choose another model."
        if BILLING.search(message):
            advice += self._billed_keys()
        return LocumError("model_error", f"{self.agent.name}'s model failed: {message}", advice)

    def message_of(self, error: Any) -> str:
        return self.scrub(innermost(error) or json.dumps(error))[:MAX_CAUSE_CHARACTERS]

    def engine_crash(self, error: Any) -> EngineCrashed | None:
        pattern = self.agent.style.acp.crash_error
        if not (pattern and pattern.match(innermost(error))):
            return None
        cause = f"{self.agent.name}'s engine has ended: {self.message_of(error)}"
        return EngineCrashed("agent_crashed", cause, "Ask again; the conversation resumes in a new process.")

    def not_logged_in(self, error: Any) -> LocumError:
        pass_it_on = " If the login is a variable, your MCP client must pass it on (`env` or `env_vars`)."
        advice = self._missing_variables() + self._how_to_log_in() + (self._billed_keys() or pass_it_on)
        if self.launch.project:
            advice = f"It was given the project's provider, so check that one's key first. {advice}"
        return LocumError("not_logged_in", f"{self.agent.name} is not logged in: {self.message_of(error)}", advice)

    def _recognise(self, error: Any) -> LocumError | None:
        if crash := self.engine_crash(error):
            return crash
        whole = self.scrub(json.dumps(error))[: 4 * MAX_CAUSE_CHARACTERS]
        if RATE_LIMIT.search(whole):
            cause = f"{self.agent.name} is rate limited: {self.message_of(error)}"
            return LocumError("rate_limited", cause, f"Wait, or ask another agent.{self._billed_keys()}")
        if USED_UP.search(whole):
            cause = f"{self.agent.name} has used up its plan or its credits: {self.message_of(error)}"
            return LocumError("rate_limited", cause, f"Add credits, wait, or ask another agent.{self._billed_keys()}")
        if NO_LOGIN.search(whole) and not BAD_REQUEST.search(whole):
            return self.not_logged_in(error)
        return None

    def _missing_variables(self) -> str:
        try:
            names = ", ".join(logins.missing_variables(self.launch))
        except LocumError:
            return ""
        if not names:
            return ""
        return (
            f"Its config names {names}, which Locum does not have. Some MCP clients withhold variables: "
            "run `locum connect` again in a shell that has them, and restart the client. "
        )

    def _how_to_log_in(self) -> str:
        login = self.agent.style.login
        if "how" in login.model_fields_set or not self.login_methods:
            return login.how
        quoted = [json.dumps(self.scrub(method)[:MAX_LOGIN_METHOD_CHARACTERS]) for method in self.login_methods]
        return f"{login.how} It offers {' or '.join(quoted[:MAX_LOGIN_METHODS])}."

    def _billed_keys(self) -> str:
        return "".join(
            f" {key} is set, so it is used in place of a subscription; `unset` in the agent's config withholds it."
            for key in self.agent.style.login.keys
            if self.agent.env.get(key)
        )
