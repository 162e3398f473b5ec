"""What Locum needs of the system's sandbox program."""

from contextlib import AbstractAsyncContextManager
from typing import Protocol

from anyio.abc import Process

from locum.server.sandbox.mounts import SandboxPlan


class SandboxProgram(Protocol):
    """bubblewrap on Linux, or sandbox-exec on macOS."""

    name: str
    can_relocate: bool
    """Whether it can show a file at another path than its own."""
    has_own_loopback: bool
    """Whether a command can reach its own servers without reaching the machine's."""

    def find(self, search_path: str) -> str | None:
        """Its executable, if it is installed."""

    def start(self, executable: str, plan: SandboxPlan, command: str) -> AbstractAsyncContextManager[Process]:
        """Start a bash command. When the block is left, it and all that it started are gone."""

    def remedy(self, executable: str | None, fault: str) -> str:
        """What the user of this machine can do when the program is missing, or fails its self-test."""
