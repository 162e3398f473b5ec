"""Which of its built-in tools an agent keeps."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, model_validator

from locum.bridge.access import Access, covers
from locum.bridge.errors import LocumError
from locum.bridge.style.schema import Style, ToolGroup, ToolKind
from locum.bridge.style.strict import Strict

# The access that a caller must have granted before an agent gets each kind of tool.
NEEDS: dict[ToolKind, Access] = {"read": "read", "edit": "edit", "shell": "shell", "web": "none", "other": "none"}


def _star_as_list(value: Any) -> Any:
    return ["*"] if value == "*" else value


class Selection(Strict):
    """The built-in tools that a user grants to an agent."""

    only: list[str] | None = None
    """Keep these tools and no others."""
    disable: Annotated[list[str] | None, BeforeValidator(_star_as_list)] = None
    """Keep all tools but these. `"*"` disables them all."""

    @model_validator(mode="after")
    def _exactly_one(self) -> Self:
        if (self.only is None) == (self.disable is None):
            raise ValueError("give either `only` or `disable`")
        return self


def tool_names(style: Style) -> list[str]:
    return [name for group in style.tools.groups for name in group.names]


def select(style: Style, selection: Selection, *, isolated: bool) -> list[ToolGroup]:
    """The groups that `selection` keeps."""
    if not style.tools.groups:
        raise LocumError("bad_input", f"The style {style.name} lists no built-in tools.", "Remove `builtin_tools`.")
    if selection.disable == ["*"]:
        return []
    named = set(selection.only or selection.disable or ())
    _check_names(style, named)

    if selection.only is None:
        kept = [group for group in style.tools.groups if named.isdisjoint(group.names)]
    else:
        kept = [group for group in style.tools.groups if named.issuperset(group.names)]
    if not isolated:
        return kept

    leaking = [group for group in kept if group.leaks]
    if leaking and selection.only:
        raise LocumError(
            "not_isolated",
            cause=f"{', '.join(leaking[0].names)} would show the model {leaking[0].leaks}.",
            advice="Remove it from builtin_tools, or set `isolate = false`.",
        )
    return [group for group in kept if not group.leaks]


def _check_names(style: Style, named: set[str]) -> None:
    """Refuse a tool that the style lacks, and a part of a group."""
    known = tool_names(style)
    if unknown := sorted(named.difference(known)):
        raise LocumError(
            "bad_input",
            cause=f"builtin_tools: {style.name} has no {', '.join(unknown)}.",
            advice=f"Choose from {', '.join(known)}.",
        )
    for group in style.tools.groups:
        if named.intersection(group.names) and not named.issuperset(group.names):
            raise LocumError(
                "bad_input",
                cause=f"builtin_tools: {', '.join(group.names)} switch together in {style.name}.",
                advice="Name all or none.",
            )


def within(groups: list[ToolGroup], access: Access) -> list[ToolGroup]:
    """The groups that `access` allows."""
    return [group for group in groups if covers(access, NEEDS[group.kind])]
