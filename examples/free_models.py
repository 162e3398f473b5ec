"""Ask on a model picked by its `_meta`: python free_models.py QUESTION [AGENT KEY VALUE]"""

import os
import sys

import anyio
from mcp import Client, StdioServerParameters

SERVER = StdioServerParameters(command="locum", args=["serve"], env=dict(os.environ))


# A Copilot subscription marks each model with its multiplier, and 0x uses no premium request.
async def main(question: str, agent: str = "copilot", key: str = "copilotUsage", value: str = "0x") -> str | None:
    async with Client(SERVER) as locum:
        listing = await locum.call_tool("list_models", {"agent": agent})
        if listing.is_error:
            return listing.content[0].text
        models = listing.meta["locum"]["models"]
        free = [model["id"] for model in models if str(model.get("_meta", {}).get(key)) == value]
        if not free:
            return f"No model of {agent} has {key} = {value}, so nothing was asked."
        print("free:", ", ".join(free))

        result = await locum.call_tool("ask_agent", {"prompt": question, "agent": agent, "model": free[0]})
        while (meta := result.meta["locum"])["status"] == "running":
            result = await locum.call_tool("get_answer", {"conversation": meta["conversation"]})
        print(result.content[0].text)
        return None


if __name__ == "__main__":
    sys.exit(anyio.run(main, *sys.argv[1:]))
