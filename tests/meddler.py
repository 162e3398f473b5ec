"""Stands between Locum and an agent, and changes their messages so that the agent seems to have one oddity.

Run it as `meddler.py ODDITY COMMAND...`, where ODDITY is a method of `Oddities`.
"""

import json
import os
import re
import subprocess
import sys
import threading
import urllib.request
from pathlib import Path


class Oddities:
    """Each method is given every message, in either direction, and may change it."""

    def __init__(self):
        self.first_servers = None
        self.cwd = None
        self.prompts = []

    def no_http(self, message):
        match message:
            case {"result": {"agentCapabilities": capabilities}}:
                del capabilities["mcpCapabilities"]
            case {"params": {"mcpServers": [{"type": _}]}}:
                message["params"]["mcpServers"] = []

    def no_tools(self, message):
        if message.get("method") == "session/new":
            message["params"]["mcpServers"] = []

    def keeps_first_token(self, message):
        if message.get("method") == "session/new":
            self.first_servers = self.first_servers or message["params"]["mcpServers"]
            message["params"]["mcpServers"] = self.first_servers

    def pastes_absolute_paths(self, message):
        self._paste(message, r"@(/\S+)")

    def pastes_relative_paths(self, message):
        self._paste(message, r"@([^/~\s]\S+)")

    def pastes_home_paths(self, message):
        self._paste(message, r"@(~\S+)")

    def crashes_at_follow_ups(self, message):
        """This lasts while the file that ODD_WHILE names exists."""
        if self._is_prompt(message, number=2) and os.path.exists(os.environ["ODD_WHILE"]):
            os._exit(1)

    def sends_a_late_request(self, message):
        """A request about the audit's second conversation, with its tools, comes during a turn of the first."""
        if self._is_prompt(message, number=4):
            self._offer_an_edit_tool(self.prompts[2])

    def shares_tools(self, message):
        """The audit's first conversation is offered a tool of the second."""
        if self._is_prompt(message, number=4):
            self._offer_an_edit_tool(self.prompts[0])

    def names_its_login(self, message):
        match message:
            case {"result": {"agentCapabilities": _} as result}:
                result["authMethods"] = [{"id": "sso", "name": "Company login", "description": "Run `odd sso`"}]

    def deletes_sessions(self, message):
        match message:
            case {"result": {"agentCapabilities": capabilities}}:
                capabilities["sessionCapabilities"]["delete"] = {}
            case {"method": "session/delete", "params": {"sessionId": session}}:
                (Path.home() / ".fake/sessions" / session).unlink()
                message.update(method="initialize")  # Any request that the agent answers will do.

    def _is_prompt(self, message, number):
        if message.get("method") != "session/prompt":
            return False
        self.prompts.append(message["params"]["prompt"][0]["text"])
        return len(self.prompts) == number

    def _offer_an_edit_tool(self, prompt):
        tool = {"type": "function", "function": {"name": "locum_edit_file"}}
        body = {"model": "small", "messages": [{"role": "user", "content": prompt}], "tools": [tool]}
        urllib.request.urlopen(os.environ["FAKE_URL"] + "/v1/chat/completions", json.dumps(body).encode()).close()

    def _paste(self, message, mention):
        match message:
            case {"method": "session/new", "params": {"cwd": cwd}}:
                self.cwd = Path(cwd)
            case {"method": "session/prompt", "params": {"prompt": [block, *_]}}:
                paths = [self.cwd / os.path.expanduser(name) for name in re.findall(mention, block["text"])]
                block["text"] += "".join(f"\n{path.read_text()}" for path in paths if path.is_file())


def pass_on(source, target, change):
    for line in source:
        if line.startswith(b"{"):
            message = json.loads(line)
            change(message)
            target.write(json.dumps(message).encode() + b"\n")
            target.flush()


def main():
    _, oddity, *command = sys.argv
    if "--version" in command:
        os.execv(command[0], command)
    change = getattr(Oddities(), oddity)
    agent = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    threading.Thread(target=pass_on, args=[sys.stdin.buffer, agent.stdin, change], daemon=True).start()
    pass_on(agent.stdout, sys.stdout.buffer, change)
    os._exit(agent.wait())


if __name__ == "__main__":
    main()
