"""Finding and loading styles: the built-in ones, and the user's own."""

from functools import cache
from pathlib import Path

from pydantic import ValidationError

from locum import styles
from locum.bridge.errors import LocumError, describe_faults
from locum.bridge.style.schema import Acp, Style
from locum.bridge.system import files

BUILT_IN = Path(styles.__file__).parent


def load(path: Path) -> Style:
    document = files.read(path)
    if document is None:
        raise LocumError("bad_input", f"There is no style file at {path}. Correct the agent's `style` setting.")
    try:
        style = Style.model_validate(document)
    except ValidationError as error:
        raise LocumError(
            "bad_input", f"Bad style {path}. {describe_faults(error)}. See `locum schema style`."
        ) from error
    beside = path.with_suffix(".canaries.json")
    own_canaries = style.canaries or (None if path.parent == BUILT_IN else files.read(beside))
    return style.model_copy(update={"name": style.name or path.stem, "canaries": own_canaries})


@cache
def built_in() -> dict[str, Style]:
    found = [load(path) for path in BUILT_IN.glob("*.json") if not path.name.endswith(".canaries.json")]
    return {style.name: style for style in sorted(found, key=lambda style: style.rank)}


def agent_names() -> list[str]:
    return list(dict.fromkeys(style.agent_name for style in built_in().values()))


def named(name: str) -> list[Style]:
    """The built-in style of that name, or all that serve the agent of that name."""
    return [style for style in built_in().values() if name in (style.name, style.agent)]


def bare(name: str, command: str) -> Style:
    return Style(name=name, acp=Acp(command=command), notes="It has a command but no style.", version_args=[])


def is_verified(style: Style, version: str | None) -> bool:
    """Whether this is a built-in style, unchanged since it passed the audit with `version` (None: with any)."""
    known = version is None or any(version in (whole, *whole.split()) for whole in style.verified)
    return known and style is built_in().get(style.name) and style.seal == style.digest


def notes_of(style: Style) -> str:
    return style.notes if isinstance(style.notes, str) else " ".join(style.notes)
