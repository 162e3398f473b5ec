"""The variables that the user's agents name in their own config, which a client must pass on."""

import logging
from collections.abc import Mapping

from locum.bridge.agents.configured import configured_agents
from locum.bridge.errors import LocumError
from locum.bridge.style.variables import named_variables
from locum.server.settings import config_path, load_settings

log = logging.getLogger(__name__)


def named_by_agents(env: Mapping[str, str]) -> list[str]:
    """A config that cannot be read is left for `locum doctor` to report."""
    config_dir = config_path().parent
    try:
        agents = configured_agents(load_settings().agents, None, config_dir)
    except LocumError:
        agents = configured_agents({}, None, config_dir)
    names: list[str] = []
    for agent in agents:
        for style in agent.styles:
            try:
                names += named_variables(style, {**env, **agent.config.env})
            except LocumError as error:
                log.debug("Cannot learn the variables of %s: %s", agent.name, error)
    return sorted(set(names))
