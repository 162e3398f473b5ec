"""Holding an answer to a caller's JSON Schema."""

import json
import re
import signal
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import anyio
import referencing
from anyio import to_thread
from jsonschema import Draft202012Validator, SchemaError, ValidationError
from jsonschema.validators import validator_for
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from locum.bridge.errors import LocumError

MAX_SCHEMA_CHARACTERS = 100_000
MAX_CHECK_SECONDS = 10
MAX_FAULTS_NAMED = 5
MAX_FAULT_CHARACTERS = 300
# The MCP libraries can neither write nor read `data` that is much deeper.
MAX_NESTING = 100
OPENING_FENCE = re.compile(r"^ *(```++|~~~++)[^\n`]*\n", re.MULTILINE)
CLOSING_FENCE = re.compile(r"(```|~~~) *\r?$", re.MULTILINE)
REFERENCE = re.compile(r'"\$(ref|dynamicRef|recursiveRef)"')
# With any of these, a short schema can take hours over a short answer.
SLOW_KEYWORD = re.compile(rf'"(pattern|uniqueItems|unevaluated)|{REFERENCE.pattern}')
# Without them, the work grows with the schema's length times the answer's.
MAX_QUICK_WORK = 10_000_000
# The number of ways through a schema can double with every two references.
MAX_REFERENCES_TRIED = 12
# With no way to retrieve, this registry never fetches a `$ref`.
NO_RETRIEVAL: referencing.Registry[Any] = referencing.Registry()


@dataclass(frozen=True)
class Misfit:
    """Why an answer does not fit."""

    faults: str


class AnswerSchema:
    """A JSON Schema that has been checked."""

    def __init__(self, text: str) -> None:
        if len(text) > MAX_SCHEMA_CHARACTERS:
            raise LocumError("limit", f"`schema` is over {MAX_SCHEMA_CHARACTERS:,} characters.", "Use a smaller one.")
        try:
            schema = _parse(text.removeprefix("\ufeff"))
            if not isinstance(schema, dict):
                raise _bad_schema("it is not a JSON object")
            Draft202012Validator({"properties": {"$schema": {"type": "string"}}}).validate(schema)
            validator_type = validator_for(schema, default=Draft202012Validator)
            validator_type.check_schema(schema)
            _check_parts(schema)
            self._validator = validator_type(schema, registry=NO_RETRIEVAL)
            self._compact = json.dumps(schema, ensure_ascii=False, separators=(",", ":"))
            if len(REFERENCE.findall(self._compact)) <= MAX_REFERENCES_TRIED:
                self._validator.is_valid(None)
        except ValueError as error:
            raise _bad_schema(f"it is not JSON: {error}") from error
        except (SchemaError, ValidationError) as error:
            raise _bad_schema(f"at {error.json_path}, {error.message[:MAX_FAULT_CHARACTERS]}") from error
        except RecursionError as error:
            raise _bad_schema("it is nested too deeply, or refers to itself without end") from error

    @property
    def instruction(self) -> str:
        return f"Your final message must be only JSON that fits this schema:\n{self._compact}"

    def correction(self, misfit: Misfit) -> str:
        return f"Your answer cannot be used: {misfit.faults}\n\n{self.instruction}"

    async def check(self, *messages: str) -> str | Misfit:
        """As `extract`, while other calls go on."""
        work = len(self._compact) * sum(map(len, messages))
        if work <= MAX_QUICK_WORK and not SLOW_KEYWORD.search(self._compact):
            return await to_thread.run_sync(self.extract, *messages, abandon_on_cancel=True)
        # A thread could not be stopped, and would slow or freeze the whole server meanwhile.
        with anyio.move_on_after(MAX_CHECK_SECONDS):
            command = [sys.executable, "-P", "-m", __name__]
            done = await anyio.run_process(command, input=json.dumps([self._compact, messages]).encode())
            found = json.loads(done.stdout)
            return found if isinstance(found, str) else Misfit(**found)
        cause = f"Checking the answer against `schema` took over {MAX_CHECK_SECONDS} s."
        raise LocumError("limit", cause, "Simplify the schema's patterns, references or `uniqueItems`.")

    def extract(self, *messages: str) -> str | Misfit:
        """The JSON text of the first message that has any, if it fits."""
        for candidate in _candidates(messages):
            try:
                value = _parse(candidate)
            except (ValueError, RecursionError):
                continue
            if _is_too_deep(value):
                return Misfit(f"it is nested over {MAX_NESTING} levels deep")
            try:
                errors = list(islice(self._validator.iter_errors(value), MAX_FAULTS_NAMED))
            except RecursionError:
                return Misfit("it is nested too deeply, or the schema refers to itself without end")
            except OverflowError:
                return Misfit("it holds a number that is too large to check")
            if not errors:
                return candidate
            return Misfit("; ".join(f"at {each.json_path}, {each.message[-MAX_FAULT_CHARACTERS:]}" for each in errors))
        return Misfit("it is not valid JSON")


def _candidates(messages: tuple[str, ...]) -> Iterator[str]:
    """Of several fenced blocks the last comes first, as a model corrects itself by writing on."""
    for message in messages:
        yield message.strip()
        yield from reversed(_fenced_blocks(message))


def _fenced_blocks(message: str) -> list[str]:
    """One pattern for a whole block would search the rest of the message again for each fence that is never closed."""
    blocks = []
    position = 0
    while opening := OPENING_FENCE.search(message, position):
        closing = CLOSING_FENCE.search(message, opening.end())
        if not closing:
            break
        blocks.append(message[opening.end() : closing.start()].rstrip("`~").strip())
        position = closing.end()
    return blocks


def _parse(text: str) -> Any:
    value = json.loads(text)
    json.dumps(value, allow_nan=False)  # Python reads NaN and Infinity, which are not JSON.
    return value


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_NESTING):
        in_lists = [item for each in level if isinstance(each, list) for item in each]
        in_objects = [item for each in level if isinstance(each, dict) for item in each.values()]
        level = in_lists + in_objects
    return any(isinstance(each, dict | list) for each in level)


def _check_parts(schema: dict[str, Any]) -> None:
    """What a metaschema lets through, and would fail only once an answer reaches it."""
    root = referencing.Resource.from_contents(schema, default_specification=DRAFT202012)
    pending = [(root, NO_RETRIEVAL.resolver_with_root(root))]
    while pending:
        resource, resolver = pending.pop()
        keywords = resource.contents if isinstance(resource.contents, dict) else {}
        for reference in filter(None, (keywords.get("$ref"), keywords.get("$dynamicRef"))):
            try:
                target = resolver.lookup(str(reference)).contents
            except Unresolvable as error:
                raise _bad_schema(f"{reference!r:.200} is not in it, and no reference is ever fetched") from error
            if not isinstance(target, dict | bool):
                raise _bad_schema(f"{reference!r:.200} does not point to a schema")
        for pattern in keywords.get("patternProperties", ()):
            try:
                re.compile(pattern)
            except re.error as error:
                raise _bad_schema(f"{pattern!r:.200} is not a regex") from error
        pending += [(each, resolver.in_subresource(each)) for each in resource.subresources()]


def _bad_schema(fault: str) -> LocumError:
    return LocumError("bad_input", f"Bad `schema`: {fault}.", 'Give a whole JSON Schema, such as {"type": "object"}.')


if __name__ == "__main__":
    signal.alarm(2 * MAX_CHECK_SECONDS)  # In case the server is killed meanwhile.
    schema_text, texts = json.load(sys.stdin)
    json.dump(AnswerSchema(schema_text).extract(*texts), sys.stdout, default=vars)
