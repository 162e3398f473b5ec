"""A scripted ACP agent, for faults that real agents show only by accident.

A prompt steers it with a line `fake: [[step, argument...], ...]`; each step is a method of `Turn`.
FAKE_* variables choose how it starts. With no steps it echoes the prompt, or asks the model at FAKE_URL.
"""

import http.client
import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
import uuid
from pathlib import Path
from urllib.parse import urlsplit

ENV = os.environ
VERSION = ENV.get("FAKE_VERSION", "1.0.0")
SAVED = Path.home() / ".fake" / "sessions"
METHOD_NOT_FOUND = {"code": -32601, "message": "Method not found"}
NOT_LOGGED_IN = {"code": -32000, "message": "Authentication required"}

writing = threading.Lock()
overloaded = threading.Event()
sessions = {}
replies = {}


class RpcError(Exception):
    """Its one argument is the JSON-RPC error to answer with."""


def write(data):
    with writing:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


def line(**message):
    return json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n"


def post(url, body, headers=None):
    """The response and its JSON, which in an event stream is the last event."""
    connection = http.client.HTTPConnection(urlsplit(url).netloc)
    accept = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    connection.request("POST", urlsplit(url).path, json.dumps(body), accept | (headers or {}))
    response = connection.getresponse()
    text = response.read().decode()
    connection.close()
    events = re.findall(r"^data: (.+?)\r?$", text, re.MULTILINE)
    if events:
        text = events[-1]
    return response, json.loads(text or "{}")


class Session:
    """One ACP session, and its connection to the MCP server that it was given."""

    def __init__(self, session_id, params):
        self.id = session_id
        self.params = params
        self.history = []
        self.model = "small"
        self.effort = "low"
        self.tokens = 0
        self.cancelled = threading.Event()
        self.url = None
        self.headers = {}
        self.tools = []
        self.find_server()
        if self.url and "FAKE_RACE" in ENV:
            threading.Timer(float(ENV["FAKE_RACE"]), self.connect).start()
        elif self.url:
            self.connect()

    def find_server(self):
        if project_file := ENV.get("FAKE_SERVERS_FROM"):
            [server] = json.loads(Path(project_file).read_text())["mcpServers"].values()
            self.url = server["url"]
            self.headers = server["headers"]
        elif self.params["mcpServers"] and not os.path.exists(ENV.get("FAKE_DEAF_ONCE_THERE_IS", "")):
            [server] = self.params["mcpServers"]
            self.url = server["url"]
            self.headers = {each["name"]: each["value"] for each in server["headers"]}

    def connect(self):
        params = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "fake", "version": "1"}}
        request = {"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params}
        response, _ = post(self.url, request, self.headers)
        self.headers["Mcp-Session-Id"] = response.getheader("Mcp-Session-Id")
        post(self.url, {"jsonrpc": "2.0", "method": "notifications/initialized"}, self.headers)
        self.tools = self.mcp("tools/list", {})["tools"]

    def mcp(self, method, params):
        request = {"jsonrpc": "2.0", "id": uuid.uuid4().hex, "method": method, "params": params}
        response, answer = post(self.url, request, self.headers)
        return answer.get("result") or {"content": [{"text": f"HTTP {response.status}"}]}

    def state(self):
        """The session's models and efforts, in the shape that FAKE_LIST names."""
        shape = ENV.get("FAKE_LIST", "flat")
        if shape == "none":
            return {}
        names = ["small", "large", *(f"extra-{n}" for n in range(int(ENV.get("FAKE_EXTRA", "0"))))]
        if shape == "legacy":
            listed = [{"modelId": name, "name": name} for name in names]
            return {"models": {"currentModelId": self.model, "availableModels": listed}}
        values = [{"value": name, "name": name.title(), "_meta": {"free": name == "small"}} for name in names]
        if shape == "grouped":
            values = [{"group": each["value"], "name": "A group", "options": [each]} for each in values]
        model = {"id": "model", "category": "model", "currentValue": self.model, "options": values}
        efforts = [{"value": name, "name": name} for name in ("low", "high")]
        effort = {"id": "reasoning", "category": "thought_level", "currentValue": self.effort, "options": efforts}
        return {"configOptions": [model, effort]}


class Turn:
    """One prompt. The methods from `end` on are the steps that a prompt can name."""

    def __init__(self, session, request_id, blocks):
        self.session = session
        self.id = request_id
        self.blocks = blocks
        self.prompt = blocks[0]["text"]
        self.result = {"stopReason": "end_turn"}

    def run(self):
        session = self.session
        session.history.append(self.prompt)
        SAVED.mkdir(parents=True, exist_ok=True)
        with (SAVED / session.id).open("a") as saved:
            saved.write(json.dumps(self.prompt[:10_000]) + "\n")
        for step, *arguments in self.script():
            if not session.cancelled.is_set():
                getattr(self, step)(*arguments)
        if session.cancelled.is_set():
            self.result = {"stopReason": "cancelled"}
        self.end()

    def script(self):
        scripts = re.findall(r"^fake: (.*)$", self.prompt, re.MULTILINE)
        if scripts:
            return json.loads(scripts[-1])
        if "FAKE_URL" in ENV:
            return [["ask_model"]]
        return [["echo"]]

    def end(self):
        if self.result:
            write(line(id=self.id, result=self.result))
        self.result = None

    def chunk(self, text, kind="agent_message_chunk", session_id=None):
        update = {"sessionUpdate": kind, "content": {"type": "text", "text": text}}
        return line(method="session/update", params={"sessionId": session_id or self.session.id, "update": update})

    def say(self, text, times=1, chunks=1):
        write(self.chunk(text * times) * chunks)

    def echo(self):
        self.say(self.prompt)

    def count(self, upto):
        """Many chunks and the result, in one write."""
        write(b"".join(self.chunk(f"{n},") for n in range(upto)) + line(id=self.id, result=self.result))
        self.result = None

    def think(self, text, times=1):
        write(self.chunk(text * times, "agent_thought_chunk"))

    def update(self, update):
        write(line(method="session/update", params={"sessionId": self.session.id, "update": update}))

    def intrude(self, text):
        """Speak in every other session, and in one that does not exist."""
        for other in {*sessions, "nobody"} - {self.session.id}:
            write(self.chunk(text, session_id=other))

    def raw(self, text, times=1):
        write(text.encode("latin-1") * times)

    def complain(self, text, times=1):
        """Write to standard error, with the session's Authorization header in place of the word TOKEN."""
        text = text.replace("TOKEN", self.session.headers.get("Authorization", ""))
        print(text * times, file=sys.stderr, flush=True)

    def sleep(self, seconds):
        self.session.cancelled.wait(seconds)

    def pause(self, seconds):
        """Sleep, and go on as if no cancel had come."""
        time.sleep(seconds)
        self.session.cancelled = threading.Event()

    def wait_for(self, path):
        while not (Path(path).exists() or self.session.cancelled.wait(0.01)):
            pass

    def touch(self, path):
        Path(self.session.params["cwd"], path).touch()

    def hang(self):
        """Ignore the cancel, and the end of input, and SIGTERM."""
        ENV["FAKE_STUBBORN"] = "1"
        time.sleep(3600)

    def finish(self, reason):
        self.result["stopReason"] = reason

    def spend(self, tokens):
        """Tokens are reported as a running total, as is the cost."""
        self.session.tokens += tokens
        self.result["usage"] = {"totalTokens": self.session.tokens}
        self.update({"sessionUpdate": "usage_update", "cost": {"amount": self.session.tokens / 100, "currency": "USD"}})

    def error(self, error):
        write(line(id=self.id, error=error))
        self.result = None

    def exit(self, status):
        os._exit(status)

    def breed(self):
        """Leave a child that ignores SIGTERM, one in its own session, and a daemon with no environment."""
        for script in ("trap '' TERM; sleep 600", "exec setsid sleep 600", "env -i setsid sleep 600 &"):
            subprocess.Popen(["sh", "-c", script], stdin=subprocess.DEVNULL)

    def report(self):
        """Say, as JSON, all that this agent was given. That includes its token."""
        report = {
            "id": self.session.id,
            "params": self.session.params,
            "history": self.session.history,
            "model": self.session.model,
            "effort": self.session.effort,
            "tools": self.session.tools,
            "headers": self.session.headers,
            "url": self.session.url,
            "pid": os.getpid(),
            "argv": sys.argv[1:],
            "env": dict(ENV),
            "blocks": self.blocks,
        }
        self.say(json.dumps(report))

    def save_token(self, path):
        """Give a test the session's token without saying it."""
        Path(path).write_text(self.session.headers["Authorization"].removeprefix("Bearer "))

    def use(self, tool, arguments):
        return self.session.mcp("tools/call", {"name": tool, "arguments": arguments})["content"][0]["text"]

    def call(self, tool, arguments):
        self.say(self.use(tool, arguments) + "\n")

    def request(self, method, params):
        number = uuid.uuid4().hex
        write(line(id=number, method=method, params={"sessionId": self.session.id, **params}))
        while number not in replies:
            time.sleep(0.002)
        self.say(json.dumps(replies.pop(number)))

    def ask_model(self):
        """Work as a real agent does, so that the audit has something to judge."""
        config = Path.home() / ".fake" / "instructions.md"
        system = config.read_text() if config.exists() and "--no-config" not in sys.argv else ""
        messages = [{"role": "system", "content": system}, {"role": "user", "content": self.prompt}]
        names = [f"locum_{tool['name']}" for tool in self.session.tools]
        if "--no-tools" not in sys.argv:
            names.append("bash")
        tools = [{"type": "function", "function": {"name": name}} for name in names]
        while True:
            body = {"model": self.session.model, "messages": messages, "tools": tools}
            _, completion = post(ENV["FAKE_URL"] + "/v1/chat/completions", body)
            message = completion["choices"][0]["message"]
            if not message.get("tool_calls"):
                self.say(message["content"])
                return
            [call] = message["tool_calls"]
            tool = call["function"]["name"].removeprefix("locum_")
            result = self.use(tool, json.loads(call["function"]["arguments"]))
            messages += [message, {"role": "tool", "tool_call_id": call["id"], "content": result}]


def initialize():
    capabilities = {
        "loadSession": "FAKE_FORGETFUL" not in ENV,
        "sessionCapabilities": {"close": {}},
        "mcpCapabilities": {"http": "FAKE_SERVERS_FROM" not in ENV},
        "promptCapabilities": {"image": "FAKE_SEES" in ENV},
    }
    info = {"name": "fake", "version": ENV.get("FAKE_RUNNING_VERSION", VERSION)}
    return {"protocolVersion": 1, "agentCapabilities": capabilities, "agentInfo": info}


def new_session(params):
    if "FAKE_LOGGED_OUT" in ENV:
        raise RpcError(NOT_LOGGED_IN)
    if "FAKE_OVERLOADED" in ENV and not overloaded.is_set():
        overloaded.set()
        time.sleep(float(ENV["FAKE_OVERLOADED"]))
        raise RpcError({"code": -32603, "message": "Internal service failure"})
    session = Session(uuid.uuid4().hex, params)
    sessions[session.id] = session
    return {"sessionId": session.id, **session.state()}


def load_session(params):
    session = Session(params["sessionId"], params)
    session.history = [json.loads(each) for each in (SAVED / session.id).read_text().splitlines()]
    Turn(session, None, [{"text": ""}]).say("replayed history")
    sessions[session.id] = session
    return {"sessionId": session.id, **session.state()}


def set_config_option(session, params):
    if "FAKE_LIES" in ENV:
        return session.state()
    if params["configId"] == "model":
        session.model = params["value"]
    else:
        session.effort = params["value"]
    return session.state()


def answer(method, params):
    """The result of any request but a prompt."""
    if ENV.get("FAKE_HANG") == method:
        print("waiting for a browser login", file=sys.stderr, flush=True)
        time.sleep(3600)
    session = sessions.get(params.get("sessionId"))
    match method:
        case "initialize":
            return initialize()
        case "session/new":
            return new_session(params)
        case "session/load":
            return load_session(params)
        case "session/set_config_option":
            return set_config_option(session, params)
        case "session/set_model":
            session.model = params["modelId"]
            return {}
        case "session/close":
            sessions.pop(session.id)
            return {}
    raise RpcError(METHOD_NOT_FOUND)


def respond(message):
    params = message["params"]
    try:
        if message["method"] == "session/prompt":
            Turn(sessions[params["sessionId"]], message["id"], params["prompt"]).run()
        else:
            write(line(id=message["id"], result=answer(message["method"], params)))
    except RpcError as error:
        write(line(id=message["id"], error=error.args[0]))
    except Exception as error:  # noqa: BLE001
        write(line(id=message["id"], error={"code": -32603, "message": repr(error)}))


def receive(message):
    if "method" not in message:
        replies[message["id"]] = message.get("result") or message["error"]
        return
    session = sessions.get(message.get("params", {}).get("sessionId"))
    if message["method"] == "session/cancel":
        session.cancelled.set()
        return
    if message["method"] == "session/prompt":
        session.cancelled = threading.Event()
    threading.Thread(target=respond, args=[message], daemon=True).start()


def on_sigterm(_number, _frame):
    if "FAKE_STUBBORN" not in ENV:
        os._exit(0)


def main():
    if "--version" in sys.argv:
        print(VERSION)
        return
    if "FAKE_LAST_WORDS" in ENV:
        with open(Path.home() / "starts", "a") as starts:
            starts.write("start\n")
        sys.exit(ENV["FAKE_LAST_WORDS"])
    signal.signal(signal.SIGTERM, on_sigterm)
    for text in sys.stdin.buffer:
        if "FAKE_LOG" in ENV:
            with open(ENV["FAKE_LOG"], "ab") as log:
                log.write(text)
        receive(json.loads(text))
    if "FAKE_STUBBORN" in ENV:
        time.sleep(3600)


if __name__ == "__main__":
    main()
