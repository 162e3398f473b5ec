"""Tool arguments: offered as flat schemas, which every client accepts, and read loosely."""

import json
from functools import cache
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from locum.bridge.errors import LocumError, describe_faults

# Some clients add these to every call.
CLIENT_EXTRAS = {"wait_for_previous"}
# Every byte of a schema goes to the model on every request, so it keeps only what a model needs.
SCHEMA_KEYS = {"type", "description", "enum", "items"}


def _as_list(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value) if value.lstrip().startswith("[") else [value]
    except (ValueError, RecursionError):
        return [value]


Strings = Annotated[list[str], BeforeValidator(_as_list)]


def _essentials(schema: dict[str, Any]) -> dict[str, Any]:
    return {key: _essentials(value) if key == "items" else value for key, value in schema.items() if key in SCHEMA_KEYS}


class _Flat(GenerateJsonSchema):
    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])


class Arguments(BaseModel):
    """The arguments of one tool. For an optional one, absent, null, "null" and "" all mean "not given"."""

    # Any bound on strings makes pydantic refuse those that are not Unicode, such as half a surrogate pair.
    model_config = ConfigDict(
        extra="forbid", str_max_length=2**30, coerce_numbers_to_str=True, allow_inf_nan=False, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _drop_blanks(cls, given: dict[str, Any]) -> dict[str, Any]:
        required = {name for name, field in cls.model_fields.items() if field.is_required()}
        return {
            name: value
            for name, value in given.items()
            if name not in CLIENT_EXTRAS and value is not None and (name in required or value not in ("", "null"))
        }

    @classmethod
    def read(cls, given: dict[str, Any] | None) -> Self:
        try:
            return cls.model_validate(given or {})
        except ValidationError as error:
            advice = f"Call again; the arguments are {', '.join(cls.model_fields)}."
            raise LocumError("bad_input", f"Bad argument. {describe_faults(error)}. {advice}") from error

    @classmethod
    @cache
    def flat_schema(cls) -> dict[str, Any]:
        full = cls.model_json_schema(schema_generator=_Flat)
        properties = {name: _essentials(field) for name, field in full["properties"].items()}
        return {"type": "object", "properties": properties} | {key: full[key] for key in full.keys() & {"required"}}
