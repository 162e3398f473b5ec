"""The JSON Schemas of config.toml and of a style file."""

import ast
import inspect
from itertools import pairwise
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema

from locum.bridge.style import loader
from locum.bridge.style.builtin_tools import tool_names
from locum.bridge.style.canaries import Canaries
from locum.bridge.style.schema import Style
from locum.server.settings import Settings

DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


class _WithFieldDocstrings(GenerateJsonSchema):
    """Describes each field by its docstring. Pydantic can do so too, but then it reads the source on every start."""

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        described = super().model_schema(schema)
        model = schema["cls"]
        docstrings = _field_docstrings(model)
        for name, field in model.model_fields.items():
            if name in docstrings:
                described["properties"][field.alias or name]["description"] = docstrings[name]
        return described


def _field_docstrings(model: type[BaseModel]) -> dict[str, str]:
    """The string that follows each field in the source of a model and of its base classes."""
    docstrings = {}
    for base in reversed(model.__mro__):
        if not base.__module__.startswith("locum."):
            continue
        definition = ast.parse(inspect.getsource(base)).body[0]
        for statements in pairwise(ast.iter_child_nodes(definition)):
            match statements:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    docstrings[name] = inspect.cleandoc(text)
    return docstrings


def _reference(name: str) -> JsonSchemaValue:
    return {"$ref": f"#/$defs/{name}"}


def style_schema() -> JsonSchemaValue:
    _, combined = models_json_schema(
        [(Style, "validation"), (Canaries, "validation")], schema_generator=_WithFieldDocstrings
    )
    definitions = combined["$defs"]
    style: JsonSchemaValue = definitions.pop("Style")
    style["properties"]["canaries"]["anyOf"][0] = _reference("Canaries")
    # A style that extends another inherits its command.
    whole_acp = {"required": definitions["Acp"].pop("required")}
    style["if"] = {"required": ["extends"]}
    style["else"] = {"required": style.pop("required"), "properties": {"acp": whole_acp}}
    return DIALECT | style | {"$defs": definitions}


def config_schema() -> JsonSchemaValue:
    """The schema of the settings, in which each built-in agent and style also has its own list of tools."""
    config = Settings.model_json_schema(schema_generator=_WithFieldDocstrings)
    definitions = config["$defs"]
    definitions["Selection"]["properties"]["disable"]["anyOf"].append({"const": "*"})

    rules_by_style = []
    for name in dict.fromkeys([*loader.agent_names(), *loader.built_in()]):
        definitions[f"{name}-tools"] = _selection_schema(name)
        has_this_style = {"properties": {"style": {"const": name}}, "required": ["style"]}
        rules_by_style.append({"if": has_this_style, "then": _uses_tools_of(name)})
    definitions["AgentConfig"]["allOf"] = rules_by_style

    config["properties"]["agents"]["properties"] = {name: _agent_schema(name) for name in loader.agent_names()}
    return DIALECT | config


def _agent_schema(name: str) -> JsonSchemaValue:
    return _reference("AgentConfig") | {
        "description": f"The settings for the built-in agent {name}.",
        "if": {"required": ["style"]},
        "else": _uses_tools_of(name),
    }


def _uses_tools_of(name: str) -> JsonSchemaValue:
    return {"properties": {"builtin_tools": _reference(f"{name}-tools")}}


def _selection_schema(name: str) -> JsonSchemaValue:
    tools = list(dict.fromkeys(tool for style in loader.named(name) for tool in tool_names(style)))
    return {
        "properties": {
            "only": {"description": f"The tools of {name} to keep.", "items": {"enum": tools}},
            "disable": {"description": f"The tools of {name} to drop.", "items": {"enum": [*tools, "*"]}},
        }
    }
