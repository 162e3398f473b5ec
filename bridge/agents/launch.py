"""From a style and the user's set-up to one launch: command line, environment and private files."""

import json
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

from locum.bridge.access import Access
from locum.bridge.agents.private_files import EMPTY_REPOSITORY, link_all, write_all
from locum.bridge.agents.project_provider import ProjectProvider
from locum.bridge.errors import LocumError
from locum.bridge.style.builtin_tools import within
from locum.bridge.style.check import leaves_directory
from locum.bridge.style.schema import Acp, LaunchLayer, Style, ToolGroup
from locum.bridge.style.template import Expander
from locum.bridge.system import files, programs, wrappers
from locum.bridge.system.cache import digest, stamp
from locum.bridge.system.jsondata import merge

SUB_AGENT_VARIABLE = "LOCUM_SUB_AGENT"
# For an agent that listens on a port of its own, and needs a password there.
RUN_SECRET = secrets.token_hex(16)
# These variables would lead an agent from its private directory back to the user's project.
PROJECT_VARIABLES = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "INIT_CWD", "OLDPWD"]


@dataclass(frozen=True)
class Agent:
    """An agent whose program, version and style are known."""

    name: str
    style: Style
    command: list[str]
    version: str | None
    inherited: Mapping[str, str]
    """The user's environment."""
    added: Mapping[str, str]
    """The variables in the agent's config."""
    isolated: bool
    selection: list[ToolGroup] | None
    """The built-in tools that the user grants; None if the config makes no selection."""
    note: str = ""
    """What the caller should be told of this choice of program, if anything."""

    @property
    def env(self) -> dict[str, str]:
        return {**self.inherited, **self.added}

    def expander(self) -> Expander:
        """For the parts of its style that do not depend on a launch."""
        return Expander(self.env, acp=self.style.acp)


@dataclass(frozen=True)
class ModelDefaults:
    """What the agent would use alone, as far as the user's files tell."""

    model: str | None = None
    effort: str | None = None
    """The effort that the user has set for that model."""
    recent: list[str] = field(default_factory=list)
    """The models to try in order, if there is no default one."""


@dataclass(frozen=True)
class Launch:
    """All that is needed to start an agent for one folder and level of access."""

    agent: Agent
    layer: LaunchLayer
    """Every layer that applies, merged and expanded."""
    argv: list[str]
    env: dict[str, str] = field(repr=False)
    directory: Path
    """The private directory."""
    kept: list[ToolGroup] | None
    """The built-in tools on offer; None if the agent is left as it is."""
    folder: Path | None
    """The shared folder, where the agent's own tools can reach it."""
    in_folder: bool
    """Whether sessions run in the shared folder, and not in the private directory."""
    defaults: ModelDefaults
    project: ProjectProvider | None
    """The project's own provider, if the user has approved it."""
    config_key: str
    """Changes with the agent's program, and with the user's login and config files."""

    @cached_property
    def key(self) -> str:
        """Equal for launches that are alike."""
        return digest(self.config_key, self.directory, self.argv, self.env)

    @property
    def private_cwd(self) -> Path:
        return self.directory / "cwd"

    @property
    def server_name(self) -> str:
        return self.layer.server_name or "locum"

    @property
    def shared(self) -> bool:
        """Whether one process may serve several conversations."""
        acp = self.agent.style.acp
        if self.in_folder and acp.dir_per_session:
            return False
        return self.agent.isolated and acp.share

    def write_files(self) -> None:
        files.make_private(self.private_cwd)
        if self.agent.isolated:
            write_all(self.private_cwd, EMPTY_REPOSITORY)
        write_all(self.directory, self.layer.files)
        self.restore_links()
        home = files.home_of(self.env)
        if home.is_relative_to(self.directory):
            wrappers.link_into_home(home, self.agent.command, home=files.home_of(self.agent.env), with_data=True)

    def restore_links(self) -> None:
        """An agent may replace a link to the user's login with a copy. A copy goes stale, so it is never kept."""
        link_all(self.directory, self.layer.links)


def plan(
    agent: Agent, folder: Path | None, access: Access, state_dir: Path, project: ProjectProvider | None = None
) -> Launch:
    """Work out a launch. This reads the user's config and writes nothing.

    `project` is the provider that the project names, with the user's choice about it.
    """
    style = agent.style
    kept = _kept_tools(agent, access)
    if agent.isolated and not kept:
        folder = None  # The agent has no tool of its own that could reach the folder.
    watched = Expander(agent.env).expand(style.login.files + style.login.watch)
    approval = [project.approval] if project and project.is_approved else []
    directory_key = digest(style.name, agent.isolated, _spellings(kept), folder, watched, *approval)
    directory = private_dirs(state_dir) / f"{agent.name}-{directory_key}"
    launch = plan_in(directory, agent, folder=folder, kept=kept, project=project)
    if project and not agent.isolated:
        project.check_without_isolation(agent.name, in_folder=launch.in_folder)
    return launch


def private_dirs(state_dir: Path) -> Path:
    """The folder that holds every private directory."""
    return state_dir / "agents"


def plan_in(
    directory: Path,
    agent: Agent,
    *,
    folder: Path | None,
    kept: list[ToolGroup] | None,
    project: ProjectProvider | None = None,
) -> Launch:
    """The launch that has `directory` as its private directory."""
    style = agent.style
    kept_names = _spellings(kept)
    dropped_names = [name for name in _spellings(style.tools.groups) if name not in kept_names]
    placeholders: dict[str, str | list[str]] = {
        "dir": str(directory),
        "folder": [str(folder)] if folder else [],
        "kept": kept_names,
        "dropped": dropped_names,
        "secret": RUN_SECRET,
    }
    approved = project if project and project.is_approved else None
    project_config = approved.documents("config") if approved else []
    project_env = approved.variables() if approved else {}
    expander = Expander(agent.env, placeholders, acp=style.acp, project=project_config)
    no_proxy = _no_proxy(style.acp, expander, project_env)
    expander.values = {**expander.values, "no_proxy": no_proxy["NO_PROXY"]}
    layer = LaunchLayer.model_validate(expander.expand(_merged_layers(agent, kept)))
    _check_file_names(style, layer, directory)

    defaults = _model_defaults(style.acp, expander)
    watched = expander.expand(style.login.files + style.login.watch)
    stamps = [stamp(path) for path in (*agent.command, *watched, *expander.referenced)]
    # In the folder, an agent could read more of the project's provider than the user has chosen to give it.
    may_run_in_folder = _may_run_in_folder(agent, layer) and not (project and agent.isolated)
    return Launch(
        agent=agent,
        layer=layer,
        argv=[*agent.command, *layer.args, *_newer_args(agent, layer)],
        env=project_env | _environment(agent, layer, expander) | no_proxy,
        directory=directory,
        kept=kept,
        folder=folder,
        in_folder=folder is not None and may_run_in_folder,
        defaults=defaults,
        project=approved,
        config_key=digest(agent.command, agent.version, layer.meta, layer.files, defaults, stamps),
    )


def _model_defaults(acp: Acp, expander: Expander) -> ModelDefaults:
    if default := expander.look_up(*acp.default_model or ()):
        model, _, effort = default.partition("#")
        return ModelDefaults(model, effort or None)
    return ModelDefaults(recent=list(expander.look_up_all(acp.recent_models)) if acp.recent_models else [])


def _spellings(groups: list[ToolGroup] | None) -> list[str]:
    return [name for group in groups or () for name in group.spellings]


def _newer_args(agent: Agent, layer: LaunchLayer) -> list[str]:
    known = [args for since, args in layer.args_since.items() if programs.is_at_least(agent.version or "", since)]
    return [arg for args in known for arg in args]


def _kept_tools(agent: Agent, access: Access) -> list[ToolGroup] | None:
    if agent.selection is None and not agent.isolated:
        return None
    return within(agent.selection or [], access)


def _may_run_in_folder(agent: Agent, layer: LaunchLayer) -> bool:
    acp = agent.style.acp
    if agent.isolated:
        return acp.isolate.in_folder if acp.isolate else acp.in_folder
    needs_private_cwd = any(name.startswith("cwd/") for name in layer.files)
    return acp.in_folder and not needs_private_cwd


def _merged_layers(agent: Agent, kept: list[ToolGroup] | None) -> dict[str, Any]:
    """The fields of every launch layer that applies, merged in order and not yet expanded."""
    style = agent.style
    layers: list[LaunchLayer | None] = [style.acp]
    if agent.isolated:
        layers.append(style.acp.isolate)
    if kept is not None:
        layers.append(style.tools.select)
        layers += [group.on if group in kept else group.off for group in style.tools.groups]
    merged: dict[str, Any] = {}
    for layer in filter(None, layers):
        fields = {name: getattr(layer, name) for name in LaunchLayer.model_fields if name in layer.model_fields_set}
        merged = merge(merged, fields, join_lists=True)
    return merged


def _check_file_names(style: Style, layer: LaunchLayer, directory: Path) -> None:
    """A name that holds a variable can be checked only now that it is expanded."""
    for name in (*layer.files, *layer.links):
        if leaves_directory(name.removeprefix(f"{directory}/")):
            raise LocumError(
                "bad_input",
                cause=f"The style {style.name} would write {name!r}, which is not inside its private directory.",
                advice="Correct that name under `files` or `links` in the style.",
            )


def without(env: Mapping[str, str], patterns: list[str]) -> dict[str, str]:
    """The environment, less the variables that `patterns` name."""
    wildcards = [pattern for pattern in patterns if "*" in pattern]
    return {
        name: value
        for name, value in env.items()
        if name not in patterns and not any(fnmatchcase(name, wildcard) for wildcard in wildcards)
    }


def _environment(agent: Agent, layer: LaunchLayer, expander: Expander) -> dict[str, str]:
    env = without(agent.inherited, layer.unset)
    if agent.isolated:
        env = without(env, PROJECT_VARIABLES)
    env.update(agent.added)
    for name, value in layer.env.items():
        env[name] = value if isinstance(value, str) else json.dumps(value)
    for name, lookup in layer.env_from.items():
        if found := expander.look_up(lookup):
            env[name] = found
    return env | {SUB_AGENT_VARIABLE: "1"}


def _no_proxy(acp: Acp, expander: Expander, project_env: Mapping[str, str]) -> dict[str, str]:
    """The hosts that need no proxy, under both spellings: programs differ in which one they prefer."""
    env = {**project_env, **expander.env}
    configured = expander.look_up(*acp.no_proxy)
    upper = configured or env.get("NO_PROXY") or env.get("no_proxy")
    lower = configured or env.get("no_proxy") or upper
    return {"NO_PROXY": _with_loopback(upper), "no_proxy": _with_loopback(lower)}


def _with_loopback(no_proxy: str | None) -> str:
    """The way back to this server must never lead through a proxy, which would see the token."""
    if not no_proxy:
        return "127.0.0.1"
    if no_proxy == "*":
        return no_proxy
    return f"{no_proxy},127.0.0.1"
