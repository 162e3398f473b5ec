"""ACP messages as dataclasses. An agent may send any shape, so a field of the wrong type counts as absent."""

from dataclasses import dataclass, field
from typing import Any

from locum.bridge.acp.jsonrpc import Message
from locum.bridge.system.jsondata import dig, objects
from locum.bridge.usage import Usage

PROTOCOL_VERSION = 1
MAX_COST = 1e12
MAX_STOP_REASON_CHARACTERS = 80
TOKEN_COUNTS = {
    "inputTokens": "input_tokens",
    "outputTokens": "output_tokens",
    "thoughtTokens": "thought_tokens",
    "cachedReadTokens": "cached_read_tokens",
    "cachedWriteTokens": "cached_write_tokens",
    "totalTokens": "total_tokens",
}
TOOL_CALL_DETAILS = ("toolCallId", "name", "title", "kind", "locations", "rawInput", "_meta")


def _text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def _usage(counts: Any) -> Usage | None:
    if not isinstance(counts, dict):
        return None
    found: dict[str, Any] = {}
    for theirs, ours in TOKEN_COUNTS.items():
        count = counts.get(theirs)
        if type(count) is int and count > 0:
            found[ours] = count
    return Usage(**found) if found else None


@dataclass(frozen=True)
class TextBlock:
    """Text in a prompt."""

    text: str

    def to_wire(self) -> Message:
        return {"type": "text", "text": self.text}


@dataclass(frozen=True)
class ImageBlock:
    """An image in a prompt."""

    mime_type: str
    base64: str

    def to_wire(self) -> Message:
        return {"type": "image", "mimeType": self.mime_type, "data": self.base64}


ContentBlock = TextBlock | ImageBlock


@dataclass(frozen=True)
class InitializeResult:
    """What an agent says of itself when it starts."""

    protocol_version: object = PROTOCOL_VERSION
    version: str = ""
    takes_images: bool = False
    takes_http_servers: bool = False
    can_load: bool = False
    can_resume: bool = False
    can_fork: bool = False
    can_close: bool = False
    can_delete: bool = False
    tells_login: bool = False
    login_methods: tuple[str, ...] = ()
    """The agent's own words on each way to log in."""

    @classmethod
    def parse(cls, result: Message) -> "InitializeResult":
        capabilities = result.get("agentCapabilities")
        return cls(
            protocol_version=result.get("protocolVersion", PROTOCOL_VERSION),
            version=str(dig(result, "agentInfo", "version") or ""),
            takes_images=bool(dig(capabilities, "promptCapabilities", "image")),
            takes_http_servers=dig(capabilities, "mcpCapabilities", "http") is True,
            can_load=bool(dig(capabilities, "loadSession")),
            can_resume=dig(capabilities, "sessionCapabilities", "resume") is not None,
            can_fork=dig(capabilities, "sessionCapabilities", "fork") is not None,
            can_close=dig(capabilities, "sessionCapabilities", "close") is not None,
            can_delete=dig(capabilities, "sessionCapabilities", "delete") is not None,
            tells_login=dig(capabilities, "auth", "status") is not None,
            login_methods=tuple(filter(None, map(_login_method, objects(result.get("authMethods"))))),
        )


def _login_method(method: Message) -> str:
    return ": ".join(filter(None, [_text(method.get("name")), _text(method.get("description"))]))


@dataclass(frozen=True)
class OptionValue:
    """One value that an agent offers for a config option, such as a model."""

    id: str
    name: str
    meta: Any = None
    """The agent's own `_meta`, which is passed on unread."""


@dataclass(frozen=True)
class ConfigOption:
    """One thing that a session lets its client choose."""

    id: str | None = None
    """None for the legacy list of models, and for an option that the agent lacks."""
    category: str = ""
    current: str | None = None
    values: dict[str, OptionValue] = field(default_factory=dict)


def parse_config_options(options: Any) -> list[ConfigOption]:
    return [_config_option(option) for option in objects(options)]


def _config_option(option: Message) -> ConfigOption:
    entries = []
    for entry in objects(option.get("options")):
        is_group = "options" in entry
        entries += objects(entry["options"]) if is_group else [entry]
    return ConfigOption(
        id=str(option.get("id")),
        category=_text(option.get("category")),
        current=_text(option.get("currentValue")) or None,
        values=_option_values(entries, id_key="value"),
    )


def _option_values(entries: list[Message], id_key: str) -> dict[str, OptionValue]:
    values = {}
    for entry in entries:
        if isinstance(value_id := entry.get(id_key), str):
            values[value_id] = OptionValue(value_id, str(entry.get("name") or value_id), entry.get("_meta") or None)
    return values


@dataclass(frozen=True)
class OpenedSession:
    """The response to a request that opens or resumes a session."""

    id: str
    options: list[ConfigOption]
    legacy_models: ConfigOption

    @classmethod
    def parse(cls, result: Message) -> "OpenedSession":
        legacy_models = ConfigOption(
            current=_text(dig(result, "models", "currentModelId")) or None,
            values=_option_values(objects(dig(result, "models", "availableModels")), id_key="modelId"),
        )
        return cls(_text(result.get("sessionId")), parse_config_options(result.get("configOptions")), legacy_models)


@dataclass(frozen=True)
class PromptResult:
    """The response that ends a turn."""

    stop_reason: str
    usage: Usage | None

    @classmethod
    def parse(cls, result: Message) -> "PromptResult":
        stop_reason = str(result.get("stopReason") or "end_turn")
        return cls(stop_reason[:MAX_STOP_REASON_CHARACTERS], _usage(result.get("usage")))


@dataclass(slots=True)
class Update:
    """A `session/update` notification. One of a kind that Locum does not use is of this class itself."""

    raw: Message
    """The update as it came, for a style's patterns to match."""


@dataclass(slots=True)
class MessageChunk(Update):
    """A piece of what the agent says."""

    text: str
    usage: Usage | None
    message_id: str


@dataclass(slots=True)
class ThoughtChunk(Update):
    """A piece of the model's reasoning."""


@dataclass(slots=True)
class ToolCallUpdate(Update):
    """The start of a tool call, or news of one."""

    id: str
    details: Message
    """What says which tool is called, and how. A style names paths into it."""
    is_start: bool
    is_end: bool


@dataclass(slots=True)
class Notice(Update):
    """A remark of the agent's program, as opposed to its model."""

    text: str


@dataclass(slots=True)
class ConfigUpdate(Update):
    """The session's config options, after a change."""

    options: list[ConfigOption]


@dataclass(slots=True)
class UsageUpdate(Update):
    """News of the session's size, which comes between the model's responses."""


@dataclass(slots=True)
class CostUpdate(UsageUpdate):
    """What the session has cost so far."""

    total: float
    currency: str


def parse_update(raw: Message) -> Update:
    match raw.get("sessionUpdate"):
        case "agent_message_chunk":
            return MessageChunk(
                raw,
                text=_text_of_block(raw.get("content")),
                usage=_usage(dig(raw, "_meta", "usage")),
                message_id=_text(raw.get("messageId")),
            )
        case "agent_thought_chunk":
            return ThoughtChunk(raw)
        case "tool_call" | "tool_call_update" as kind:
            return ToolCallUpdate(
                raw,
                id=str(raw.get("toolCallId")),
                details={key: raw[key] for key in TOOL_CALL_DETAILS if raw.get(key)},
                is_start=kind == "tool_call",
                is_end=raw.get("status") in ("completed", "failed"),
            )
        case "notice":
            return Notice(raw, str(raw.get("title") or raw.get("message") or ""))
        case "config_option_update":
            return ConfigUpdate(raw, parse_config_options(raw.get("configOptions")))
    total = dig(raw, "cost", "amount")
    if type(total) in (int, float) and 0 <= total < MAX_COST:
        return CostUpdate(raw, total, str(dig(raw, "cost", "currency") or "USD"))
    if raw.get("sessionUpdate") == "usage_update":
        return UsageUpdate(raw)
    return Update(raw)


def _text_of_block(block: Any) -> str:
    """An answer is text, so a block of another kind is named in it."""
    match dig(block, "type"):
        case "resource_link":
            address = _text(block.get("uri"))
            return f"[{_text(block.get('name')) or address}]({address})"
        case "resource":
            return _text(dig(block, "resource", "text")) or f"[{_text(dig(block, 'resource', 'uri'))}, left out]"
        case "image" | "audio" as kind:
            return f"[{kind}, left out]"
    return _text(dig(block, "text"))


@dataclass(frozen=True)
class PermissionRequest:
    """An agent's request to go ahead with a tool call."""

    call_id: str
    details: Message
    """As in `ToolCallUpdate`."""
    option_ids: dict[str, Any]
    """The id of the first option of each kind."""

    @classmethod
    def parse(cls, params: Message) -> "PermissionRequest":
        call = params.get("toolCall")
        if not isinstance(call, dict):
            call = {}
        options = reversed(objects(params.get("options")))
        return cls(
            call_id=str(call.get("toolCallId")),
            details={key: value for key, value in call.items() if value},
            option_ids={str(option.get("kind")): option.get("optionId") for option in options},
        )

    @property
    def can_approve_once(self) -> bool:
        return "allow_once" in self.option_ids

    def response(self, *, approve: bool) -> Message:
        kind = "allow_once" if approve else "reject_once"
        if kind in self.option_ids:
            return {"outcome": {"outcome": "selected", "optionId": self.option_ids[kind]}}
        # Some agents end the whole turn on `cancelled`, so that is the last resort.
        return {"outcome": {"outcome": "cancelled"}}
