"""Tool arguments: offered as flat schemas, which every client accepts, and read loosely."""

import json
from functools import cache
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from locum.bridge.errors import LocumError, describe_faults

# Some clients add these to every call.
CLIENT_EXTRAS = {"wait_for_previous"}
# The names that models know from their own tools. They are accepted, and not advertised.
ALIASES = {
    "file_path": "path",
    "old_string": "old",
    "new_string": "new",
    "replace_all": "all",
    "offset": "line",
    "limit": "lines",
}
# Here "null" is a word to look for, and not a model's way of leaving the argument out.
TAKEN_LITERALLY = {"pattern"}
# Every byte of a schema goes to the model on every request, so it keeps only what a model needs.
SCHEMA_KEYS = ("type", "description", "enum", "items")


def _as_list(value: Any) -> Any:
    """A model may send a list as JSON text, or send its one item alone."""
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value) if value.lstrip().startswith("[") else [value]
    except (ValueError, RecursionError):
        return [value]


Strings = Annotated[list[str], BeforeValidator(_as_list)]


def _refuse_nul(text: str) -> str:
    if b"\0" in text.encode():
        raise ValueError("text cannot hold a NUL character")
    return text


TextArgument = Annotated[str, AfterValidator(_refuse_nul)]
Name = Annotated[str, Field(min_length=1, max_length=500)]
# Models send 0 for "from the start" and for "no limit".
Count = Annotated[int, Field(ge=0, le=10**12)]


def _essentials(schema: JsonSchemaValue) -> JsonSchemaValue:
    kept = {key: value for key, value in schema.items() if key in SCHEMA_KEYS}
    if "items" in kept:
        kept["items"] = _essentials(kept["items"])
    return kept


class _WithoutNull(GenerateJsonSchema):
    """Writes `X | None` as plain `X`, since several clients reject a union."""

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])


class Arguments(BaseModel):
    """The arguments of one tool. For an optional one, absent, null, "null" and "" all mean "not given"."""

    model_config = ConfigDict(
        extra="forbid",
        # Any bound on strings makes pydantic refuse those that are not Unicode, such as half a surrogate pair.
        str_max_length=2**30,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, args: dict[str, Any]) -> dict[str, Any]:
        named = ((cls._own_name(name), value) for name, value in args.items())
        return {name: value for name, value in named if cls._is_given(name, value)}

    @classmethod
    def _own_name(cls, name: str) -> str:
        return ALIASES[name] if ALIASES.get(name) in cls.model_fields else name

    @classmethod
    def _is_given(cls, name: str, value: Any) -> bool:
        if name in CLIENT_EXTRAS or value is None:
            return False
        is_required = name in cls.model_fields and cls.model_fields[name].is_required()
        blanks = [""] if name in TAKEN_LITERALLY else ["", "null"]
        return is_required or value not in blanks

    @classmethod
    def read(cls, args: dict[str, Any] | None) -> Self:
        try:
            return cls.model_validate(args or {})
        except ValidationError as error:
            advice = f"Call again; the arguments are {', '.join(cls.flat_schema()['properties'])}."
            raise LocumError("bad_input", f"Bad argument. {describe_faults(error)}.", advice) from error

    @classmethod
    @cache
    def flat_schema(cls) -> JsonSchemaValue:
        full = cls.model_json_schema(schema_generator=_WithoutNull)
        properties = {name: _essentials(field) for name, field in full["properties"].items()}
        flat = {"type": "object", "properties": properties}
        if "required" in full:
            flat["required"] = full["required"]
        return flat
