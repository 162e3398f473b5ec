"""`locum forget`."""

from contextlib import closing
from typing import Annotated

import anyio
import typer

from locum.bridge.system import files
from locum.server.cli.log import find
from locum.server.cli.output import AsJson, out, out_json
from locum.server.core.runner import misplaced_files_dir
from locum.server.settings import Settings, load_settings
from locum.server.store.database import Store


def forget(
    conversation: Annotated[str, typer.Argument(metavar="ID", help="The conversation to delete.")],
    as_json: AsJson = False,
) -> None:
    """Delete a conversation from Locum's store, with those that its agent started."""
    forgotten = anyio.run(_forget, load_settings(), conversation)
    if as_json:
        out_json({"forgotten": forgotten})
    else:
        out(f"Forgot {', '.join(forgotten)}.")


async def _forget(settings: Settings, conversation_id: str) -> list[str]:
    with closing(Store(settings.state_dir)) as store:
        conversation = await find(store, conversation_id)
        forgotten = await store.forget(conversation.id)
    for each in forgotten:
        files.remove(misplaced_files_dir(settings.state_dir, each))
    return forgotten
