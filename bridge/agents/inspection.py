"""From a program to the `Agent` that it makes: its command, the environment that it needs, its version and style."""

import logging
from collections.abc import Mapping
from pathlib import Path

from locum.bridge.agents.configured import ConfiguredAgent, granted_tools
from locum.bridge.agents.launch import Agent, without
from locum.bridge.errors import LocumError
from locum.bridge.progress import Progress
from locum.bridge.system import programs, wrappers
from locum.bridge.system.cache import Cache

log = logging.getLogger(__name__)

RECOMMENDED_NODE = 22


class ProgramInspector:
    """Inspects agents' programs in one user's environment."""

    def __init__(self, env: Mapping[str, str], cache: Cache) -> None:
        self._env = env
        self._cache = cache

    async def inspect(
        self, configured: ConfiguredAgent, program: Path, progress: Progress, *, needs_version: bool = False
    ) -> Agent:
        """The agent that `program` makes."""
        config = configured.config
        command = _command(configured, program)
        inherited, added = await self._environment(configured, program)
        version = ""
        # The version takes time to learn, and matters only for an audit or a choice among styles.
        if needs_version or config.isolate or len(configured.styles) > 1:
            progress.report("checking its version")
            version = await self._version(configured, command, inherited=inherited, added=added)
        style = configured.style_for(version)
        log.debug("%s is %s, version %r, with the style %s", configured.name, program, version, style.name)
        return Agent(
            name=configured.name,
            style=style,
            command=command,
            version=version or None,
            inherited=inherited,
            added=added,
            isolated=config.isolate,
            selection=granted_tools(style, config),
        )

    async def current_version(self, configured: ConfiguredAgent, agent: Agent) -> str:
        """The version that an agent's program prints now, whatever the cache says."""
        return await self._version(configured, agent.command, inherited=agent.inherited, added=agent.added, afresh=True)

    async def _environment(self, configured: ConfiguredAgent, program: Path) -> tuple[dict[str, str], dict[str, str]]:
        """The inherited variables and those of the config, with what it takes for the program to start."""
        config = configured.config
        inherited = without(self._env, config.unset)
        added = dict(config.env)
        node = None
        if wrappers.is_wrapper(program):
            inherited |= wrappers.manager_variables(inherited)
            node = await programs.shimmed_node(inherited | added, self._cache)
        elif wrappers.is_node_script(program):
            node = await self._node_for(configured, program, inherited | added)
            if config.isolate:
                # From an agent's second start on, Node's compile cache takes a fifth off its time to load.
                inherited.setdefault("NODE_COMPILE_CACHE", str(self._cache.directory / "node-compiled"))
        for first in filter(None, [_started_by(configured, program, inherited | added), node]):
            if "PATH" in added:
                added = programs.prepend_path(first.parent, added)
            else:
                inherited = programs.prepend_path(first.parent, inherited)
        return inherited, added

    async def _node_for(self, configured: ConfiguredAgent, program: Path, env: dict[str, str]) -> Path:
        style = configured.newest_style
        wanted = style.install.node if style.install else 0
        node = await programs.find_node(wanted, env=env, cache=self._cache, beside=program.parent)
        if not node:
            raise LocumError(
                "not_installed",
                cause=f"{configured.name} needs Node, and none was found.",
                advice=f"Install Node {wanted or RECOMMENDED_NODE} or later, or add its folder to PATH in `env`.",
            )
        return node

    async def _version(
        self,
        configured: ConfiguredAgent,
        command: list[str],
        *,
        inherited: Mapping[str, str],
        added: Mapping[str, str],
        afresh: bool = False,
    ) -> str:
        style = configured.newest_style
        env = without(inherited, style.acp.unset) | dict(added)
        parts = [
            await programs.version_of([*command, *arguments], env, self._cache, afresh=afresh)
            for arguments in style.version_args
        ]
        if style.install and not style.version_args:
            parts.append(programs.package_version(Path(command[0])))
        if started := style.starts and programs.find_program(style.starts, env):
            parts.append(await programs.version_of([str(started), "--version"], env, self._cache, afresh=afresh))
        return " ".join(parts).strip()


def _started_by(configured: ConfiguredAgent, program: Path, env: Mapping[str, str]) -> Path | None:
    """The program that an adapter starts in its turn, if its style names one."""
    style = configured.newest_style
    if not style.starts:
        return None
    started = programs.find_program(style.starts, programs.prepend_path(program.parent, env), style.places)
    if not started:
        cause = f"{configured.name} is not installed: {program} needs the program {style.starts}, and none was found."
        raise LocumError("not_installed", cause, configured.not_installed_error().advice)
    return started


def _command(configured: ConfiguredAgent, program: Path) -> list[str]:
    """The program with the config's arguments. Those may end in the style's own, which the launch adds again."""
    arguments = configured.config.command[1:] if configured.config.command else []
    style_arguments = configured.newest_style.acp.args
    if style_arguments and arguments[-len(style_arguments) :] == style_arguments:
        arguments = arguments[: -len(style_arguments)]
    return [str(program), *arguments]
