"""Ask through a running `locum serve --http`: LOCUM_TOKEN=... python over_http.py URL QUESTION"""

import os
import sys

import anyio
import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client


async def main(url: str, question: str) -> None:
    headers = {"Authorization": f"Bearer {os.environ['LOCUM_TOKEN']}"}
    async with (
        # The timeout outlasts the server's `wait`. No proxy is used, as it would see the token.
        httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as http,
        Client(streamable_http_client(url, http_client=http)) as locum,
    ):
        result = await locum.call_tool("ask_agent", {"prompt": question})
        while (meta := result.meta["locum"])["status"] == "running":
            result = await locum.call_tool("get_answer", {"conversation": meta["conversation"]})
        print(result.content[0].text)


if __name__ == "__main__":
    anyio.run(main, *sys.argv[1:])
