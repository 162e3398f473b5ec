"""From a style and the user's set-up to one launch: command line, environment and private files."""

import json
import os
import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

from locum.bridge.access import Access
from locum.bridge.style.builtin_tools import within
from locum.bridge.style.schema import LaunchLayer, Style, ToolGroup
from locum.bridge.style.template import Expander
from locum.bridge.system import files
from locum.bridge.system.cache import digest, stamp
from locum.bridge.system.jsondata import merge

SUB_AGENT_VARIABLE = "LOCUM_SUB_AGENT"
# For an agent that listens on a port of its own, and needs a password there.
RUN_SECRET = secrets.token_hex(16)
SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL", re.IGNORECASE)
# These would lead an agent from its private directory back to the user's project.
PROJECT_VARIABLES = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "INIT_CWD", "OLDPWD"]
# An empty repository ends every walk up the tree in search of the user's files.
EMPTY_REPOSITORY = {".git/HEAD": "ref: refs/heads/main\n", ".git/objects/.keep": "", ".git/refs/.keep": ""}


@dataclass(frozen=True)
class Agent:
    """An agent as this user has it."""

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

    @property
    def env(self) -> dict[str, str]:
        return {**self.inherited, **self.added}


@dataclass(frozen=True)
class Launch:
    agent: Agent
    layer: LaunchLayer
    """Every layer that applies, merged and expanded."""
    argv: list[str]
    env: dict[str, str]
    directory: Path
    kept: list[ToolGroup] | None
    """The built-in tools on offer; None if the agent is left as it is."""
    folder: Path | None
    """The shared folder, where the agent's own tools can reach it."""
    in_folder: bool
    default_model: str | None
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
        acp = self.agent.style.acp
        return self.agent.isolated and acp.share and not (self.in_folder and acp.dir_per_session)

    def write_files(self) -> None:
        files.make_private(self.private_cwd)
        write_all(self.private_cwd, EMPTY_REPOSITORY if self.agent.isolated else {})
        write_all(self.directory, self.layer.files)
        self.restore_links()

    def restore_links(self) -> None:
        """A login that has replaced its link is a copy, and a copy goes stale: it is never kept."""
        for name, target in self.layer.links.items():
            link = self.directory / name
            if not (link.is_symlink() and os.readlink(link) == target):
                files.remove(link)
                if os.path.exists(target):
                    files.make_private(link.parent)
                    files.link(link, target)


def write_all(directory: Path, contents: Mapping[str, Any]) -> None:
    for name, content in contents.items():
        path = directory / name
        text = files.render(content, path.suffix)
        if not path.is_file() or path.read_bytes() != text.encode():
            files.write_private(path, text)


def plan(agent: Agent, folder: Path | None, access: Access, state_dir: Path) -> Launch:
    """Work out a launch. This reads the user's config and writes nothing."""
    style, acp = agent.style, agent.style.acp
    kept = None if agent.selection is None and not agent.isolated else within(agent.selection or [], access)
    if agent.isolated and not kept:
        folder = None
    names = [name for group in kept or () for name in group.spellings]
    dropped = [name for group in style.tools.groups for name in group.spellings if name not in names]

    watched = Expander(agent.env).expand(style.login.files + style.login.watch)
    directory = state_dir / "agents" / f"{agent.name}-{digest(style.name, agent.isolated, names, folder, watched)}"
    values: dict[str, str | list[str]] = {"dir": str(directory), "kept": names, "dropped": dropped}
    values["secret"] = RUN_SECRET
    expander = Expander(agent.env, values | {"folder": [str(folder)] if folder else []})
    recipe = LaunchLayer.model_validate(expander.expand(_layered(agent, kept)))

    env = _environment(agent, recipe, expander)
    argv = [*agent.command, *recipe.args]
    default_model = expander.look_up(acp.default_model) if acp.default_model else None
    stamps = [stamp(path) for path in (*agent.command, *watched, *expander.referenced)]
    key = digest(agent.command, recipe.meta, recipe.files, default_model, stamps)
    allowed_in_folder = acp.isolate.in_folder if agent.isolated and acp.isolate else acp.in_folder
    needs_our_cwd = not agent.isolated and any(name.startswith("cwd/") for name in recipe.files)
    in_folder = folder is not None and allowed_in_folder and not needs_our_cwd
    return Launch(agent, recipe, argv, env, directory, kept, folder, in_folder, default_model, key)


def _layered(agent: Agent, kept: list[ToolGroup] | None) -> dict[str, Any]:
    acp, tools = agent.style.acp, agent.style.tools
    layers: list[LaunchLayer | None] = [acp, acp.isolate if agent.isolated else None]
    if kept is not None:
        layers += [tools.select, *(group.on if group in kept else group.off for group in tools.groups)]
    merged: dict[str, Any] = {}
    for layer in filter(None, layers):
        merged = merge(merged, {key: getattr(layer, key) for key in layer.model_fields_set}, join_lists=True)
    return {key: value for key, value in merged.items() if key in LaunchLayer.model_fields}


def without(env: Mapping[str, str], patterns: list[str]) -> dict[str, str]:
    wildcards = [pattern for pattern in patterns if "*" in pattern]
    return {
        name: value
        for name, value in env.items()
        if name not in patterns and not any(fnmatchcase(name, wildcard) for wildcard in wildcards)
    }


def _environment(agent: Agent, recipe: LaunchLayer, expander: Expander) -> dict[str, str]:
    env = without(agent.inherited, recipe.unset + (PROJECT_VARIABLES if agent.isolated else [])) | dict(agent.added)
    env |= {name: value if isinstance(value, str) else json.dumps(value) for name, value in recipe.env.items()}
    env |= {name: found for name, lookup in recipe.env_from.items() if (found := expander.look_up(lookup))}
    # The way back to this server must never lead through a proxy, which would see the token.
    direct = env.get("NO_PROXY") or env.get("no_proxy")
    direct = direct if direct == "*" else ",".join(filter(None, [direct, "127.0.0.1"]))
    return env | {"NO_PROXY": direct, "no_proxy": direct, SUB_AGENT_VARIABLE: "1"}
