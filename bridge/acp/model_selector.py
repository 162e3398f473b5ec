"""Choosing a session's model and effort, and checking that the agent really took them."""

from fnmatch import fnmatchcase

from locum.bridge.acp.agent_errors import innermost
from locum.bridge.acp.connection import Connection
from locum.bridge.acp.jsonrpc import Message, RpcError
from locum.bridge.acp.models import Choice, current_value, efforts_in, models_in
from locum.bridge.errors import ErrorKind, LocumError
from locum.bridge.style.template import Expander


class ModelSelector:
    def __init__(self, connection: Connection, session_id: str, state: Message) -> None:
        self.state = state
        self._connection = connection
        self._session_id = session_id
        self._launch = connection.launch
        self._agent = connection.launch.agent
        # Without isolation, a project may rightly override the user's default.
        self._users_default = self._launch.default_model if self._agent.isolated else None
        self._chosen: str | None = None
        self.unsure = False
        """A choice went wrong midway, so nobody knows which model the session has."""
        actual = self._launch.default_model if self._agent.style.acp.misreports_model else None
        self.model = actual or models_in(state).current
        self.confirmed = self.model is not None and self._agent.style.acp.default_model is None

    @property
    def models(self) -> Choice:
        return models_in(self.state)

    @property
    def efforts(self) -> Choice:
        return efforts_in(self.state)

    def notice_switch(self) -> str | None:
        """The model that the agent has gone over to by itself, if it has. The next turn chooses afresh."""
        current = self.models.current
        if not (self.confirmed and current) or current == self.model:
            return None
        self._chosen, self.model = None, current
        return current

    def default_model(self) -> str | None:
        """The model that a prompt would get if nobody named one."""
        fallback, agent = self._agent.style.acp.fallback, self._agent
        hosted = fallback and fnmatchcase(self.model or "", fallback.models) and not self._launch.default_model
        if fallback and hosted and not Expander(agent.env).look_up(fallback.unless):
            cause = f"{agent.name} has no default model, and would send the prompt to the hosted {self.model}."
            raise LocumError("not_logged_in", f"{cause} {agent.style.login.how} Or name a model.")
        return self._users_default or self.model

    async def choose_model(self, model: str | None) -> None:
        model = model or self._users_default
        if model is None:
            self.default_model()
            return
        if model == self._chosen or (self.confirmed and model == self.model == self.models.current):
            return
        models, name = self.models, self._agent.name
        if not (models.is_open or model in models.values or model == models.current):
            advice = f"Nearest: {', '.join(models.nearest(model))}. list_models shows all."
            raise LocumError("unknown_model", f"{name} has no model {model!r}. {advice}")
        self._chosen, self.confirmed, self.unsure = None, False, True
        if models.option and (model in models.values or not models.is_open):
            self.confirmed = await self._set(models.option, model, "unknown_model")
        else:
            await self._request("session/set_model", {"modelId": model}, model, "unknown_model")
        self._chosen, self.model, self.unsure = model, model, False

    async def choose_effort(self, effort: str) -> None:
        efforts = self.efforts
        if not efforts.option or effort not in efforts.values:
            advice = f"Choose from {', '.join(efforts.values)}." if efforts.values else "Leave `effort` out."
            raise LocumError("bad_input", f"{self._agent.name} has no effort {effort!r} on this model. {advice}")
        if effort != efforts.current:
            await self._set(efforts.option, effort, "bad_input")

    async def set_option(self, option: str, value: str) -> None:
        await self._set(option, value, "not_isolated")

    async def _set(self, option: str, value: str, kind: ErrorKind) -> bool:
        """Set a config option, and say whether the agent confirmed it."""
        params = {"configId": option, "value": value}
        # The late echo of an earlier choice can overwrite the agent's report of this one, so it gets a second chance.
        for _ in range(2):
            result = await self._request("session/set_config_option", params, value, kind)
            if (current := current_value(result, option)) in (None, value):
                break
        if current is None:
            return False
        self.state["configOptions"] = result["configOptions"]
        if current != value:
            cause = f"{self._agent.name} was asked for {option} {value!r}, but reports {current!r}."
            raise LocumError(kind, f"{cause} Nothing was sent. Choose another.")
        return True

    async def _request(self, method: str, params: Message, value: str, kind: ErrorKind) -> Message:
        try:
            return await self._connection.call(method, {"sessionId": self._session_id, **params})
        except RpcError as error:
            cause = self._connection.scrub(innermost(error.error))[:500]
            raise LocumError(kind, f"{self._agent.name} refused {value!r}: {cause}. Choose another.") from error
