"""Finding the mistakes in a style that its schema cannot see: in templates, patterns and file names."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence

from locum.bridge.style.answer_quirks import Sign
from locum.bridge.style.schema import LaunchLayer, Lookup, Style
from locum.bridge.style.template_check import (
    KeyPath,
    StyleFault,
    TemplateScope,
    pattern_error,
    placeholder_problems,
    template_faults,
    unknown_placeholder,
)

LAUNCH_PLACEHOLDERS = ("dir", "folder", "kept", "dropped", "secret", "config", "no_proxy")
SESSION_PLACEHOLDERS = ("url", "token", "server")
RECORD_PLACEHOLDERS = ("dir", "session", "short")
TOOL_CALL_PLACEHOLDERS = ("server", "tool")
NAME_IN_PATTERN = re.compile(r"(?<!\\N)(?<!\\)\{([A-Za-z_]\w*)\}")


def style_faults(style: Style) -> list[StyleFault]:
    layers = dict(_layers(style))
    return [
        *_layer_faults(layers),
        *_file_name_faults(layers),
        *_session_file_faults(style),
        *_user_file_faults(style),
        *_pattern_group_faults(style),
        *_project_file_faults(style),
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
    for path, names, placeholders in _user_files(style):
        for index, name in enumerate(names):
            for problem in placeholder_problems(name, TemplateScope(placeholders)):
                yield StyleFault((*path, index), problem)


def _user_files(style: Style) -> Iterator[tuple[KeyPath, list[str], Sequence[str]]]:
    """Each list of the user's own files, with the placeholders that are known when it is read."""
    login = style.login
    yield ("acp", "config_files"), style.acp.config_files, ()
    yield ("login", "files"), login.files, ()
    yield ("login", "watch"), login.watch, ()
    yield ("login", "refresh_lock"), [login.refresh_lock], ()
    yield ("login", "managed"), [each for each in login.managed if isinstance(each, str)], ("dir",)
    for path, lookup in _lookups_for_launch(style):
        yield (*path, "files"), lookup.files, LAUNCH_PLACEHOLDERS
    for path, lookup in _lookups_without_launch(style):
        yield (*path, "files"), lookup.files, ("config",)
    for each in login.managed:
        if isinstance(each, Lookup):
            yield ("login", "managed", "files"), each.files, ("dir", "config")


def _lookups_for_launch(style: Style) -> Iterator[tuple[KeyPath, Lookup]]:
    acp = style.acp
    for lookup in acp.default_model or ():
        yield ("acp", "default_model"), lookup
    if acp.recent_models:
        yield ("acp", "recent_models"), acp.recent_models
    for lookup in acp.no_proxy:
        yield ("acp", "no_proxy"), lookup
    for path, layer in _layers(style):
        for variable, lookup in layer.env_from.items():
            yield (*path, "env_from", variable), lookup


def _lookups_without_launch(style: Style) -> Iterator[tuple[KeyPath, Lookup]]:
    acp = style.acp
    if acp.catalog_from and acp.catalog_from.fetches_with:
        yield ("acp", "catalog_from", "fetches_with"), acp.catalog_from.fetches_with
    if acp.fallback:
        yield ("acp", "fallback", "unless"), acp.fallback.unless
    if acp.fallback and acp.fallback.instead_of:
        yield ("acp", "fallback", "instead_of"), acp.fallback.instead_of
    for lookup in style.login.account:
        yield ("login", "account"), lookup


def _pattern_group_faults(style: Style) -> Iterator[StyleFault]:
    """Some patterns are of use only with a group."""
    references = style.acp.config_references
    if references and not {"variable", "file"} & references.groupindex.keys():
        yield StyleFault(("acp", "config_references"), "it needs a group named `variable` or `file`")
    for index, pattern in enumerate(style.login.variables):
        if not pattern.groups:
            yield StyleFault(("login", "variables", index), "it needs a group, in parentheses, around the name")


def _project_file_faults(style: Style) -> Iterator[StyleFault]:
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
