"""Finding the mistakes in a style that its schema cannot see: in templates, patterns, file names and canaries."""

import os
import re
from collections.abc import Iterator, Mapping

from locum.bridge.style.answer_quirks import Sign
from locum.bridge.style.canaries import Canaries
from locum.bridge.style.schema import LaunchLayer, Lookup, Style
from locum.bridge.style.template_check import (
    KeyPath,
    StyleFault,
    TemplateScope,
    misspelling_of,
    pattern_error,
    placeholder_problems,
    template_faults,
    unknown_placeholder,
    walk,
)

LAUNCH_PLACEHOLDERS = ("dir", "folder", "kept", "dropped", "secret", "config", "no_proxy")
SESSION_PLACEHOLDERS = ("url", "token", "server")
RECORD_PLACEHOLDERS = ("dir", "session", "short")
TOOL_CALL_PLACEHOLDERS = ("server", "tool")
CANARY_PLACEHOLDERS = ("url", "home", "project")
CANARY_KINDS = ("canary", "tripwire")
NAME_IN_PATTERN = re.compile(r"(?<!\\N)(?<!\\)\{([A-Za-z_]\w*)\}")
NAME_IN_CANARY = re.compile(r"(?<!\$)\{(?P<name>[A-Za-z_]\w*)(?P<label>:[^{}]*)?\}")


def style_faults(style: Style) -> list[StyleFault]:
    layers = dict(_layers(style))
    return [
        *_layer_faults(layers),
        *_file_name_faults(layers),
        *_session_file_faults(style),
        *_user_file_faults(style),
        *_login_faults(style),
        *_record_faults(style),
        *_match_faults(style),
    ]


def leaves_directory(name: str) -> bool:
    """Whether a file name, taken from inside a directory, names anything but a file beneath it."""
    first = os.path.normpath(name).split("/")[0]
    return first in ("", ".", "..") or "\0" in name


def _layers(style: Style) -> Iterator[tuple[KeyPath, LaunchLayer]]:
    yield ("acp",), style.acp
    if style.acp.isolate:
        yield ("acp", "isolate"), style.acp.isolate
    if style.tools.select:
        yield ("tools", "select"), style.tools.select
    for index, group in enumerate(style.tools.groups):
        if group.on:
            yield ("tools", "groups", index, "on"), group.on
        if group.off:
            yield ("tools", "groups", index, "off"), group.off


def _layer_faults(layers: Mapping[KeyPath, LaunchLayer]) -> Iterator[StyleFault]:
    documents = {}
    for path, layer in layers.items():
        given = layer.model_fields_set - {"env_from"}
        documents[path] = {name: getattr(layer, name) for name in LaunchLayer.model_fields if name in given}
    yield from template_faults(documents, LAUNCH_PLACEHOLDERS)


def _session_file_faults(style: Style) -> Iterator[StyleFault]:
    session_files = style.acp.session_files
    yield from template_faults({("acp",): {"session_files": session_files}}, SESSION_PLACEHOLDERS)
    for name in session_files:
        if _starts_elsewhere(name) or leaves_directory(name):
            yield StyleFault(("acp", "session_files"), f"{name!r} is not inside the session's directory")


def _starts_elsewhere(name: str) -> bool:
    return name == "~" or name.startswith(("~/", "{folder}"))


def _file_name_faults(layers: Mapping[KeyPath, LaunchLayer]) -> Iterator[StyleFault]:
    links = [_in_private_dir(name) for layer in layers.values() for name in layer.links]
    for path, layer in layers.items():
        for field, names in (("files", layer.files), ("links", layer.links)):
            for name in names:
                inside = _in_private_dir(name)
                if _starts_elsewhere(name) or leaves_directory(inside):
                    yield StyleFault((*path, field), f"{name!r} is not inside the private directory")
                elif any(inside.startswith(f"{link}/") for link in links):
                    yield StyleFault((*path, field), f"{name!r} lies beneath a link, among the user's own files")
                elif inside == "cwd":
                    yield StyleFault((*path, field), f"{name!r} is the folder that the agent runs in")


def _in_private_dir(name: str) -> str:
    return os.path.normpath(name.removeprefix("{dir}/"))


def _user_file_faults(style: Style) -> Iterator[StyleFault]:
    """Check the lists of the user's own files."""
    in_launch = TemplateScope(LAUNCH_PLACEHOLDERS)
    before_launch = TemplateScope(placeholders=())
    acp = style.acp
    login = style.login
    lists: list[tuple[KeyPath, list[str], TemplateScope]] = [
        (("acp", "config_files"), acp.config_files, before_launch),
        (("login", "files"), login.files, before_launch),
        (("login", "watch"), login.watch, before_launch),
        (("login", "refresh_lock"), [login.refresh_lock], before_launch),
        (("login", "managed"), [each for each in login.managed if isinstance(each, str)], TemplateScope(("dir",))),
    ]
    if acp.catalog_from and acp.catalog_from.fetches_with:
        path: KeyPath = ("acp", "catalog_from", "fetches_with", "files")
        lists.append((path, acp.catalog_from.fetches_with.files, before_launch))
    if acp.fallback:
        lists.append((("acp", "fallback", "unless", "files"), acp.fallback.unless.files, before_launch))
    lookups: dict[KeyPath, list[Lookup]] = {
        ("acp", "default_model"): acp.default_model or [],
        ("acp", "recent_models"): _listed(acp.recent_models),
        ("acp", "fallback", "instead_of"): _listed(acp.fallback.instead_of if acp.fallback else None),
        ("acp", "no_proxy"): acp.no_proxy,
        ("login", "account"): login.account,
        ("login", "managed"): [each for each in login.managed if isinstance(each, Lookup)],
    }
    for path, layer in _layers(style):
        lookups |= {(*path, "env_from", variable): [lookup] for variable, lookup in layer.env_from.items()}
    lists += [((*path, "files"), lookup.files, in_launch) for path, several in lookups.items() for lookup in several]

    for path, names, scope in lists:
        for index, name in enumerate(names):
            for problem in placeholder_problems(name, scope):
                yield StyleFault((*path, index), problem)


def _listed(lookup: Lookup | None) -> list[Lookup]:
    return [lookup] if lookup else []


def _login_faults(style: Style) -> Iterator[StyleFault]:
    references = style.acp.config_references
    if references and not {"variable", "file"} & references.groupindex.keys():
        yield StyleFault(("acp", "config_references"), "it needs a group named `variable` or `file`")
    for index, pattern in enumerate(style.login.variables):
        if not pattern.groups:
            yield StyleFault(("login", "variables", index), "it needs a group, in parentheses, around the name")
    for index, config in enumerate(style.project):
        for name in config.files:
            if _starts_elsewhere(name) or leaves_directory(name):
                yield StyleFault(("project", index, "files"), f"{name!r} is not inside a project's folder")


def _record_faults(style: Style) -> Iterator[StyleFault]:
    """What these patterns match is deleted, so each must be tied to a session or to the private directory."""
    if not style.records:
        return
    for index, pattern in enumerate(style.records.files):
        path = ("records", "files", index)
        for problem in placeholder_problems(pattern, TemplateScope(RECORD_PLACEHOLDERS)):
            yield StyleFault(path, problem)
        if "{session}" not in pattern and "{short}" not in pattern:
            yield StyleFault(path, f"{pattern!r} needs {{session}} or {{short}}, or it matches other sessions' files")
    for index, pattern in enumerate(style.records.logs):
        if not pattern.startswith("{dir}/"):
            yield StyleFault(("records", "logs", index), f"{pattern!r} must start with {{dir}}/")
    for index, database in enumerate(style.records.databases):
        for problem in placeholder_problems(database.path, TemplateScope(("dir",))):
            yield StyleFault(("records", "databases", index, "path"), problem)


def _match_faults(style: Style) -> Iterator[StyleFault]:
    for field, match in (("error_update", style.acp.error_update), ("reset_update", style.acp.reset_update)):
        yield from _pattern_faults(("acp", field), match)
    yield from _sign_faults(("acp", "signs"), style.acp.signs)
    for index, record in enumerate(style.acp.records):
        yield from _sign_faults(("acp", "records", index, "signs"), record.signs)
    for index, match in enumerate(style.acp.our_calls):
        yield from _pattern_faults(("acp", "our_calls", index), match)
    if check := style.acp.image_check:
        yield from _pattern_faults(("acp", "image_check"), {"text_only": check.text_only})
    for index, match in enumerate(style.tools.ours):
        path = ("tools", "ours", index)
        yield from _pattern_faults(path, match)
        for key, pattern in match.items():
            for name in NAME_IN_PATTERN.findall(pattern):
                if problem := unknown_placeholder(name, TemplateScope(TOOL_CALL_PLACEHOLDERS)):
                    yield StyleFault((*path, key), problem)


def _sign_faults(path: KeyPath, signs: list[Sign]) -> Iterator[StyleFault]:
    for index, sign in enumerate(signs):
        yield from _pattern_faults((*path, index, "when"), sign.when)


def _pattern_faults(path: KeyPath, match: Mapping[str, str]) -> Iterator[StyleFault]:
    for key, pattern in match.items():
        if error := pattern_error(pattern):
            yield StyleFault((*path, key), f"{pattern!r} is not a regular expression ({error})")


def canary_faults(canaries: Canaries) -> Iterator[StyleFault]:
    """A misspelt canary is never planted, so the audit would pass an agent that leaks."""
    for path, value in walk(canaries.model_dump(include={"provider", "older_provider", "planted"}), ()):
        is_file_content = len(path) > 2 and path[1] == "files"
        scope = TemplateScope(CANARY_PLACEHOLDERS, agent_format=is_file_content)
        texts = list(value) if isinstance(value, dict) else [value]
        for text in texts:
            if isinstance(text, str):
                for problem in _canary_problems(text, scope):
                    yield StyleFault(path, problem)


def _canary_problems(text: str, scope: TemplateScope) -> Iterator[str]:
    for found in NAME_IN_CANARY.finditer(text):
        name = found["name"]
        label = (found["label"] or "").removeprefix(":")
        if name in CANARY_KINDS and label:
            continue
        if kind := misspelling_of(name, CANARY_KINDS):
            yield f"unknown placeholder {found[0]}: use {{{kind}:NAME}}"
        elif not found["label"] and (problem := unknown_placeholder(name, scope)):
            yield problem
