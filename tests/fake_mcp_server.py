"""An MCP server for the faults that real ones show only by accident. Each tool is a function in `TOOLS`.

Run as a program, it speaks on stdio, and takes a JSON object of options. `serving_http` serves it in a thread.
"""

import json
import os
import sys
import threading
import time
import uuid
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PAGE_SIZE = 2


def text(words):
    return {"content": [{"type": "text", "text": words}]}


def report(arguments):
    return text(json.dumps({"arguments": arguments, "pid": os.getpid(), "cwd": os.getcwd(), "env": dict(os.environ)}))


def wait_for(arguments):
    while not Path(arguments["path"]).exists():
        time.sleep(0.01)
    return text("waited")


TOOLS = {
    "echo": lambda arguments: text(arguments["text"] * arguments.get("times", 1)),
    "give": lambda arguments: arguments["result"],
    "report": report,
    "wait_for": wait_for,
    "freeze": wait_for,
    "die": lambda _: os._exit(3),
    "erase": lambda _: text("erased"),
}
LISTING = [
    {"name": name, "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": name != "erase"}}
    for name in TOOLS
]


def config(tools=None, timeout=60, env=None, **options):
    """The table for this server in Locum's config."""
    table = {"command": [sys.executable, "-I", "-S", __file__, json.dumps(options)], "timeout": timeout}
    return table | {"env": env or {}} | ({} if tools is None else {"tools": tools})


def answer(message, options):
    """The response to a request, or None for a notification."""
    if log := options.get("log"):
        with open(log, "a") as file:
            print(message["method"], message.get("params", {}).get("name", ""), file=file)
    if "id" not in message:
        return None
    try:
        outcome = {"result": result_of(message["method"], message.get("params", {}), options)}
    except KeyError as error:
        outcome = {"error": {"code": -32602, "message": f"Missing {error}."}}
    return {"jsonrpc": "2.0", "id": message["id"], **outcome}


def result_of(method, params, options):
    if options.get("modern"):
        if method == "initialize":
            raise KeyError("the protocol's version")
        about = {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}
        result = about if method == "server/discover" else result_of(method, params, {})
        return result | {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
    if method == "initialize":
        about = {"name": "fake", "version": "1"}
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
    if method == "tools/list":
        listing = options.get("listing", LISTING)
        start = int(params.get("cursor", 0))
        end = start + PAGE_SIZE
        has_more = end < len(listing) or options.get("endless")
        return {"tools": listing[start:end]} | ({"nextCursor": str(end)} if has_more else {})
    if params["name"] in TOOLS:
        return TOOLS[params["name"]](params["arguments"])
    return text(json.dumps([params["name"], params["arguments"]]))


@contextmanager
def serving_http(token, *, as_events):
    """Yields the server. Its `sessions` are the ids that it knows, and its `url` is its address."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            session = self.headers["Mcp-Session-Id"]
            if self.headers["Authorization"] != f"Bearer {token}":
                return self.send_error(401)
            if session and session not in server.sessions:
                return self.send_error(server.status_for_unknown_session)
            session = session or uuid.uuid4().hex
            server.sessions.add(session)
            response = answer(message, {})
            self.send_response(200 if response else 202)
            self.send_header("Content-Type", "text/event-stream" if as_events else "application/json")
            self.send_header("Mcp-Session-Id", session)
            self.end_headers()
            if response:
                body = f"data: {json.dumps(response)}\n\n" if as_events else json.dumps(response)
                with suppress(ConnectionError):
                    self.wfile.write(body.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.sessions = set()
        server.status_for_unknown_session = 404
        server.url = f"http://127.0.0.1:{server.server_port}/mcp"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()


def main():
    options = json.loads(sys.argv[1])
    writing = threading.Lock()

    def respond(message):
        if response := answer(message, options):
            with writing:
                print(json.dumps(response), flush=True)

    if "crash" in options:
        sys.exit(f"{options['crash']} {os.environ.get('DOCS_KEY', '')}")
    print("A banner.", json.dumps({"level": "info"}), sep="\n", flush=True)
    for line in sys.stdin:
        message = json.loads(line)
        if options.get("deaf"):
            continue
        if message.get("params", {}).get("name") == "freeze":
            respond(message)
        else:
            threading.Thread(target=respond, args=[message], daemon=True).start()
    time.sleep(600)  # Like many servers, it does not end with its input.


if __name__ == "__main__":
    main()
