"""An MCP server on standard input and output, which passes every message on to Locum's endpoint on loopback.

An agent that takes no MCP server over HTTP runs this file as a script. It uses only the standard library, so that
it starts quickly. The address and the token come in variables, as other users can read a command line.
"""

import http.client
import json
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import closing
from typing import Any
from urllib.parse import urlsplit

URL_VARIABLE = "LOCUM_RELAY_URL"
TOKEN_VARIABLE = "LOCUM_RELAY_TOKEN"
VERSION_IN_META = "io.modelcontextprotocol/protocolVersion"
INTERNAL_ERROR = -32603


class StdioRelay:
    """One agent's connection to the endpoint."""

    def __init__(self, url: str, token: str) -> None:
        self._url = urlsplit(url)
        self._headers = {
            "Authorization": f"Bearer {token}",
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
        }
        self._writing = threading.Lock()

    def receive(self, line: bytes) -> None:
        """Requests run side by side. The handshake and notifications keep their order."""
        try:
            message = json.loads(line)
        except ValueError:
            return
        if not isinstance(message, dict):
            return
        if _is_request(message) and message["method"] != "initialize":
            threading.Thread(target=self._pass_on, args=[message], daemon=True).start()
        else:
            self._pass_on(message)

    def _pass_on(self, message: dict[str, Any]) -> None:
        problem = "it gave no answer"
        try:
            for reply in self._post(message):
                if "method" in reply:
                    self._write(reply)
                elif _is_request(message):
                    self._write(reply | {"id": message["id"]})  # An error at the HTTP level has no id of its own.
                    return
        except (OSError, ValueError, http.client.HTTPException) as error:
            problem = str(error)
        if _is_request(message):
            failure = {"code": INTERNAL_ERROR, "message": f"The request to Locum failed: {problem}."}
            self._write({"jsonrpc": "2.0", "id": message["id"], "error": failure})

    def _post(self, message: dict[str, Any]) -> Iterator[dict[str, Any]]:
        with closing(http.client.HTTPConnection(self._url.netloc)) as connection:
            headers = self._headers | _routing_headers(message)
            connection.request("POST", self._url.path, body=json.dumps(message), headers=headers)
            response = connection.getresponse()
            if session := response.getheader("Mcp-Session-Id"):
                self._headers = self._headers | {"Mcp-Session-Id": session}
            for document in _documents(response):
                reply = json.loads(document)
                if "jsonrpc" not in reply:
                    raise ValueError(f"HTTP {response.status}")
                yield reply

    def _write(self, message: dict[str, Any]) -> None:
        with self._writing:
            print(json.dumps(message), flush=True)


def _is_request(message: dict[str, Any]) -> bool:
    return "id" in message and "method" in message


def _routing_headers(message: dict[str, Any]) -> dict[str, str]:
    """From MCP 2026-07-28 on there is no handshake, and each request repeats parts of itself in its headers."""
    match message:
        case {"method": str(method), "params": {"_meta": dict(meta)} as params} if VERSION_IN_META in meta:
            headers = {"Mcp-Protocol-Version": str(meta[VERSION_IN_META]), "Mcp-Method": method}
            if "name" in params:
                headers["Mcp-Name"] = str(params["name"])
            return headers
    return {}


def _documents(response: http.client.HTTPResponse) -> Iterator[bytes]:
    """The JSON texts in a response. Locum's endpoint writes each event's data on one line."""
    if "text/event-stream" in response.getheader("Content-Type", ""):
        for line in response:
            if line.startswith(b"data:") and (data := line.removeprefix(b"data:").strip()):
                yield data
    elif body := response.read():
        yield body


def main() -> None:
    relay = StdioRelay(os.environ[URL_VARIABLE], os.environ[TOKEN_VARIABLE])
    for line in sys.stdin.buffer:
        relay.receive(line)


if __name__ == "__main__":
    main()
