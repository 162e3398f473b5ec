"""What the user's files tell of an agent's login, without starting the agent."""

import os
from collections.abc import Mapping

from locum.bridge.agents.launch import Agent, Launch
from locum.bridge.redaction import Secrets
from locum.bridge.style.schema import Style
from locum.bridge.style.sources import entries
from locum.bridge.style.template import Expander


def named_variables(style: Style, env: Mapping[str, str]) -> list[str]:
    """The variables from which the user's config for the agent takes its keys and addresses."""
    documents = Expander(env, acp=style.acp).documents(["{config}"]) if style.login.variables else []
    lines = [f"{key}={value}" for document in documents for key, value in entries(document.content)]
    found = [match for line in lines for pattern in style.login.variables for match in pattern.finditer(line)]
    return list(dict.fromkeys(match[1] for match in found if match[1] and match[1].isidentifier()))


def missing_variables(launch: Launch) -> list[str]:
    """The variables that the config names, and that the agent does not get."""
    agent = launch.agent
    documents = agent.expander().documents(["{config}"])
    in_config = {key.rpartition(".")[2] for document in documents for key, _ in entries(document.content)}
    names = named_variables(agent.style, agent.env)
    return [name for name in names if not launch.env.get(name) and name not in in_config]


def account_in_files(agent: Agent) -> str:
    """Whose account the agent uses, or "" if its files do not say."""
    return " ".join(Secrets().scrub(agent.expander().look_up(*agent.style.login.account) or "").split())


def managed_by(launch: Launch) -> list[str]:
    """The files that show that an organisation manages the agent."""
    agent = launch.agent
    expander = Expander(agent.env, {"dir": str(launch.directory)}, acp=agent.style.acp)
    found: list[str] = []
    for sign in agent.style.login.managed:
        if isinstance(sign, str):
            found += filter(os.path.exists, [expander.text(sign)])
        elif expander.look_up(sign):
            found += filter(os.path.exists, expander.expand(sign.files))
    return found
