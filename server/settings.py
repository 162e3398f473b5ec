"""Every setting, with its default: from flags, then LOCUM_* variables, then the user's config.toml."""

import json
import os
import re
from pathlib import Path
from typing import Annotated, Any

import platformdirs
from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, StringConstraints, ValidationError
from pydantic_settings import BaseSettings, EnvSettingsSource, NoDecode, SettingsConfigDict, SettingsError

from locum.bridge.access import Access
from locum.bridge.agents.config import AgentConfig, ProjectInstructions
from locum.bridge.agents.provider_choices import CHOICE
from locum.bridge.errors import LocumError, describe_faults
from locum.bridge.style.strict import Strict
from locum.bridge.system import files
from locum.bridge.system.jsondata import merge

CONFIG_VARIABLE = "LOCUM_CONFIG"
UNEXPANDED_VARIABLE = re.compile(r"\$\{[^}]+\}")


def config_path() -> Path:
    if named := os.environ.get(CONFIG_VARIABLE):
        return Path(os.path.expanduser(named)).absolute()
    return platformdirs.user_config_path("locum") / "config.toml"


def _beside_config(path: Path) -> Path:
    """A relative path in a setting starts at the config file, never in whatever project the server starts in."""
    return config_path().parent / os.path.expanduser(path)


def _as_list(value: Any) -> Any:
    """A variable holds a list as JSON, or joined as PATH is."""
    if not isinstance(value, str):
        return value
    return json.loads(value) if value.startswith("[") else value.split(os.pathsep)


def is_unexpanded(root: object) -> bool:
    """Whether a client has passed on a variable of its own, such as `${workspaceFolder}`, that it could not fill in."""
    return UNEXPANDED_VARIABLE.search(str(root)) is not None and not os.path.isdir(str(root))


def _without_unexpanded(roots: list[Path] | None) -> list[Path] | None:
    if not roots:
        return roots
    return [root for root in roots if not is_unexpanded(root)] or None


def _as_choices(value: Any) -> Any:
    choices = [value] if isinstance(value, str) else value
    if not isinstance(choices, list) or not all(CHOICE.fullmatch(str(choice)) for choice in choices):
        raise ValueError('it must be "ignore", or an approval as a refused ask prints it')
    return choices


SettingPath = Annotated[Path, AfterValidator(_beside_config)]
ProviderChoice = Annotated[list[str], BeforeValidator(_as_choices, json_schema_input_type=str | list[str])]
Seconds = Annotated[float, Field(gt=0, le=10**7)]
AgentName = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]{0,39}$")]


class SandboxSettings(Strict):
    """The `[sandbox]` table, which confines `run_command`."""

    enabled: bool = True
    """Whether commands run in the sandbox. Without it they can do all that you can."""
    network: bool = False
    """Whether commands may use the network."""
    read: list[SettingPath] = []
    """More paths that commands may read."""
    write: list[SettingPath] = []
    """More paths that commands may write to."""
    env: list[str] = []
    """More of your variables that commands get, by name. `*` is a wildcard."""


class Settings(BaseSettings):
    """Locum's config.toml."""

    model_config = SettingsConfigDict(
        env_prefix="LOCUM_",
        env_nested_delimiter="__",
        env_ignore_empty=True,
        extra="forbid",
    )

    default_agent: str | None = None
    """The agent to ask when a call names none. By default it is the first usable one."""
    roots: Annotated[
        list[SettingPath] | None, NoDecode, BeforeValidator(_as_list), AfterValidator(_without_unexpanded)
    ] = None
    """Where `cwd` and `files` may lie. By default that is the client's project."""
    allow: Access = "read"
    """The most access that a caller may ask for."""
    hidden: Annotated[list[str], NoDecode, BeforeValidator(_as_list)] = []
    """More gitignore patterns for files that no folder tool reaches; `!` lifts one."""
    project_instructions: ProjectInstructions = "mention"
    """Whether a first prompt names the folder's AGENTS.md or CLAUDE.md, attaches its text, or does neither."""
    project_provider: dict[SettingPath, ProviderChoice] = {}
    """By folder, what to do about a provider in the project's own config: `ignore`, or an approval of it."""
    sandbox: SandboxSettings = Field(default_factory=SandboxSettings)
    """What an agent's commands may reach."""
    wait: float = Field(default=45, ge=0, le=10**7)
    """Seconds that a call waits before it returns `running`."""
    turn_timeout: Seconds = 1800
    """Seconds that a whole turn may take."""
    idle_timeout: Seconds = 300
    """Seconds until an idle or spare session is closed."""
    start_timeout: Seconds = 60
    """Seconds for each phase of an agent's start."""
    page_bytes: int = Field(default=18_000, ge=4, le=10**9)
    """The most answer text in one result."""
    max_depth: int = Field(default=2, ge=1)
    """Levels of sub-agents."""
    max_asks: int = Field(default=16, ge=0)
    """Turns beneath one top-level turn."""
    max_steps: int = Field(default=300, ge=1)
    """Tool calls in one turn."""
    max_turns: int = Field(default=32, ge=1)
    """Turns running at once."""
    max_idle: int = Field(default=8, ge=0)
    """Idle conversations kept open, for each agent."""
    token: SecretStr | None = None
    """The HTTP bearer token. By default one is made, in the state directory."""
    hosts: Annotated[list[str], NoDecode, BeforeValidator(_as_list)] = []
    """More names by which HTTP clients may reach this server."""
    state_dir: SettingPath = Field(default_factory=lambda: platformdirs.user_state_path("locum"))
    """Where conversations and the agents' private directories are kept."""
    cache_dir: SettingPath = Field(default_factory=lambda: platformdirs.user_cache_path("locum"))
    """Where installed agents, audit verdicts, versions and model lists are kept."""
    agents: dict[AgentName, AgentConfig] = {}
    """Changes to the built-in agents, and agents of your own, by name."""


def sources(**flags: Any) -> dict[str, dict[str, Any]]:
    """What each source sets, weakest first."""
    path = config_path()
    in_file = files.read(path, ".toml")
    if in_file is None and os.environ.get(CONFIG_VARIABLE):
        raise LocumError("bad_input", f"{CONFIG_VARIABLE} names {path}, which does not exist.", "Correct or unset it.")
    try:
        in_environment = EnvSettingsSource(Settings)()
    except SettingsError as error:
        raise LocumError("bad_input", f"Bad LOCUM_* variable: {error}.", "Give it as JSON, or unset it.") from error
    in_flags = {name: value for name, value in flags.items() if value is not None}
    return {str(path): in_file or {}, "environment": in_environment, "flag": in_flags}


def load_settings(**flags: Any) -> Settings:
    merged: dict[str, Any] = {}
    for source in sources(**flags).values():
        merged = merge(merged, source)
    try:
        # A key that starts with `_` would be taken for an option of the constructor itself.
        return Settings(**{re.sub("^_", "-", key): value for key, value in merged.items()})
    except ValidationError as error:
        advice = f"Correct it in {config_path()}, the LOCUM_* variable or the flag; see `locum schema config`."
        raise LocumError("bad_input", f"Bad setting. {describe_faults(error)}.", advice) from error


def users_environment() -> dict[str, str]:
    """What agents and commands inherit: all but Locum's own variables, which may hold its secrets."""
    return {name: value for name, value in os.environ.items() if not name.upper().startswith("LOCUM_")}
