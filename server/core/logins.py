"""What is known of each agent's login, from the last time that any server tried it."""

from dataclasses import asdict, dataclass
from typing import Literal

from locum.bridge.acp.login import LoginStatus
from locum.bridge.agents.configured import ConfiguredAgent
from locum.bridge.agents.project_provider import ProjectProvider
from locum.bridge.agents.registry import AgentRegistry
from locum.bridge.redaction import SECRET_NAME
from locum.bridge.style.template import Expander
from locum.bridge.system.cache import digest, stamp

LoginState = Literal["unknown", "missing", "refused", "works"]


@dataclass(frozen=True)
class KnownLogin:
    """A login is `missing` if the agent says so, and `refused` or `works` by what became of a prompt."""

    state: LoginState = "unknown"
    account: str = ""
    """Who pays, if that is known."""

    @property
    def has_failed(self) -> bool:
        return self.state in ("missing", "refused")

    def __str__(self) -> str:
        if self.has_failed:
            return "not logged in"
        if self.state == "works":
            return self.account or "worked when last used"
        return f"{self.account} (unconfirmed)" if self.account else "not checked"


class LoginRecord:
    """One agent's entry in the cache. It lapses when the login files or the keys in the environment change."""

    def __init__(self, registry: AgentRegistry, agent: ConfiguredAgent, project: ProjectProvider | None) -> None:
        env = agent.environment(registry.env)
        paths = [path for style in agent.styles for path in (*style.login.files, *style.login.watch)]
        self._paths = Expander(env).expand(list(dict.fromkeys(paths)))
        keys = sorted((name, value) for name, value in env.items() if SECRET_NAME.search(name))
        approval = project.approval if project and project.is_approved else None
        self._key = digest("login", agent.name, env.get("HOME"), self._paths, approval)
        self._set_up = (keys, agent.config.env, agent.config.command, agent.config.isolate)
        self._cache = registry.cache

    def get(self) -> KnownLogin:
        stored = self._cache.get(self._key)
        return KnownLogin(**stored["login"]) if stored and stored["set_up"] == self._fingerprint() else KnownLogin()

    def note(self, state: LoginState) -> None:
        known = self.get()
        if known.state != state:
            self._put(KnownLogin(state, known.account))

    def note_status(self, status: LoginStatus) -> None:
        """An agent that has opened a session knows whether it has a login, but not whether that still works."""
        state = self.get().state
        if status.is_missing:
            state = "missing"
        elif state == "missing":
            state = "unknown"
        self._put(KnownLogin(state, status.account))

    def _put(self, login: KnownLogin) -> None:
        self._cache.put(self._key, {"set_up": self._fingerprint(), "login": asdict(login)})

    def _fingerprint(self) -> str:
        return digest(self._set_up, [stamp(path) for path in self._paths])
