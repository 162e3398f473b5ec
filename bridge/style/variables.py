"""The variables from which the user's config for an agent takes its keys and addresses."""

from collections.abc import Mapping

from locum.bridge.style.schema import Style
from locum.bridge.style.sources import entries
from locum.bridge.style.template import Expander


def named_variables(style: Style, env: Mapping[str, str]) -> list[str]:
    documents = Expander(env, acp=style.acp).documents(["{config}"]) if style.login.variables else []
    lines = [f"{key}={value}" for document in documents for key, value in entries(document.content)]
    found = [match for line in lines for pattern in style.login.variables for match in pattern.finditer(line)]
    return list(dict.fromkeys(match[1] for match in found if match[1] and match[1].isidentifier()))
