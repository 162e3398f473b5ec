"""The calls that a reply suggests, spelt for whoever reads it."""

import json
from typing import Any, Literal

from locum.bridge.access import covers
from locum.server.core.caller import Caller
from locum.server.tools.paging import Page

Reader = Literal["tools", "read-only tools", "commands", "sub-agent"]
"""What a reply's reader can act with. With read-only tools, it must ask the user to change the folder."""


def reader_of(caller: Caller) -> Reader:
    if caller.is_sub_agent:
        return "sub-agent"
    return "tools" if covers(caller.allow, "edit") else "read-only tools"


def spell_call(tool: str, /, **arguments: Any) -> str:
    """A tool call as a model would write it. Arguments with no value are left out."""
    spelled = (f"{name}={json.dumps(value)}" for name, value in arguments.items() if value)
    return f"{tool}({', '.join(spelled)})"


def to_read_on(conversation: str, page: Page, *, show: str | None = None) -> str:
    call = spell_call("get_answer", conversation=conversation, show=show, offset=page.next_offset)
    return f"{call} for the rest of these {page.total} bytes"


def to_see_diff(conversation: str, reader: Reader) -> str:
    if reader == "commands":
        return f"`locum diff {conversation}`"
    return spell_call("get_answer", conversation=conversation, show="diff")


def to_apply(conversation: str, reader: Reader, *, undo: bool = False) -> str:
    if reader == "tools":
        return spell_call("apply_changes", conversation=conversation, undo=undo)
    command = f"`locum {'undo' if undo else 'apply'} {conversation}`"
    return command if reader == "commands" else f"the user's command {command}"
