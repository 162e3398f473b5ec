"""`locum schema`."""

from typing import Annotated, Literal

import typer

from locum.server.cli import json_schemas
from locum.server.cli.output import AsJson, out_json


def schema(
    what: Annotated[Literal["config", "style"], typer.Argument(help="Which kind of file.")], as_json: AsJson = True
) -> None:
    """Print a JSON Schema for editors: of config.toml, or of a style file.

    Example: locum schema config > locum.schema.json
    """
    if what == "config":
        out_json(json_schemas.config_schema())
    else:
        out_json(json_schemas.style_schema())
