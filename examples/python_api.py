"""Ask an agent from Python, then follow up: python python_api.py QUESTION [AGENT]"""

import asyncio
import sys

from locum import Locum, LocumError


async def main(question: str, agent: str | None = None) -> int:
    async with Locum.open() as locum:
        try:
            first = await locum.ask(question, agent=agent)
            print(first.text)
            summary = await locum.ask("Say that in one sentence.", conversation=first.conversation)
        except LocumError as error:
            print(f"{error.kind}: {error.cause} {error.advice}", file=sys.stderr)
            return 1
    print(f"In short, from {summary.agent}: {summary.text}")
    return 0


if __name__ == "__main__":
    sys.exit(asyncio.run(main(*sys.argv[1:])))
