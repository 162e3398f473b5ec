"""Choosing a session's model and effort, and checking that the agent really took them."""

import difflib
from dataclasses import replace
from fnmatch import fnmatchcase

from locum.bridge.acp.connection import Connection
from locum.bridge.acp.jsonrpc import Message, RpcError
from locum.bridge.acp.messages import ConfigOption, OpenedSession, OptionValue, parse_config_options
from locum.bridge.errors import ErrorKind, LocumError

MAX_SUGGESTIONS = 8
# The late echo of an earlier choice can overwrite the agent's report of a new one, so a choice is made twice.
SET_ATTEMPTS = 2


class ModelSelector:
    """The model and the effort of one session."""

    def __init__(self, connection: Connection, session_id: str, opened: OpenedSession) -> None:
        launch = connection.launch
        self._connection = connection
        self._session_id = session_id
        self._agent = launch.agent
        self._options = opened.options
        self._legacy_models = opened.legacy_models
        # Without isolation, a project may rightly override the user's default.
        self._users_default = self._default_among_models() if launch.agent.isolated else None
        self._chosen: str | None = None
        self._effort_is_set_for: str | None = None

        self.model = self.models.current
        if launch.defaults.model and launch.agent.style.acp.misreports_model:
            self.model = launch.defaults.model
        self.is_confirmed = self.model is not None and launch.agent.style.acp.default_model is None
        """The agent itself has reported `model` as the one in use."""
        self.is_unknown = False
        """A choice went wrong midway, so nobody knows which model the session has."""

    @property
    def models(self) -> ConfigOption:
        option = self._find_option(usual_id="model", category="model")
        if option is None:
            return self._legacy_models
        return replace(option, values={name: self._with_meta(value) for name, value in option.values.items()})

    @property
    def efforts(self) -> ConfigOption:
        return self._find_option(usual_id="effort", category="thought_level") or ConfigOption()

    @property
    def forced_effort(self) -> str | None:
        """The effort that the session has picked by itself, where the agent alone would have sent none."""
        neutral = self._agent.style.acp.default_effort
        current = self.efforts.current
        if not neutral or neutral in self.efforts.values or current == self._connection.launch.defaults.effort:
            return None
        return current

    def on_new_options(self, options: list[ConfigOption]) -> None:
        self._options = options

    def detect_switch(self) -> str | None:
        """The model that the agent has gone over to by itself, if it has. The next turn chooses afresh."""
        current = self.models.current
        if not self.is_confirmed or current in (None, self.model):
            return None
        self._chosen = None
        self.model = current
        return current

    def default_model(self) -> str | None:
        """The model that a prompt would get if nobody named one."""
        self._refuse_hosted_fallback()
        return self._users_default or self.model

    async def choose_model(self, model: str | None) -> None:
        """Choose a model, or the user's default, with the effort that the agent would give it alone."""
        await self._switch_to(model or self._users_default)
        if self._effort_is_set_for != self.model:
            await self._choose_default_effort()
            self._effort_is_set_for = self.model

    async def choose_effort(self, effort: str) -> None:
        efforts = self.efforts
        if not efforts.id or effort not in efforts.values:
            advice = f"Choose from {', '.join(efforts.values)}." if efforts.values else "Leave `effort` out."
            raise LocumError("bad_input", f"{self._agent.name} has no effort {effort!r} on this model.", advice)
        if effort != efforts.current:
            await self.set_option(efforts.id, effort, "bad_input")

    async def set_option(self, option_id: str, value: str, error_kind: ErrorKind) -> bool:
        """Set a config option, and say whether the agent confirmed it."""
        params = {"configId": option_id, "value": value}
        for _ in range(SET_ATTEMPTS):
            result = await self._request("session/set_config_option", params, value=value, error_kind=error_kind)
            options = parse_config_options(result.get("configOptions"))
            current = next((option.current for option in options if option.id == option_id), None)
            if current is None:
                return False
            self._options = options
            if current == value:
                return True
        cause = f"{self._agent.name} was asked for {option_id} {value!r}, but reports {current!r}. Nothing was sent."
        raise LocumError(error_kind, cause, "Choose another.")

    async def _choose_default_effort(self) -> None:
        users_effort = self._connection.launch.defaults.effort if self.model == self._users_default else None
        for effort in (users_effort, self._agent.style.acp.default_effort):
            if effort and effort in self.efforts.values:
                await self.choose_effort(effort)
                return

    def _default_among_models(self) -> str | None:
        defaults = self._connection.launch.defaults
        if defaults.model or not defaults.recent:
            return defaults.model
        listed = self.models.values
        return next((model for model in defaults.recent if model in listed), None)

    async def _switch_to(self, model: str | None) -> None:
        if model is None:
            self._refuse_hosted_fallback()
            return
        if model == self._chosen:
            return
        models = self.models
        if self.is_confirmed and model == self.model == models.current:
            return
        is_listed = model in models.values
        takes_any = not models.values.keys() - {"auto"}
        if not (is_listed or takes_any or model == models.current):
            advice = f"Nearest: {', '.join(_nearest(model, list(models.values)))}. list_models shows all."
            raise LocumError("unknown_model", f"{self._agent.name} has no model {model!r}.", advice)

        self._chosen = None
        self.is_confirmed = False
        self.is_unknown = True
        if models.id and (is_listed or not takes_any):
            self.is_confirmed = await self.set_option(models.id, model, "unknown_model")
        else:
            await self._request("session/set_model", {"modelId": model}, value=model, error_kind="unknown_model")
        self._chosen = model
        self.model = model
        self.is_unknown = False

    async def _request(self, method: str, params: Message, *, value: str, error_kind: ErrorKind) -> Message:
        try:
            return await self._connection.call(method, {"sessionId": self._session_id, **params})
        except RpcError as error:
            if crash := self._connection.errors.engine_crash(error.error):
                raise crash from error
            cause = f"{self._agent.name} refused {value!r}: {self._connection.errors.message_of(error.error)}."
            raise LocumError(error_kind, cause, "Choose another.") from error

    def _find_option(self, usual_id: str, category: str) -> ConfigOption | None:
        by_id = [option for option in self._options if option.id == usual_id]
        by_category = [option for option in self._options if option.category == category]
        return next(iter(by_id + by_category), None)

    def _with_meta(self, model: OptionValue) -> OptionValue:
        """Some agents put `_meta` on the legacy list only."""
        legacy = self._legacy_models.values.get(model.id)
        return replace(model, meta=legacy.meta) if legacy and not model.meta else model

    def _refuse_hosted_fallback(self) -> None:
        agent = self._agent
        fallback = agent.style.acp.fallback
        if not fallback or self._default_among_models():
            return
        if not fnmatchcase(self.model or "", fallback.models):
            return
        expander = agent.expander()
        has_own_provider = fallback.instead_of and expander.look_up(fallback.instead_of)
        if has_own_provider or not expander.look_up(fallback.unless):
            cause = f"{agent.name} has no default model, and would send the prompt to the hosted {self.model}."
            raise LocumError("not_logged_in", cause, f"{agent.style.login.how} Or name a model.")


def _nearest(wanted: str, models: list[str]) -> list[str]:
    containing = [model for model in models if wanted.lower() in model.lower()]
    alike = difflib.get_close_matches(wanted[:200], models, n=MAX_SUGGESTIONS, cutoff=0)
    return list(dict.fromkeys(containing + alike))[:MAX_SUGGESTIONS]
