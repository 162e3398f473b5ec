"""Rewrites a tool's JSON Schema in the few keywords that the API of every model accepts.

One schema that an API rejects fails each request of a turn. The server still checks the arguments in full.
"""

import json
from typing import Any
from urllib.parse import unquote

Schema = dict[str, Any]

TYPES = ("object", "array", "string", "integer", "number", "boolean")
UNIONS = ("anyOf", "oneOf")
# APIs differ on these, so they are told in the description.
DESCRIBED_KEYWORDS = (
    "default",
    "format",
    "pattern",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
)
MAX_DEPTH = 30
MAX_PARTS = 2_000


class UnusableTool(Exception):
    """A tool cannot be offered to a model. The message says why."""


def simplify(schema: Any) -> Schema:
    """The schema of a tool's arguments: always one object, with `properties`."""
    if schema is None:
        schema = {}
    if not isinstance(schema, dict):
        raise UnusableTool("its schema is not an object")
    simple = _Simplifier(schema).rewrite({"type": "object"} | schema, depth=0, open_refs=("#",))
    options = simple.get("anyOf", [simple])
    if any(option.get("type") != "object" for option in options):
        raise UnusableTool("its arguments are not an object")
    return _as_one_object(options)


class _Simplifier:
    """Rewrites one schema, and gives up on one that grows without bounds as its references are filled in."""

    def __init__(self, root: Schema) -> None:
        self._root = root
        self._parts = 0

    def rewrite(self, schema: Any, depth: int, open_refs: tuple[str, ...]) -> Schema:
        schema, open_refs = self._flatten(schema, depth, open_refs)
        options = [self.rewrite(option, depth + 1, open_refs) for option in _alternatives(schema)]
        if len(options) > 1:
            return {"anyOf": [_without_description(option, schema) for option in options]} | _description(schema)
        if options:
            return options[0]

        kind = _type_of(schema)
        simple: Schema = {"type": kind} if kind else {}
        if kind == "object":
            properties = {
                name: self.rewrite(each, depth + 1, open_refs) for name, each in _properties_of(schema).items()
            }
            simple |= _object(properties, _required_of(schema))
        elif kind == "array":
            simple["items"] = self.rewrite(_item_of(schema), depth + 1, open_refs)
        elif _has_text_choices(schema):
            simple["enum"] = _choices_of(schema)
        return simple | _description(schema)

    def _flatten(self, schema: Any, depth: int, open_refs: tuple[str, ...]) -> tuple[Schema, tuple[str, ...]]:
        """The schema with its `$ref` and `allOf` filled in, and the references that lead to it."""
        self._parts += 1
        if depth > MAX_DEPTH or self._parts > MAX_PARTS:
            raise UnusableTool("its schema is too large")
        if not isinstance(schema, dict):
            return {}, open_refs
        parts = list(_list_at(schema, "allOf"))
        reference = schema.get("$ref")
        if reference in open_refs:
            parts.append({"type": "object"})  # A schema that holds itself has no end.
        elif isinstance(reference, str):
            parts.append(self._look_up(reference))
            open_refs = (*open_refs, reference)
        flat: Schema = {}
        inner_refs = open_refs
        for part in parts:
            part, refs = self._flatten(part, depth + 1, open_refs)
            flat = _combine(flat, part)
            inner_refs += refs[len(open_refs) :]
        own = {key: value for key, value in schema.items() if key not in ("$ref", "allOf")}
        return _combine(flat, own), inner_refs

    def _look_up(self, reference: str) -> Any:
        if not reference.startswith("#/"):
            raise UnusableTool("its schema refers to another document")
        found: Any = self._root
        try:
            for part in unquote(reference).split("/")[1:]:
                key = part.replace("~1", "/").replace("~0", "~")
                found = found[int(key)] if isinstance(found, list) else found[key]
        except (LookupError, TypeError, ValueError) as error:
            raise UnusableTool("its schema refers to a part that it lacks") from error
        return found


def _alternatives(schema: Schema) -> list[Schema]:
    """Each branch of a union, with what the branches share. Null is left out, as an argument can be left out."""
    for keyword in UNIONS:
        if branches := _list_at(schema, keyword):
            shared = {key: value for key, value in schema.items() if key != keyword}
            branches = [branch for branch in branches if isinstance(branch, dict) and branch.get("type") != "null"]
            return [_combine(shared, branch) for branch in branches]
    return [schema | {"type": kind} for kind in _list_at(schema, "type") if kind in TYPES]


def _combine(first: Schema, second: Schema) -> Schema:
    both = first | second
    if properties := _properties_of(first) | _properties_of(second):
        both["properties"] = properties
    both["required"] = _required_of(first) + _required_of(second)
    return both


def _as_one_object(options: list[Schema]) -> Schema:
    """No API takes a union at the top, so this has every option's properties, and requires what they all do."""
    variants: dict[str, list[Schema]] = {}
    for option in options:
        for name, schema in option["properties"].items():
            if schema not in variants.setdefault(name, []):
                variants[name].append(schema)
    properties = {name: found[0] if len(found) == 1 else {"anyOf": found} for name, found in variants.items()}
    required = [name for name in properties if all(name in _required_of(option) for option in options)]
    return _object(properties, required)


def _object(properties: dict[str, Schema], required: list[Any]) -> Schema:
    simple: Schema = {"type": "object", "properties": properties}
    if known := [name for name in properties if name in required]:
        simple["required"] = known
    return simple


def _type_of(schema: Schema) -> str | None:
    if schema.get("type") in TYPES:
        return str(schema["type"])
    if "properties" in schema:
        return "object"
    if "items" in schema:
        return "array"
    return "string" if _has_text_choices(schema) else None


def _item_of(schema: Schema) -> Any:
    """A tuple has a schema for each place, and becomes a list of any of them."""
    places = _list_at(schema, "prefixItems") or _list_at(schema, "items")
    distinct = {json.dumps(place): place for place in places}
    return {"anyOf": list(distinct.values())} if distinct else schema.get("items")


def _description(schema: Schema) -> Schema:
    facts = {key: schema[key] for key in DESCRIBED_KEYWORDS if schema.get(key) is not None}
    if _choices_of(schema) and not _has_text_choices(schema):
        facts["one of"] = _choices_of(schema)
    sentences = [f"({key}: {json.dumps(value, ensure_ascii=False)})" for key, value in facts.items()]
    if schema.get("additionalProperties") or schema.get("patternProperties"):
        sentences.append("(takes any keys)")
    if isinstance(schema.get("description"), str):
        sentences.insert(0, schema["description"])
    return {"description": " ".join(sentences)} if sentences else {}


def _without_description(option: Schema, union: Schema) -> Schema:
    """A branch need not repeat what is said of its union."""
    if option.get("description") != _description(union).get("description"):
        return option
    return {key: value for key, value in option.items() if key != "description"}


def _choices_of(schema: Schema) -> list[Any]:
    choices = [schema["const"]] if "const" in schema else _list_at(schema, "enum")
    return [choice for choice in choices if choice is not None]


def _has_text_choices(schema: Schema) -> bool:
    choices = _choices_of(schema)
    is_text = schema.get("type") == "string" or schema.get("type") not in TYPES
    return is_text and bool(choices) and all(isinstance(choice, str) and choice for choice in choices)


def _properties_of(schema: Schema) -> Schema:
    properties = schema.get("properties")
    return properties if isinstance(properties, dict) else {}


def _required_of(schema: Schema) -> list[Any]:
    return _list_at(schema, "required")


def _list_at(schema: Schema, keyword: str) -> list[Any]:
    value = schema.get(keyword)
    return value if isinstance(value, list) else []
