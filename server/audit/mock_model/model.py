"""A model endpoint on loopback that follows the script in a prompt and records every request."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial

import anyio
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect
from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.routing import Route

from locum.bridge.errors import ungrouped
from locum.server.audit.mock_model.answers import TOKENS_IN, Json, write_answer
from locum.server.audit.mock_model.api_formats import Dialect, Request, read_request
from locum.server.audit.mock_model.script import Fail, next_move
from locum.server.audit.mock_model.side_requests import chore_answer
from locum.server.transport.asgi import listen, serving

__all__ = ["MODELS", "Request", "ScriptedModel", "scripted_model"]

MODELS = ("scripted-large", "scripted-small")
"""What the endpoint lists. It answers to any other id too."""

_ENDINGS: dict[str, Dialect] = {
    "messages": "messages",
    "chat/completions": "chat",
    "responses": "responses",
    "models/{model}:generateContent": "contents",
    "models/{model}:streamGenerateContent": "contents",
}
_ERRORS = {400: "invalid_request_error", 401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


@dataclass
class ScriptedModel:
    url: str
    requests: list[Request] = field(default_factory=list)


@asynccontextmanager
async def scripted_model() -> AsyncIterator[ScriptedModel]:
    """Serve every dialect at one URL until the block ends."""
    with listen() as listener, ungrouped():
        model = ScriptedModel(f"http://127.0.0.1:{listener.getsockname()[1]}")
        async with serving(_app(model), [listener]):
            yield model


def _app(model: ScriptedModel) -> Starlette:
    listing = {"object": "list", "data": [{"id": name, "object": "model"} for name in MODELS]}
    count = {"input_tokens": TOKENS_IN, "totalTokens": TOKENS_IN}
    routes = [
        Route("/{base:path}" + ending, partial(_generate, model, dialect), methods=["POST"])
        for ending, dialect in _ENDINGS.items()
    ]
    routes += [
        Route("/{base:path}models", _json(listing), methods=["GET"]),
        Route("/{base:path}count_tokens", _json(count), methods=["POST"]),
        Route("/{base:path}:countTokens", _json(count), methods=["POST"]),
    ]
    return Starlette(routes=routes)


async def _generate(model: ScriptedModel, dialect: Dialect, http: HttpRequest) -> Response:
    try:
        request = read_request(dialect, await http.json(), http.headers, http.path_params.get("model", ""))
    except (ClientDisconnect, ValueError, TypeError, AttributeError, KeyError) as error:
        return _error(Fail(400, f"The scripted model cannot read this request: {error!r}"))
    model.requests.append(request)
    chore = chore_answer(request)
    seconds, move = (0, chore) if chore else next_move(request.prompt, request.results, request.tools)
    if seconds:
        with anyio.move_on_after(seconds):
            await http.receive()  # Once the body is read, this returns only when the connection ends.
    if isinstance(move, Fail):
        return _error(move)
    whole, events = write_answer(request, move)
    if not (request.body.get("stream") or http.url.path.endswith(":streamGenerateContent")):
        return _json(whole)
    stream = "".join(map(_event, events)) + ("data: [DONE]\n\n" if dialect == "chat" else "")
    return Response(stream, media_type="text/event-stream")


def _event(event: Json) -> str:
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


def _error(failure: Fail) -> Response:
    """One body that each dialect's clients can read."""
    error = {"type": _ERRORS.get(failure.status, "api_error"), "message": failure.message}
    return _json({"type": "error", "error": error}, failure.status)


def _json(document: Json, status: int = 200) -> Response:
    # JSONResponse cannot encode a lone surrogate, which a tool result that was cut short may hold.
    return Response(json.dumps(document), status, media_type="application/json")
