"""`locum schema` describes every field."""

import json
import subprocess
import sys

import pytest


@pytest.mark.parametrize("what", ["style", "config"])
def test_every_field_has_a_description(what):
    printed = subprocess.run([sys.executable, "-m", "locum.server", "schema", what], capture_output=True, check=True)
    schema = json.loads(printed.stdout)
    models = {"(top)": schema} | schema["$defs"]
    undescribed = [
        f"{model}.{name}"
        for model, definition in models.items()
        for name, field in definition.get("properties", {}).items()
        if not field.get("description")
    ]
    assert undescribed == []
