"""What every part of a style is built from."""

from pydantic import BaseModel, ConfigDict

# Dotted paths into a message, each with a regular expression that its value must match in full.
# A value that is absent counts as empty.
Match = dict[str, str]


class Strict(BaseModel):
    """A model that refuses unknown keys and cannot be changed."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)
