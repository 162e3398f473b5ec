"""Running a command that starts agents, so that a signal ends them in good order."""

from collections.abc import Awaitable, Callable
from typing import TypeVar, TypeVarTuple

import anyio
import typer

from locum.bridge.errors import ungrouped
from locum.server.runtime import ENDING_SIGNALS

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


def run_until_signal(work: Callable[[*Arguments], Awaitable[T]], *arguments: *Arguments) -> T:
    """Run `work` until it ends or a signal cancels it. Further signals are ignored until its agents are gone.

    Under plain `anyio.run`, a second Ctrl-C kills the supervisors, and so leaves their agents running.
    """

    async def run() -> T:
        with anyio.open_signal_receiver(*ENDING_SIGNALS) as signals, ungrouped():

            async def exit_on_signal() -> None:
                raise typer.Exit(128 + await anext(signals))

            async with anyio.create_task_group() as tasks:
                tasks.start_soon(exit_on_signal)
                result = await work(*arguments)
                tasks.cancel_scope.cancel()
        return result

    return anyio.run(run)
