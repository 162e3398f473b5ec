"""`locum schema`."""

from typing import Annotated, Literal

import typer

from locum.server.cli.output import AsJson, out_json


def schema(what: Annotated[Literal["config", "style"], typer.Argument()], as_json: AsJson = True) -> None:
    """Print a JSON Schema for editors: of config.toml, or of a style file."""
    from locum.server.cli import json_schemas  # This brings in pydantic, which `locum --help` should not wait for.

    if what == "config":
        out_json(json_schemas.config_schema())
    else:
        out_json(json_schemas.style_schema())
