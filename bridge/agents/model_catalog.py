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
from locum.bridge.style.template import Expander
from locum.bridge.system import files, process
from locum.bridge.system.cache import Cache, digest

log = logging.getLogger(__name__)

# A subscription's catalog also changes on the provider's side, where no cache key can see it.
MAX_CATALOG_AGE = 24 * 3600


async def write_catalog(launch: Launch, cache: Cache, seconds: float) -> None:
    """Write catalog.json in the private directory, if the launch changes the catalog."""
    source = launch.agent.style.acp.catalog_from
    if not source or not launch.layer.catalog:
        return
    produce = partial(_patched_catalog, launch, source, seconds)
    try:
        catalog = await cache.remember(_key(launch), produce, MAX_CATALOG_AGE)
    except _NotFetched as failure:
        catalog = failure.built_in
    write_all(launch.directory, {"catalog.json": catalog})


def is_provisional(launch: Launch, cache: Cache) -> bool:
    """Whether an agent that has been started got its built-in catalog, as the account's could not be fetched."""
    if not launch.agent.style.acp.catalog_from or not launch.layer.catalog:
        return False
    return cache.get(_key(launch), MAX_CATALOG_AGE) is None


class _NotFetched(Exception):
    """The agent's built-in catalog serves one process, and is not cached."""

    def __init__(self, built_in: Any) -> None:
        super().__init__()
        self.built_in = built_in


def _key(launch: Launch) -> str:
    return digest("catalog", launch.agent.version, launch.config_key, launch.layer.catalog)


async def _patched_catalog(launch: Launch, source: CatalogSource, seconds: float) -> Any:
    log.debug("Reading the model catalog of %s", launch.agent.name)
    # The launch's own files may name the patched catalog, so the original is read with none of the selection's.
    directory = launch.directory / "catalog-source"
    plain = plan_in(directory, launch.agent, folder=None, kept=None, project=launch.project)
    plain.write_files()
    fetched = None
    if source.fetches_with and source.fetches_to and launch.agent.expander().look_up(source.fetches_with):
        fetched = directory / Expander(plain.env).text(source.fetches_to)
    # A copy that is left from another day, or from another account, would hide a failure.
    if fetched and fetched.is_relative_to(directory):
        files.remove(fetched)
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
    patched = catalog | {source.models_at: models}
    if fetched and not fetched.exists():
        log.debug("%s could not fetch its account's catalog", launch.agent.name)
        raise _NotFetched(patched)
    return patched
