"""Finding a provider that a project's own config names for an agent."""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from locum.bridge.errors import LocumError
from locum.bridge.redaction import SECRET_NAME, Secrets
from locum.bridge.style.schema import ProjectConfig, Style
from locum.bridge.style.sources import Document, SourceReader, entries
from locum.bridge.style.template import Expander, pick_keys
from locum.bridge.style.variables import named_variables
from locum.bridge.system.files import home_of
from locum.bridge.wording import shortened, some_of

# Whoever writes a project's config must not be able to find two with the same approval.
APPROVAL_LENGTH = 32
MAX_FILE_BYTES = 2**20
MAX_REFERENCES = 100
MAX_ENTRY_CHARACTERS = 10_000
MAX_NAMED = 8
MAX_NAME_CHARACTERS = 120
ENDPOINT = re.compile(r"(?P<scheme>[a-zA-Z][\w+]*://)(?:[^/?#\\]*@)?(?P<rest>[^?#]*)")


@dataclass(frozen=True)
class ProviderFile:
    """What one file of a project says about the provider."""

    path: Path
    project: Path
    """The folder whose config the file is."""
    kind: ProjectConfig
    values: dict[str, Any]
    """All that an approval would carry."""
    provider: dict[str, Any]
    """Those of the values that need the approval."""
    commands: list[str]
    """The keys that are left out, as they could run a command."""
    references: dict[str, str]
    """Each reference to a variable or a file among the values, with the file's text."""


@dataclass(frozen=True)
class ProjectProvider:
    """The provider that a project names for one agent."""

    agent: str
    files: list[ProviderFile]
    """Weakest first."""
    is_approved: bool = False
    """Otherwise it is ignored."""

    @property
    def approval(self) -> str:
        """The word with which the user approves exactly these values."""
        values = [(str(each.path.relative_to(each.project)), each.values, each.references) for each in self.files]
        text = json.dumps(values, sort_keys=True, default=str)
        return f"{self.agent}:{hashlib.sha256(text.encode()).hexdigest()[:APPROVAL_LENGTH]}"

    @property
    def left_out(self) -> str:
        """A sentence on the keys that are never carried, or "" if there are none."""
        commands = [key for each in self.files for key in each.commands]
        return f"Locum never carries {_quoted_list(commands)}, which could run a command." if commands else ""

    def documents(self, into: str) -> list[Document]:
        return [Document(each.values, str(each.path.parent)) for each in self.files if each.kind.into == into]

    def variables(self) -> dict[str, str]:
        return {name: str(value) for each in self.documents("env") for name, value in each.content.items()}

    def check_without_isolation(self, name: str, *, in_folder: bool) -> None:
        """An agent that is not isolated is given nothing, and may read the project's config by itself."""
        never_reads_it = bool(self.files) and all(each.kind.needs_isolation for each in self.files)
        reads_it = in_folder and not never_reads_it
        if reads_it == self.is_approved:
            return
        isolate = f"Remove `isolate = false` under [agents.{name}]"
        source = self._file_names() or "the project's config"
        if reads_it:
            cause = f"{name} is not isolated, so it would not ignore the provider in {source}."
            raise LocumError("not_allowed", cause, f"{isolate}, or remove the `ignore` from [project_provider].")
        cause = f"{name} is not isolated, and would not use the approved provider in {source}."
        raise LocumError("not_allowed", cause, f"{isolate}." if in_folder else f"{isolate}, or share the folder.")

    def describe(self) -> str:
        """Names files, keys and endpoints, and never a secret."""
        named = [entry for each in self.files for entry in entries(each.provider)]
        endpoints = [endpoint for key, value in named if (endpoint := _endpoint(key, value))]
        keys = [key for key, _ in named] + [key for each in self.files for key in each.commands]
        where = f", at {_quoted_list(endpoints)}" if endpoints else ""
        references = [reference for each in self.files for reference in each.references]
        reads = f", and reads {_quoted_list(references)}" if references else ""
        return f"{self._file_names()} gives {self.agent} another provider{where}. It sets {_quoted_list(keys)}{reads}."

    def _file_names(self) -> str:
        return " with ".join(str(each.path) for each in self.files if each.provider or each.commands)


def find_project_provider(style: Style, env: Mapping[str, str], folder: Path) -> ProjectProvider | None:
    """Look in `folder` and those above it, short of the home, whose config is the user's own."""
    home = Path(os.path.realpath(home_of(env)))
    projects = [each for each in (*reversed(folder.parents), folder) if not home.is_relative_to(each)]
    found = list(_provider_files(style, env, projects))
    if not any(each.provider or each.commands for each in found):
        return None
    return ProjectProvider(style.agent_name, found)


def _provider_files(style: Style, env: Mapping[str, str], projects: list[Path]) -> Iterator[ProviderFile]:
    candidates = [(project, kind, name) for project in projects for kind in style.project for name in kind.files]
    existing = [(project, kind, name) for project, kind, name in candidates if os.path.isfile(f"{project}/{name}")]
    reader = SourceReader(env, style.acp.config_references)
    for project, kind, name in existing:
        path = project / name
        if path.stat().st_size > MAX_FILE_BYTES:
            raise LocumError("limit", f"{path} is too large to read.")
        # A project can also give its own value to a variable that the user's config takes a key from.
        named = named_variables(style, env) if kind.into == "env" else []
        with_named = kind.model_copy(update={"provider": kind.provider + named})
        try:
            found = _provider_file(path, project, kind=with_named, reader=reader)
        except (LocumError, RecursionError) as error:  # A parser's own words might quote a key.
            raise LocumError("bad_input", f"{path} cannot be read.") from error
        if (found.values or found.commands) and not _is_users_own(path, style, env):
            yield found


def _is_users_own(path: Path, style: Style, env: Mapping[str, str]) -> bool:
    """A variable can move the user's own config into a folder above a project."""
    own = Expander(env, acp=style.acp).expand(["{config}", *style.login.files, *style.login.watch])
    return any(each.endswith(path.name) and os.path.realpath(each) == os.path.realpath(path) for each in own)


def _provider_file(path: Path, project: Path, *, kind: ProjectConfig, reader: SourceReader) -> ProviderFile:
    content = reader.read_file(str(path), fill_in=False)
    values, commands = _split_off_commands(pick_keys(content, kind.provider + kind.beside), kind)
    provider = pick_keys(values, kind.provider)
    # Lists of models and their limits may lie beside a provider's address, and are no provider by themselves.
    beside = {key for key, _ in entries(pick_keys(values, kind.beside))} - set(kind.provider)
    if all(key in beside or value in ("", None) for key, value in entries(provider)):
        provider = {}
    references = _references(values, str(path.parent), reader)
    return ProviderFile(
        path, project, kind=kind, values=values, provider=provider, commands=commands, references=references
    )


def _references(values: dict[str, Any], folder: str, reader: SourceReader) -> dict[str, str]:
    """A project can change a file that its config refers to. The user's variables are not the project's to change."""
    if not reader.references:
        return {}
    found = [match for _, value in entries(values) for match in reader.references.finditer(str(value))]
    if len(found) > MAX_REFERENCES:
        raise LocumError("limit", "It has too many references.")
    return {match[0]: reader.resolve(match[0], folder) if match.groupdict().get("file") else "" for match in found}


def _split_off_commands(
    values: dict[str, Any], kind: ProjectConfig, prefix: str = ""
) -> tuple[dict[str, Any], list[str]]:
    """The values that can run no command, and the dotted keys of the others."""
    kept = {}
    commands = []
    for key, value in values.items():
        dotted = f"{prefix}{key}"
        if value and isinstance(value, dict):
            inner, inner_commands = _split_off_commands(value, kind, f"{dotted}.")
            commands += inner_commands
            if inner:
                kept[key] = inner
        elif any(_is_command(name, each, kind) for name, each in entries(value, dotted)):
            commands.append(dotted)
        else:
            kept[key] = value
    return kept, commands


def _is_command(key: str, value: Any, kind: ProjectConfig) -> bool:
    # The project chose the key, so a `=` or a line break in it must not mislead a pattern.
    line = f"{key.replace('=', '_')}={value}".replace("\n", " ")
    return len(line) > MAX_ENTRY_CHARACTERS or any(pattern.match(line) for pattern in kind.commands)


def _endpoint(key: str, value: Any) -> str | None:
    """An address without its password and its query, either of which may be a key."""
    found = ENDPOINT.match(value.strip()) if isinstance(value, str) else None
    if not found or SECRET_NAME.search(key.rpartition(".")[2]):
        return None
    return Secrets().scrub(found["scheme"] + found["rest"])


def _quoted_list(texts: list[str]) -> str:
    """The project wrote these, so each is quoted and cut short."""
    return some_of([json.dumps(shortened(text, MAX_NAME_CHARACTERS)) for text in dict.fromkeys(texts)], MAX_NAMED)
