"""Ask three agents the same question at once: python second_opinion.py QUESTION [AGENT ...]"""

import os
import sys

import anyio
from mcp import Client, StdioServerParameters

# Without `env`, the MCP library withholds the variables that agents may need, such as their keys.
SERVER = StdioServerParameters(command="locum", args=["serve"], env=dict(os.environ))


async def main(question: str, *agents: str) -> None:
    async with Client(SERVER) as locum:
        # With wait=0 a call returns at once, so the agents work side by side.
        started = [
            await locum.call_tool("ask_agent", {"prompt": question, "agent": agent, "wait": 0})
            for agent in agents or ("claude", "codex", "copilot")
        ]
        for result in started:
            while (meta := result.meta["locum"])["status"] == "running":
                result = await locum.call_tool("get_answer", {"conversation": meta["conversation"]})
            print(result.content[0].text, end="\n\n")


if __name__ == "__main__":
    anyio.run(main, *sys.argv[1:])
