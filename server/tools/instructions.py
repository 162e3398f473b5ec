"""The server's `instructions`, which some clients put before their model: when to delegate, and to whom."""

from locum.bridge.agents.configured import ConfiguredAgent

MAX_BYTES = 599
WHEN_TO_DELEGATE = (
    "Use ask_agent for a review or a second opinion from another vendor's agent, or for work that can go on "
    "beside yours. The agent cannot see this chat, so put all that it needs in the prompt."
)
SEE_MORE = "list_models says what each agent is for."
MIN_USEFUL_DESCRIPTION_BYTES = 20


def instructions(agents: list[ConfiguredAgent]) -> str:
    """Descriptions are cut to equal length until they fit. list_models has them whole."""
    described = {agent.name: " ".join(agent.config.description.split()) for agent in agents if agent.config.description}
    longest = max((len(text.encode()) for text in described.values()), default=0)
    for size in range(max(longest, MIN_USEFUL_DESCRIPTION_BYTES), MIN_USEFUL_DESCRIPTION_BYTES - 1, -1):
        text = "\n".join([WHEN_TO_DELEGATE, *(f"{name}: {_cut(each, size)}" for name, each in described.items())])
        if len(text.encode()) <= MAX_BYTES:
            return text
    return f"{WHEN_TO_DELEGATE}\n{SEE_MORE}"


def _cut(text: str, size: int) -> str:
    if len(text.encode()) <= size:
        return text
    return text.encode()[: size - 3].decode(errors="ignore") + "..."
