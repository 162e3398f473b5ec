"""Finding and loading styles: the built-in ones, and the user's own."""

import logging
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from locum import styles
from locum.bridge.errors import MAX_FAULTS_DESCRIBED, LocumError, describe_faults
from locum.bridge.style.canaries import Canaries, builtin_canaries_document
from locum.bridge.style.canary_check import canary_faults
from locum.bridge.style.check import style_faults
from locum.bridge.style.extension import Extends
from locum.bridge.style.schema import Acp, Style
from locum.bridge.style.template_check import StyleFault
from locum.bridge.system import files
from locum.bridge.system.jsondata import dig

log = logging.getLogger(__name__)

BUILT_IN = Path(styles.__file__).parent

Model = TypeVar("Model", bound=BaseModel)


def load(path: Path) -> Style:
    """Read a style with its canaries, and check the whole of it."""
    document = files.read(path)
    if document is None:
        raise LocumError("bad_input", f"There is no style file at {path}.", "Correct the agent's `style` setting.")
    style = _checked(Style, _with_base(document, path), find_faults=style_faults, title=f"Bad style {path}")

    canaries = style.canaries
    canaries_path = path
    # The built-in canaries are large and only an audit needs them, so they stay off the start-up path.
    if not canaries and path.parent != BUILT_IN:
        canaries_path = path.with_suffix(".canaries.json")
        canaries = files.read(canaries_path)
    if style.extends and path.parent != BUILT_IN:
        canaries = style.extends.canaries_from(builtin_canaries_document(style.extends.style), canaries)
    if canaries is not None:
        _checked(Canaries, canaries, find_faults=canary_faults, title=f"Bad canaries in {canaries_path}")

    log.debug("Loaded the style %s", path)
    return style.model_copy(update={"name": style.name or path.stem, "canaries": canaries})


def _with_base(document: Any, path: Path) -> Any:
    """A style's JSON, with all that it inherits."""
    declared = dig(document, "extends")
    if declared is None:
        return document
    extends = _checked(Extends, declared, find_faults=lambda _: (), title=f"Bad `extends` in {path}")
    base = _built_in_files().get(extends.style)
    if not base:
        cause = f"Bad style {path}. extends.style: there is no built-in style {extends.style!r}."
        raise LocumError("bad_input", cause, f"Choose from {', '.join(_built_in_files())}.")
    return extends.style_from(_with_base(files.read(base), base), document)


def _built_in_files() -> dict[str, Path]:
    return {path.stem: path for path in sorted(BUILT_IN.glob("*.json")) if not path.name.endswith(".canaries.json")}


def _checked(
    model: type[Model], document: Any, *, find_faults: Callable[[Model], Iterable[StyleFault]], title: str
) -> Model:
    advice = "See `locum schema style`."
    try:
        parsed = model.model_validate(document)
    except ValidationError as error:
        raise LocumError("bad_input", f"{title}. {describe_faults(error)}.", advice) from error
    if faults := list(find_faults(parsed)):
        described = "; ".join(str(fault) for fault in faults[:MAX_FAULTS_DESCRIBED])
        raise LocumError("bad_input", f"{title}. {described}.", advice)
    return parsed


@cache
def built_in() -> dict[str, Style]:
    """The built-in styles by name, in order of rank."""
    found = [load(path) for path in _built_in_files().values()]
    return {style.name: style for style in sorted(found, key=lambda style: style.rank)}


def agent_names() -> list[str]:
    """The agents that have a built-in style."""
    return list(dict.fromkeys(style.agent_name for style in built_in().values()))


def named(name: str) -> list[Style]:
    """The built-in style of that name, or all that serve the agent of that name."""
    return [style for style in built_in().values() if name in (style.name, style.agent)]


def bare(name: str, command: str) -> Style:
    """The style of an agent for which the user gave only a command."""
    return Style(name=name, acp=Acp(command=command), notes="It has a command but no style.", version_args=[])


def is_verified(style: Style, version: str | None) -> bool:
    """Whether this is a built-in style, unchanged since it passed the audit with `version` (None: with any)."""
    if style is not built_in().get(style.name) or style.seal != style.digest:
        return False
    if version is None:
        return True
    # A version may have several parts, such as an adapter's and its agent's, of which an agent reports one.
    return any(version == whole or version in whole.split() for whole in style.verified)


def notes_of(style: Style) -> str:
    return style.notes if isinstance(style.notes, str) else " ".join(style.notes)
