"""What a running agent shows of its login: whose it is, that it is being renewed, or that it wants a new one."""

import os
import re
import time
from collections.abc import Callable
from dataclasses import dataclass

import anyio
from anyio.abc import ByteReceiveStream

from locum.bridge.acp.jsonrpc import Message
from locum.bridge.system.jsondata import objects

MAX_REFRESH_SECONDS = 30
REFRESH_POLL_SECONDS = 0.05
MAX_ACCOUNT_CHARACTERS = 200
KEPT_OUTPUT_BYTES = 1000


@dataclass(frozen=True)
class LoginStatus:
    """An agent's answer to `auth/status`."""

    is_missing: bool = False
    account: str = ""
    """Who pays, in the agent's words."""

    @classmethod
    def parse(cls, result: Message) -> "LoginStatus":
        active = next((each for each in objects(result.get("accounts")) if each.get("active")), {})
        parts = [active.get(name) for name in ("label", "description", "email", "organization")]
        account = ", ".join(" ".join(part.split()) for part in parts if part and isinstance(part, str))
        return cls(is_missing=result.get("state") == "unauthenticated", account=account[:MAX_ACCOUNT_CHARACTERS])


class RefreshLock:
    """The path that an agent holds while it trades its refresh token, which works only once, for a new one."""

    def __init__(self, path: str) -> None:
        self._path = path

    @property
    def is_held(self) -> bool:
        """An old lock was left by a process that has died."""
        try:
            return abs(time.time() - os.stat(self._path).st_mtime) < MAX_REFRESH_SECONDS
        except OSError:
            return False

    async def released(self) -> None:
        """This cannot be cancelled, as it guards the end of a process."""
        with anyio.move_on_after(MAX_REFRESH_SECONDS, shield=True):
            while self.is_held:
                await anyio.sleep(REFRESH_POLL_SECONDS)


class PromptWatcher(ByteReceiveStream):
    """Passes on an agent's output, and reports a prompt to log in that comes before the agent speaks ACP."""

    def __init__(self, stream: ByteReceiveStream, prompt: re.Pattern[str], on_prompt: Callable[[], None]) -> None:
        self._stream = stream
        self._prompt = prompt
        self._on_prompt = on_prompt
        self._recent = b""
        self._speaks_acp = False

    async def receive(self, max_bytes: int = 65536) -> bytes:
        chunk = await self._stream.receive(max_bytes)
        if not self._speaks_acp:
            self._recent = self._recent[-KEPT_OUTPUT_BYTES:] + chunk
            if self._prompt.search(self._recent.decode(errors="replace")):
                self._on_prompt()
            # From then on, the same words could be part of an answer.
            self._speaks_acp = b'"agentCapabilities"' in self._recent
        return chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
