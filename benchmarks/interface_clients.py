"""Locum's four interfaces behind the same methods, for interfaces.py. One that lacks a feature lacks the method."""

import asyncio
import json
import os
from contextlib import asynccontextmanager
from dataclasses import dataclass

from common import harness, require

from locum import Locum


@dataclass
class Turn:
    """A turn that is done, with its whole answer."""

    conversation: str
    answer: str
    changed_files: list
    data: object


class Mcp:
    """A server that is already running, over stdio or HTTP."""

    def __init__(self, locum):
        self.locum = locum

    async def ask(self, prompt, **arguments):
        result = await self._call("ask_agent", prompt=prompt, **arguments)
        require(result.status == "done", result.text)
        return Turn(result.conversation, await self.locum.whole(result), result.changed_files or [], result.data)

    async def ask_several(self, prompt, agents):
        turns = await asyncio.gather(*(self.ask(prompt, agent=agent) for agent in agents))
        return [turn.answer for turn in turns]

    async def diff(self, conversation):
        return await self._all_pages(conversation, "diff")

    async def apply(self, conversation):
        await self._call("apply_changes", conversation=conversation)

    async def undo(self, conversation):
        await self._call("apply_changes", conversation=conversation, undo=True)

    async def steps(self, conversation):
        return await self._all_pages(conversation, "steps")

    async def conversations(self):
        return [each["id"] for each in (await self._call("get_answer")).conversations]

    async def models(self, agent):
        return [model["id"] for model in (await self._call("list_models", agent=agent)).models]

    async def stop(self, conversation, _asking):
        await self._call("stop_agent", conversation=conversation)

    async def ask_until_stopped(self, prompt, conversation):
        await self._call("ask_agent", prompt=prompt, conversation=conversation)

    async def _call(self, tool, **arguments):
        result = await self.locum.call(tool, **arguments)
        require(not result.is_error, result.text)
        return result

    async def _all_pages(self, conversation, show):
        pages = [await self._call("get_answer", conversation=conversation, show=show)]
        while offset := pages[-1].next_offset:
            pages.append(await self._call("get_answer", conversation=conversation, show=show, offset=offset))
        return "".join(page.answer for page in pages)


class CommandLine:
    """A new process for each command, which starts its own agent."""

    def __init__(self, user):
        self._user = user

    async def ask(self, prompt, *, draft=False, files=(), schema=None, **arguments):
        flags = [f"--{name}={value}" for name, value in arguments.items()]
        flags += [f"--file={file}" for file in files]
        if draft:
            flags.append("--draft")
        if schema:
            schema_file = self._user.home / "schema.json"
            schema_file.write_text(schema)
            flags.append(f"--schema={schema_file}")
        result = json.loads(await self._run("ask", "--json", *flags, stdin=prompt))
        return Turn(result["conversation"], result["answer"], result.get("changed_files", []), result.get("data"))

    async def ask_several(self, prompt, agents):
        results = await self._run("ask", "--json", *(f"--agent={agent}" for agent in agents), stdin=prompt)
        return [result["answer"] for result in json.loads(results)]

    async def diff(self, conversation):
        return await self._run("diff", conversation)

    async def apply(self, conversation):
        await self._run("apply", conversation)

    async def undo(self, conversation):
        await self._run("undo", conversation)

    async def steps(self, conversation):
        return await self._run("log", conversation)

    async def conversations(self):
        return [each["id"] for each in json.loads(await self._run("log", "--json", "--last=10"))]

    async def models(self, agent):
        return [model["id"] for model in json.loads(await self._run("models", agent, "--json"))["models"]]

    async def stop(self, conversation, _asking):
        await self._run("stop", conversation)

    async def ask_until_stopped(self, prompt, conversation):
        await self._user.run("ask", f"--conversation={conversation}", prompt)

    async def forget(self, conversation):
        await self._run("forget", conversation)

    async def _run(self, *arguments, stdin=""):
        done = await self._user.run(*arguments, stdin=stdin.encode())
        require(done.returncode == 0, done.stderr)
        return done.stdout


class Python:
    """A `Locum` that is already open in this process."""

    def __init__(self, locum):
        self._locum = locum
        self.diff = locum.diff
        self.apply = locum.apply
        self.undo = locum.undo

    async def ask(self, prompt, **arguments):
        result = await self._locum.ask(prompt, **arguments)
        require(result.status == "done", result.reason)
        return Turn(result.conversation, result.text, result.changed_files, result.data)

    ask_several = Mcp.ask_several

    async def models(self, agent):
        return [model.id for model in (await self._locum.list_models(agent)).models]

    async def stop(self, _conversation, asking):
        asking.cancel()
        await asyncio.wait([asking])

    async def ask_until_stopped(self, prompt, conversation):
        await self._locum.ask(prompt, conversation=conversation)


@asynccontextmanager
async def all_interfaces(user: harness.User):
    """Each interface by its name. They share one store. This process takes on the user's environment."""
    os.environ.clear()
    os.environ.update(user.env)
    async with user.stdio() as stdio, user.http() as http, Locum.open(roots=[user.project]) as python:
        yield {"stdio": Mcp(stdio), "HTTP": Mcp(http), "Command line": CommandLine(user), "Python": Python(python)}
