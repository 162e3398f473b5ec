"""Which of its built-in tools an agent keeps."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, model_validator

from locum.bridge.access import Access, covers
from locum.bridge.errors import LocumError
from locum.bridge.style.schema import Strict, Style, ToolGroup, ToolKind

NEEDS: dict[ToolKind, Access] = {"read": "read", "edit": "edit", "shell": "shell", "web": "none", "other": "none"}


def _star_as_list(value: Any) -> Any:
    return ["*"] if value == "*" else value


class Selection(Strict):
    only: list[str] | None = None
    disable: Annotated[list[str] | None, BeforeValidator(_star_as_list)] = None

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
        raise LocumError("bad_input", f"The style {style.name} lists no built-in tools. Remove `builtin_tools`.")
    if selection.disable == ["*"]:
        return []
    named = set(selection.only or selection.disable or ())
    if unknown := sorted(named - set(tool_names(style))):
        valid = ", ".join(tool_names(style))
        raise LocumError("bad_input", f"builtin_tools: {style.name} has no {', '.join(unknown)}. Choose from {valid}.")
    kept = []
    for group in style.tools.groups:
        chosen, names = named & set(group.names), ", ".join(group.names)
        if chosen and chosen != set(group.names):
            raise LocumError("bad_input", f"builtin_tools: {names} switch together in {style.name}. Name all or none.")
        if isolated and group.leaks:
            if chosen and selection.only:
                advice = "Remove it from builtin_tools, or set `isolate = false`."
                raise LocumError("not_isolated", f"{names} would show the model {group.leaks}. {advice}")
        elif bool(chosen) == (selection.only is not None):
            kept.append(group)
    return kept


def within(groups: list[ToolGroup], access: Access) -> list[ToolGroup]:
    return [group for group in groups if covers(access, NEEDS[group.kind])]
