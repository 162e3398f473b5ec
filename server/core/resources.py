"""What a server lends to each of its turns."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import anyio

from locum.server.core.sessions import SessionPool
from locum.server.relay.relay import Relay
from locum.server.sandbox.shell import Shell
from locum.server.settings import Settings
from locum.server.store.database import Store


@dataclass(frozen=True)
class Resources:
    """What all the turns of one server share."""

    settings: Settings
    env: Mapping[str, str]
    store: Store
    sessions: SessionPool
    shell: Shell
    relay: Relay
    preparing: anyio.Lock = field(default_factory=anyio.Lock)
    """Held by the turn that is preparing for its first command."""
