"""A patched copy of an agent's own model catalog, for the tools that only the catalog can switch off."""

import json
import logging
import shlex
from functools import partial
from typing import Any

from locum.bridge.agents.launch import Launch, plan_in
from locum.bridge.agents.private_files import write_all
from locum.bridge.errors import LocumError
from locum.bridge.style.schema import CatalogSource
from locum.bridge.system import process
from locum.bridge.system.cache import Cache, digest

log = logging.getLogger(__name__)

# A subscription's catalog also changes on the provider's side, where no cache key can see it.
MAX_CATALOG_AGE = 24 * 3600


async def write_catalog(launch: Launch, cache: Cache, seconds: float) -> None:
    """Write catalog.json in the private directory, if the launch changes the catalog."""
    source = launch.agent.style.acp.catalog_from
    if not source or not launch.layer.catalog:
        return
    key = digest("catalog", launch.agent.version, launch.config_key, launch.layer.catalog)
    catalog = await cache.remember(key, partial(_patched_catalog, launch, source, seconds), max_age=MAX_CATALOG_AGE)
    write_all(launch.directory, {"catalog.json": catalog})


async def _patched_catalog(launch: Launch, source: CatalogSource, seconds: float) -> Any:
    log.debug("Reading the model catalog of %s", launch.agent.name)
    # The launch's own files may name the patched catalog, so the original is read with none of the selection's.
    plain = plan_in(launch.directory / "catalog-source", launch.agent, folder=None, kept=None)
    plain.write_files()
    argv = [*launch.agent.command, *source.args]
    stderr = ""
    try:
        output = await process.run(argv, env=plain.env, cwd=plain.private_cwd, seconds=seconds)
        stderr = output.stderr
        catalog = json.loads(output.stdout)
        models = [model | launch.layer.catalog for model in catalog[source.models_at]]
    except (TimeoutError, ValueError, KeyError, TypeError) as error:
        raise LocumError(
            "not_isolated",
            cause=f"{launch.agent.name} did not print its model catalog, so its built-in tools cannot be removed.",
            advice=f"Check that `{shlex.join(argv)}` prints JSON.",
            output=stderr,
        ) from error
    return catalog | {source.models_at: models}
