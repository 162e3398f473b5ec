"""Names for relayed tools and their arguments, in the letters and the length that the API of every model accepts."""

import hashlib
import re
from collections.abc import Collection

from locum.server.relay.schemas import Schema, UnusableTool

# An API allows 64 characters, and an agent's prefix for our tools takes up to 19 of them.
MAX_NAME_CHARACTERS = 45
HASH_CHARACTERS = 6
NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")
ARGUMENT_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")


def acceptable_name(wanted: str, taken: Collection[str]) -> str:
    """`wanted`, or as near as can be. A name that is too long or is taken ends with a hash of `wanted`."""
    name = NOT_IN_A_NAME.sub("_", wanted)
    if len(name) <= MAX_NAME_CHARACTERS and _as_agents_see(name) not in map(_as_agents_see, taken):
        return name
    suffix = hashlib.sha256(wanted.encode(errors="replace")).hexdigest()[:HASH_CHARACTERS]
    return f"{name[: MAX_NAME_CHARACTERS - HASH_CHARACTERS - 1]}_{suffix}"


def rename_arguments(schema: Schema) -> tuple[Schema, dict[str, str]]:
    """The schema with acceptable names for its arguments, and the server's own name for each that was changed."""
    new_names: dict[str, str] = {}
    for name, argument in schema["properties"].items():
        _check_inner_names(argument)
        if not ARGUMENT_NAME.fullmatch(name):
            new_names[name] = acceptable_name(name or "_", [*schema["properties"], *new_names.values()])
    renamed = schema | {"properties": {new_names.get(name, name): each for name, each in schema["properties"].items()}}
    if "required" in schema:
        renamed["required"] = [new_names.get(name, name) for name in schema["required"]]
    return renamed, {new: old for old, new in new_names.items()}


def _check_inner_names(schema: Schema) -> None:
    properties = schema.get("properties", {})
    if not all(map(ARGUMENT_NAME.fullmatch, properties)):
        raise UnusableTool("a key inside one of its arguments has a name that models reject")
    for inner in (*properties.values(), *schema.get("anyOf", ())):
        _check_inner_names(inner)
    if "items" in schema:
        _check_inner_names(schema["items"])


def _as_agents_see(name: str) -> str:
    """Some agents write each dash as an underscore."""
    return name.replace("-", "_")
