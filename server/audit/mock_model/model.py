"""A model endpoint on loopback that follows the script in a prompt and records every request."""

import json
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial

import anyio
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from locum.bridge.errors import ungrouped
from locum.server.audit.mock_model.api_formats import ApiFormat, ModelRequest, read_request
from locum.server.audit.mock_model.responses import TOKENS_IN, ApiObject, ModelResponse, write_response
from locum.server.audit.mock_model.script import CONTEXT_OVERFLOW, FailStep, ModelStep, SayStep, next_step
from locum.server.audit.mock_model.side_requests import answer_side_request
from locum.server.transport.asgi import serving
from locum.server.transport.sockets import listen, url_of

log = logging.getLogger(__name__)

MODELS = ("scripted-large", "scripted-small")
"""What the endpoint lists. It answers to any other id too."""

_FORMAT_BY_PATH_ENDING: dict[str, ApiFormat] = {
    "messages": "messages",
    "chat/completions": "chat",
    "responses": "responses",
    "models/{model}:generateContent": "contents",
    "models/{model}:streamGenerateContent": "contents",
}
_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    429: "rate_limit_error",
}
# Long enough for an agent to pass on the text that it has, as it would with a real model.
_SECONDS_BEFORE_BREAK = 0.3


@dataclass
class ScriptedModel:
    """A running scripted model: where it listens, and the requests that it has received."""

    url: str
    requests: list[ModelRequest] = field(default_factory=list)
    broken_at: set[tuple[str, int]] = field(default_factory=set)
    """Each prompt and count of results at which a stream has been broken. The next attempt there succeeds."""


class _BrokenStream(Response):
    """A stream whose connection is dropped after its content."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": [(b"content-type", b"text/event-stream")]})
        await send({"type": "http.response.body", "body": self.body, "more_body": True})
        await anyio.sleep(_SECONDS_BEFORE_BREAK)


@asynccontextmanager
async def scripted_model() -> AsyncIterator[ScriptedModel]:
    """Serve every API format at one URL until the block ends."""
    with listen() as listener, ungrouped():
        model = ScriptedModel(url_of(listener))
        async with serving(_app(model), listener):
            yield model


def _app(model: ScriptedModel) -> Starlette:
    listing = {"object": "list", "data": [{"id": name, "object": "model"} for name in MODELS]}
    count = {"input_tokens": TOKENS_IN, "totalTokens": TOKENS_IN}
    routes = [
        Route("/{base:path}" + ending, partial(_generate, model, api_format), methods=["POST"])
        for ending, api_format in _FORMAT_BY_PATH_ENDING.items()
    ]
    routes += [
        Route("/{base:path}models", _json_response(listing), methods=["GET"]),
        Route("/{base:path}count_tokens", _json_response(count), methods=["POST"]),
        Route("/{base:path}:countTokens", _json_response(count), methods=["POST"]),
    ]
    return Starlette(routes=routes)


async def _generate(model: ScriptedModel, api_format: ApiFormat, http: Request) -> Response:
    try:
        body = await http.json()
        request = read_request(api_format, body, http.headers, model=http.path_params.get("model", ""))
    except (ClientDisconnect, ValueError, TypeError, AttributeError, KeyError) as error:
        log.debug("Cannot read a request in the %s format: %s", api_format, type(error).__name__)
        return _error_response(FailStep(400, f"The scripted model cannot read this request: {error!r}"))
    model.requests.append(request)
    log.debug("Got %d bytes in the %s format, offering %d tools", request.size, api_format, len(request.tools))

    delay, step = _choose_step(model, request)
    if delay:
        with anyio.move_on_after(delay):
            await http.receive()  # Once the body is read, this returns only when the connection ends.
    if isinstance(step, FailStep):
        return _error_response(step)
    response = write_response(request, step)
    if isinstance(step, SayStep) and step.ending == "broken":
        model.broken_at.add((request.prompt, len(request.results)))
        return _BrokenStream("".join(map(_server_sent_event, response.events)))
    if request.body.get("stream") or http.url.path.endswith(":streamGenerateContent"):
        return _stream_response(response, api_format)
    return _json_response(response.body)


def _choose_step(model: ScriptedModel, request: ModelRequest) -> tuple[float, ModelStep]:
    """How long to keep silent, and what to do then."""
    if answer := answer_side_request(request):
        return 0, answer
    return next_step(
        request.prompt,
        request.results,
        request.tools,
        is_retry=(request.prompt, len(request.results)) in model.broken_at,
        is_continuation=request.is_continuation,
    )


def _stream_response(response: ModelResponse, api_format: ApiFormat) -> Response:
    stream = "".join(map(_server_sent_event, response.events + response.closing_events))
    if api_format == "chat":
        stream += "data: [DONE]\n\n"
    return Response(stream, media_type="text/event-stream")


def _server_sent_event(event: ApiObject) -> str:
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


def _error_response(step: FailStep) -> Response:
    """One body that the clients of every API format can read."""
    error = {"type": _ERROR_TYPES.get(step.status, "api_error"), "message": step.message}
    if step.message == CONTEXT_OVERFLOW:
        error["code"] = "context_length_exceeded"
    return _json_response({"type": "error", "error": error}, step.status)


def _json_response(document: ApiObject, status: int = 200) -> Response:
    # JSONResponse cannot encode a lone surrogate, which a tool result that was cut short may hold.
    return Response(json.dumps(document), status, media_type="application/json")
