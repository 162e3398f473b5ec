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
writing = threading.Lock()
sessions, replies = {}, {}


def write(data):
    with writing:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


def line(**message):
    return json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n"


def post(url, body, headers=None):
    connection = http.client.HTTPConnection(urlsplit(url).netloc)
    accept = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    connection.request("POST", urlsplit(url).path, json.dumps(body), accept | (headers or {}))
    response = connection.getresponse()
    text = response.read().decode()
    connection.close()
    events = re.findall(r"^data: (.+?)\r?$", text, re.MULTILINE)
    return response, json.loads(events[-1] if events else text or "{}")


class Session:
    def __init__(self, session_id, params):
        self.id, self.params, self.history = session_id, params, []
        self.model, self.effort, self.tokens = "small", "low", 0
        self.cancelled = threading.Event()
        self.url, self.headers, self.tools = None, {}, []
        if project_file := ENV.get("FAKE_SERVERS_FROM"):
            [server] = json.loads(Path(project_file).read_text())["mcpServers"].values()
            self.url, self.headers = server["url"], server["headers"]
        elif params["mcpServers"] and not ENV.get("FAKE_DEAF"):
            [server] = params["mcpServers"]
            self.url, self.headers = server["url"], {each["name"]: each["value"] for each in server["headers"]}
        if self.url:
            threading.Timer(float(ENV["FAKE_RACE"]), self.connect).start() if "FAKE_RACE" in ENV else self.connect()

    def connect(self):
        hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "fake", "version": "1"}}
        response, _ = post(self.url, {"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello}, self.headers)
        self.headers["Mcp-Session-Id"] = response.getheader("Mcp-Session-Id")
        post(self.url, {"jsonrpc": "2.0", "method": "notifications/initialized"}, self.headers)
        self.tools = self.mcp("tools/list", {})["tools"]

    def mcp(self, method, params):
        request = {"jsonrpc": "2.0", "id": uuid.uuid4().hex, "method": method, "params": params}
        response, answer = post(self.url, request, self.headers)
        return answer.get("result") or {"content": [{"text": f"HTTP {response.status}"}]}

    def state(self):
        shape = ENV.get("FAKE_LIST", "flat")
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
        return {} if shape == "none" else {"configOptions": [model, effort]}


class Turn:
    def __init__(self, session, request_id, blocks):
        self.session, self.id, self.blocks = session, request_id, blocks
        self.prompt = blocks[0]["text"]
        self.result = {"stopReason": "end_turn"}

    def run(self):
        session = self.session
        session.history.append(self.prompt)
        SAVED.mkdir(parents=True, exist_ok=True)
        with (SAVED / session.id).open("a") as saved:
            saved.write(json.dumps(self.prompt[:10_000]) + "\n")
        scripts = re.findall(r"^fake: (.*)$", self.prompt, re.MULTILINE)
        for step, *arguments in (
            json.loads(scripts[-1]) if scripts else [["think_for_real" if "FAKE_URL" in ENV else "echo"]]
        ):
            if not session.cancelled.is_set():
                getattr(self, step)(*arguments)
        if session.cancelled.is_set():
            self.result = {"stopReason": "cancelled"}
        self.end()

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
        print(text.replace("TOKEN", self.session.headers.get("Authorization", "")) * times, file=sys.stderr, flush=True)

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
        session = self.session
        facts = {
            key: getattr(session, key)
            for key in ("id", "params", "history", "model", "effort", "tools", "headers", "url")
        }
        self.say(
            json.dumps(facts | {"pid": os.getpid(), "argv": sys.argv[1:], "env": dict(ENV), "blocks": self.blocks})
        )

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

    def think_for_real(self):
        config = Path.home() / ".fake" / "instructions.md"
        system = config.read_text() if config.exists() and "--no-config" not in sys.argv else ""
        messages = [{"role": "system", "content": system}, {"role": "user", "content": self.prompt}]
        names = [f"locum_{tool['name']}" for tool in self.session.tools] + ["bash"] * ("--no-tools" not in sys.argv)
        tools = [{"type": "function", "function": {"name": name}} for name in names]
        while True:
            body = {"model": self.session.model, "messages": messages, "tools": tools}
            message = post(ENV["FAKE_URL"] + "/v1/chat/completions", body)[1]["choices"][0]["message"]
            if not message.get("tool_calls"):
                return self.say(message["content"])
            [call] = message["tool_calls"]
            result = self.use(
                call["function"]["name"].removeprefix("locum_"), json.loads(call["function"]["arguments"])
            )
            messages += [message, {"role": "tool", "tool_call_id": call["id"], "content": result}]


def answer(method, params):
    if ENV.get("FAKE_HANG") == method:
        print("waiting for a browser login", file=sys.stderr, flush=True)
        time.sleep(3600)
    session = sessions.get(params.get("sessionId"))
    match method:
        case "initialize":
            abilities = {"loadSession": "FAKE_FORGETFUL" not in ENV, "sessionCapabilities": {"close": {}}}
            abilities["mcpCapabilities"] = {"http": "FAKE_SERVERS_FROM" not in ENV}
            abilities["promptCapabilities"] = {"image": "FAKE_SEES" in ENV}
            info = {"name": "fake", "version": ENV.get("FAKE_RUNNING_VERSION", VERSION)}
            return {"protocolVersion": 1, "agentCapabilities": abilities, "agentInfo": info}
        case "session/new" if "FAKE_LOGGED_OUT" in ENV:
            raise LookupError({"code": -32000, "message": "Authentication required"})
        case "session/new" | "session/load":
            session = Session(params.get("sessionId") or uuid.uuid4().hex, params)
            if method == "session/load":
                session.history = [json.loads(each) for each in (SAVED / session.id).read_text().splitlines()]
                Turn(session, None, [{"text": ""}]).say("replayed history")
            sessions[session.id] = session
            return {"sessionId": session.id, **session.state()}
        case "session/set_config_option":
            if "FAKE_LIES" not in ENV:
                setattr(session, "model" if params["configId"] == "model" else "effort", params["value"])
            return session.state()
        case "session/set_model":
            session.model = params["modelId"]
            return {}
        case "session/close":
            sessions.pop(session.id)
            return {}
    raise LookupError({"code": -32601, "message": "Method not found"})


def respond(message):
    method, params = message["method"], message["params"]
    try:
        if method == "session/prompt":
            Turn(sessions[params["sessionId"]], message["id"], params["prompt"]).run()
        else:
            write(line(id=message["id"], result=answer(method, params)))
    except Exception as error:  # noqa: BLE001
        known = error.args and isinstance(error.args[0], dict)
        write(line(id=message["id"], error=error.args[0] if known else {"code": -32603, "message": repr(error)}))


def main():
    if "--version" in sys.argv:
        return print(VERSION)
    signal.signal(signal.SIGTERM, lambda *_: "FAKE_STUBBORN" in ENV or os._exit(0))
    for text in sys.stdin.buffer:
        if "FAKE_LOG" in ENV:
            with open(ENV["FAKE_LOG"], "ab") as log:
                log.write(text)
        message = json.loads(text)
        session = sessions.get(message.get("params", {}).get("sessionId"))
        if "method" not in message:
            replies[message["id"]] = message.get("result") or message["error"]
        elif message["method"] == "session/cancel":
            session.cancelled.set()
        else:
            if message["method"] == "session/prompt":
                session.cancelled = threading.Event()
            threading.Thread(target=respond, args=[message], daemon=True).start()
    if "FAKE_STUBBORN" in ENV:
        time.sleep(3600)


if __name__ == "__main__":
    main()
