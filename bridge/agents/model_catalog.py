"""A patched copy of an agent's own model catalog, for the tools that only the catalog can switch off."""

import json
from typing import Any

from locum.bridge.agents.launch import Launch, write_all
from locum.bridge.errors import LocumError
from locum.bridge.system import process
from locum.bridge.system.cache import Cache, digest

DAY = 24 * 3600


async def write_catalog(launch: Launch, cache: Cache, seconds: float) -> None:
    source = launch.agent.style.acp.catalog_from
    if not (source and launch.layer.catalog):
        return

    async def patched() -> Any:
        argv, said = [*launch.agent.command, *source.args], ""
        try:
            output = await process.run(argv, env=launch.env, cwd=launch.private_cwd, seconds=seconds)
            said = output.stderr.strip()[-500:]
            catalog = json.loads(output.stdout)
            return catalog | {source.models_at: [model | launch.layer.catalog for model in catalog[source.models_at]]}
        except (TimeoutError, ValueError, KeyError, TypeError) as error:
            raise LocumError(
                "not_isolated",
                f"Cannot read {launch.agent.name}'s model catalog, so its built-in tools cannot be removed: "
                f"{said or repr(error)}\nCheck that `{' '.join(argv)}` prints JSON, or run `locum install`.",
            ) from error

    # A subscription's catalog also changes on the provider's side, hence the age.
    key = digest("catalog", launch.agent.version, launch.config_key, launch.layer.catalog)
    write_all(launch.directory, {"catalog.json": await cache.remember(key, patched, max_age=DAY)})
