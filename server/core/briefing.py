"""What an agent is told before a prompt: its standing instructions, its rights, and the state of its folder."""

from locum.bridge.acp.session import Session
from locum.bridge.agents.config import AgentConfig
from locum.bridge.agents.launch import Launch
from locum.server.core.resources import Resources
from locum.server.core.turn import Turn
from locum.server.folder.overview import overview

WHAT_ACCESS_ALLOWS = {"read": "read", "edit": "read and edit", "shell": "read, edit and run commands in"}
RIGHTS_HAVE_CHANGED = "Your access has changed, and so have your tools."


async def briefing(turn: Turn, session: Session, config: AgentConfig, resources: Resources) -> list[str]:
    """The paragraphs that the agent has yet to be told."""
    previous = turn.previous.outcome if turn.previous else None
    launch = session.launch
    # An agent may drop a prompt that it did not answer, so the briefing is repeated until one is answered.
    if not (session.has_history and previous and previous.status == "done"):
        paragraphs = [config.instructions, launch.agent.style.acp.hint]
        paragraphs += _rights(turn, launch, resources)
        paragraphs += await _overview(turn, config, resources)
    elif (previous.access, previous.is_draft) == (turn.outcome.access, turn.outcome.is_draft):
        paragraphs = []
    else:
        paragraphs = [RIGHTS_HAVE_CHANGED, *_rights(turn, launch, resources)]
        if previous.access == "none":
            paragraphs += await _overview(turn, config, resources)
    return [paragraph for paragraph in paragraphs if paragraph]


def _rights(turn: Turn, launch: Launch, resources: Resources) -> list[str]:
    """What the agent may do, and where."""
    if not turn.workspace:
        return []
    conversation = turn.conversation
    place = "a private draft of the folder" if conversation.draft else "the folder"
    allowed = f"{WHAT_ACCESS_ALLOWS[conversation.access]} {place} {conversation.folder}"
    paragraphs = [f"You can {allowed} with the {launch.server_name} tools, which take paths relative to it."]
    if conversation.draft and not conversation.owns_draft:
        paragraphs.append("The draft is another agent's work. show_changes shows what it has changed.")
    if launch.folder and not launch.in_folder:
        paragraphs.append("Your other tools start outside that folder: give them its absolute paths.")
    if conversation.access == "shell":
        paragraphs.append(resources.shell.describe(turn.workspace.folder))
    return paragraphs


async def _overview(turn: Turn, config: AgentConfig, resources: Resources) -> list[str]:
    if not turn.workspace:
        return []
    instructions = config.project_instructions or resources.settings.project_instructions
    return await overview(turn.workspace.folder, resources.env, instructions)
