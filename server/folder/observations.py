"""Watching what one turn reads and runs, for its receipt."""

from locum.server.store.receipt import CommandRun, Receipt


class Observations:
    """The folder tools report here."""

    def __init__(self, *, has_own_tools: bool = False) -> None:
        """With `has_own_tools`, the agent can also reach the folder unobserved."""
        self._commands: list[CommandRun] = []
        self._edited_after_command = False

    def ran_command(self, command: str, exit_status: int | None) -> None:
        self._commands.append(CommandRun(command, exit_status))
        self._edited_after_command = False

    def edited(self) -> None:
        self._edited_after_command = bool(self._commands)

    def receipt(self) -> Receipt | None:
        """None if the turn has not used the folder."""
        if not self._commands:
            return None
        return Receipt(commands=list(self._commands), edited_after_command=self._edited_after_command)
