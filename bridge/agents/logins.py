"""What the user's files tell of an agent's login, without starting the agent."""

import os

from locum.bridge.agents.launch import Agent, Launch
from locum.bridge.redaction import Secrets
from locum.bridge.style.sources import entries
from locum.bridge.style.template import Expander
from locum.bridge.style.variables import named_variables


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
