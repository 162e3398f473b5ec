"""Asking an agent whether a model takes images. Some agents drop an image, unsaid, for a model that does not."""

import json
import logging
import re
import tempfile

from anyio import to_thread

from locum.bridge.acp.connection import Connection
from locum.bridge.acp.jsonrpc import RpcError
from locum.bridge.style.answer_quirks import ImageCheck
from locum.bridge.system import process

log = logging.getLogger(__name__)

LISTING_SECONDS = 30


async def is_text_only(connection: Connection, model: str | None) -> bool:
    """False also where the agent does not say."""
    check = connection.launch.agent.style.acp.image_check
    if not (check and model):
        return False
    try:
        listing = await _list_models(connection, check)
    except (RpcError, OSError) as error:
        log.debug("cannot tell whether %s takes images: %r", model, error)
        return False
    return re.search(check.text_only.replace("{model}", re.escape(model)), listing) is not None


async def _list_models(connection: Connection, check: ImageCheck) -> str:
    if check.method:
        return json.dumps(await connection.call(check.method, {}), ensure_ascii=False)
    launch = connection.launch
    # An agent may exit before a pipe has taken all of a long list, so the list goes to a private file.
    with tempfile.NamedTemporaryFile(prefix="models-", dir=launch.directory) as listing:
        argv = ["/bin/sh", "-c", 'exec "$@" > "$0"', listing.name, *launch.agent.command, *check.args]
        await process.run(argv, env=launch.env, cwd=launch.private_cwd, seconds=LISTING_SECONDS)
        return (await to_thread.run_sync(listing.read)).decode(errors="replace")
