"""`locum schema`."""

from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from locum.server.cli.output import AsJson, say_json

if TYPE_CHECKING:
    from pydantic.json_schema import GenerateJsonSchema

Schema = dict[str, Any]


def schema(what: Annotated[Literal["config", "style"], typer.Argument()], as_json: AsJson = True) -> None:
    """Print a JSON Schema for editors: of config.toml, or of a style file."""
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    say_json(dialect | (_config() if what == "config" else _style()))


def _describing() -> "type[GenerateJsonSchema]":
    """Describes each field by its docstring. Pydantic can too, but then reads the source on every start."""
    import ast
    import inspect

    from pydantic.json_schema import GenerateJsonSchema

    class Describing(GenerateJsonSchema):
        def model_schema(self, schema: Any) -> Schema:
            described = super().model_schema(schema)
            for model in schema["cls"].__mro__[:-2]:
                body = next(ast.iter_child_nodes(ast.parse(inspect.getsource(model))))
                for pair in pairwise(ast.iter_child_nodes(body)):
                    match pair:
                        case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                            described["properties"].get(name, {})["description"] = text
            return described

    return Describing


def _style() -> Schema:
    from pydantic.json_schema import models_json_schema

    from locum.bridge.style.canaries import Canaries
    from locum.bridge.style.schema import Style

    definitions = models_json_schema([(Style, "validation"), (Canaries, "validation")], schema_generator=_describing())[
        1
    ]["$defs"]
    style: Schema = definitions.pop("Style")
    style["properties"]["canaries"]["anyOf"][0] = {"$ref": "#/$defs/Canaries"}
    return style | {"$defs": definitions}


def _config() -> Schema:
    from locum.bridge.style import loader
    from locum.server.settings import Settings

    config = Settings.model_json_schema(schema_generator=_describing())
    agent = {"$ref": "#/$defs/AgentConfig"}
    names = list(dict.fromkeys([*loader.agent_names(), *loader.built_in()]))
    config["$defs"] |= {f"{name}-tools": _selection(name) for name in names}
    config["$defs"]["Selection"]["properties"]["disable"]["anyOf"].append({"const": "*"})

    def tools_of(name: str) -> Schema:
        return {"properties": {"builtin_tools": {"$ref": f"#/$defs/{name}-tools"}}}

    config["$defs"]["AgentConfig"]["allOf"] = [
        {"if": {"properties": {"style": {"const": name}}, "required": ["style"]}, "then": tools_of(name)}
        for name in names
    ]
    config["properties"]["agents"]["properties"] = {
        name: agent | {"if": {"required": ["style"]}, "else": tools_of(name)} for name in loader.agent_names()
    }
    return config


def _selection(name: str) -> Schema:
    from locum.bridge.style import loader
    from locum.bridge.style.builtin_tools import tool_names

    tools = list(dict.fromkeys(tool for style in loader.named(name) for tool in tool_names(style)))
    return {"properties": {"only": {"items": {"enum": tools}}, "disable": {"items": {"enum": [*tools, "*"]}}}}
