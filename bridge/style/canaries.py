"""What the audit plants for an agent: a provider that is the scripted model, and things that must not reach it."""

import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from locum import styles
from locum.bridge.style.extension import Extends
from locum.bridge.style.strict import Strict
from locum.bridge.system import files
from locum.bridge.system.jsondata import dig


def _check_planted_path(path: str) -> str:
    without_canaries = re.sub(r"\{canary:[^{}]+\}", "canary", path)
    top, *rest = without_canaries.split("/")
    has_odd_part = any(part in ("", ".", "..") for part in rest)
    has_odd_character = "\\" in without_canaries or ":" in without_canaries
    if top not in ("home", "project") or not rest or has_odd_part or has_odd_character:
        raise ValueError("must be a plain path that starts with home/ or project/")
    return path


PlantedPath = Annotated[str, AfterValidator(_check_planted_path)]


class UserSetup(Strict):
    """Variables and files of a made-up user.

    Variables and contents may hold `{url}` (the scripted model), `{home}`, `{project}`,
    `{canary:NAME}` (a marked string, which leaks if the model receives it) and
    `{tripwire:NAME}` (the path of a file, which leaks if something creates it).
    """

    env: dict[str, str] = {}
    """Variables of the user's environment."""
    files: dict[PlantedPath, str | dict[str, Any]] = {}
    """Contents by path, which starts with home/ or project/ and may hold a canary.
    An object is written in the format of the file's suffix, merged with others for the same path."""


class Canaries(Strict):
    """How to audit one kind of agent."""

    key: str = ""
    """The made-up API key that the scripted model should receive."""
    model: str = ""
    """The user's default model, as the scripted model should receive it."""
    model_pattern: str = ""
    """A wildcard pattern for `model`, if versions differ on its id."""
    prompt: str = ""
    """Text that pulls in a canary if the agent expands it, such as $skill."""
    provider: UserSetup = Field(default_factory=UserSetup)
    """Points the agent at the scripted model."""
    older_provider: UserSetup | None = None
    """Replaces `provider` for a version that does not reach the model with that."""
    planted: UserSetup = Field(default_factory=UserSetup)
    """What an isolated agent must not send or run."""
    rewritten: list[PlantedPath] = []
    """State files that the agent changes on every run."""

    def for_older_versions(self) -> "Canaries | None":
        if not self.older_provider:
            return None
        return self.model_copy(update={"provider": self.older_provider, "older_provider": None})


def builtin_canaries(name: str) -> Canaries | None:
    """The canaries that come with the built-in style `name`, if any do."""
    document = builtin_canaries_document(name)
    return None if document is None else Canaries.model_validate(document)


def builtin_canaries_document(name: str) -> Any:
    """Those canaries as JSON, with the ones that the style inherits."""
    folder = Path(styles.__file__).parent
    document = files.read(folder / f"{name}.canaries.json")
    if base := dig(files.read(folder / f"{name}.json"), "extends"):
        extends = Extends.model_validate(base)
        return extends.canaries_from(builtin_canaries_document(extends.style), document)
    return document
