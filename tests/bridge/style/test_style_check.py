"""A style is checked whole when it loads."""

import json
import re
from pathlib import Path

import pytest

from locum.bridge.errors import LocumError
from locum.bridge.style import loader
from locum.bridge.style.canaries import builtin_canaries
from locum.bridge.style.canary_check import canary_faults

ROOT = Path(__file__).parents[3]


@pytest.fixture
def load(tmp_path):
    def write_and_load(acp=None, **parts):
        path = tmp_path / "mine.json"
        path.write_text(json.dumps({"acp": {"command": "mine"} | (acp or {})} | parts))
        return loader.load(path)

    return write_and_load


def refused(message):
    return pytest.raises(LocumError, match=re.escape(message))


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"$from": "~/c.json", "$key": ["model"]}, "unknown directive $key: use $keys"),
        ({"$from": "~/c.json", "$Keys": ["model"]}, "unknown directive $Keys: use $keys"),
        ({"$from": "~/c.json", "$only": ["model"]}, "unknown directive $only"),
        ({"$from": "~/c.json", "keys": ["model"]}, "keys lacks its $"),
        ({"$form": "~/c.json"}, "unknown directive $form: use $from"),
        ({"$keys": ["model"]}, "$keys needs $from"),
        ({"$paths": ["(x)"]}, "$paths needs $from"),
        ({"$from": 1}, "$from must be a string or a list of strings"),
        ({"$from": "~/c.json", "$keys": "model"}, "$keys must be a list of strings"),
        ({"$from": "~/c.json", "$paths": ["("]}, "'(' in $paths is not a regular expression"),
        ({"$from": "~/c.json", "$paths": ["x"]}, "'x' in $paths needs a group"),
        ({"$list": ["~/a"]}, "$list must be a string"),
        ({"$list": "~/a", "b": 1}, "$list must be the only key"),
    ],
)
def test_a_bad_directive_is_refused_with_its_place(load, config, message):
    with refused(f"acp.isolate.files.c.json: {message}"):
        load({"isolate": {"files": {"c.json": config}}})


@pytest.mark.parametrize(
    ("acp", "message"),
    [
        ({"args": ["-x", "{dirr}"]}, "acp.args.1: unknown placeholder {dirr}: use {dir}"),
        ({"env": {"A": "{home}/x"}}, "acp.env.A: unknown placeholder {home}"),
        ({"env": {"A": "${B:-{dir}/x}"}}, "acp.env.A: the default of ${B} cannot hold a placeholder"),
        ({"files": {"a.js": "load('{dri}')"}}, "acp.files.a.js: unknown placeholder {dri}"),
        ({"files": {"a": {"$from": "{home}/a"}}}, "acp.files.a.$from: unknown placeholder {home}"),
        ({"meta": {"{Folder}": 1}}, "acp.meta: unknown placeholder {Folder}"),
        ({"session_files": {"a": "{dir}"}}, "acp.session_files.a: unknown placeholder {dir}"),
        ({"env_from": {"A": {"files": ["{home}/a"]}}}, "acp.env_from.A.files.0: unknown placeholder {home}"),
        ({"default_model": {"files": ["{home}/a"]}}, "acp.default_model.files.0: unknown placeholder {home}"),
        ({"error_update": {"a.b": "["}}, "acp.error_update.a.b: '[' is not a regular expression"),
        ({"reset_update": {"a": "*"}}, "acp.reset_update.a: '*' is not a regular expression"),
        ({"noise": ["("]}, "acp.noise.0: Input should be a valid regular expression"),
        ({"links": {"../a": "~/a"}}, "acp.links: '../a' is not inside"),
        ({"links": {"cwd": "~/a"}}, "acp.links: 'cwd' is the folder that the agent runs in"),
        ({"links": {"a": "~/a"}, "files": {"a/b": ""}}, "acp.files: 'a/b' lies beneath a link"),
        ({"session_files": {"../a": ""}}, "acp.session_files: '../a' is not inside"),
    ],
)
def test_a_mistake_in_acp_is_refused_with_its_place(load, acp, message):
    with refused(message):
        load(acp)


@pytest.mark.parametrize("name", ["../a", "/a", "~/a", "a/../..", "", ".", "{folder}/a", "{dir}/../a", "a\0"])
def test_a_file_outside_the_private_directory_is_refused(load, name):
    with refused(f"acp.files: {name!r} is not inside the private directory"):
        load({"files": {name: ""}})


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"tools": {"ours": [{"title": "({tool}"}]}}, "tools.ours.0.title: '({tool}' is not a regular expression"),
        ({"tools": {"ours": [{"title": "{tools}"}]}}, "tools.ours.0.title: unknown placeholder {tools}"),
        ({"tools": {"select": {"args": ["{keep}"]}}}, "tools.select.args.0: unknown placeholder {keep}"),
        (
            {"tools": {"groups": [{"kind": "read", "names": ["a"], "off": {"args": ["{x}"]}}]}},
            "tools.groups.0.off.args.0: unknown placeholder {x}",
        ),
        ({"login": {"files": ["{dir}/a"]}}, "login.files.0: unknown placeholder {dir}"),
        ({"login": {"account": {"files": ["{dir}/a"]}}}, "login.account.files.0: unknown placeholder {dir}"),
        ({"canaries": {"planetd": {}}}, "planetd: unknown key"),
        ({"canaries": {"planted": {"files": {"home/../a": ""}}}}, "must be a plain path"),
        ({"canaries": {"planted": {"files": {"home/a": "{canry:a}"}}}}, "home/a: unknown placeholder {canry:a}"),
        ({"canaries": {"planted": {"files": {"home/a": "{tripwire}"}}}}, "home/a: unknown placeholder {tripwire}"),
        ({"canaries": {"provider": {"env": {"A": "{dir}"}}}}, "provider.env.A: unknown placeholder {dir}"),
    ],
)
def test_a_mistake_elsewhere_is_refused_with_its_place(load, parts, message):
    with refused(message):
        load(**parts)


def test_bad_canaries_beside_a_style_are_refused_with_their_file(load, tmp_path):
    (tmp_path / "mine.canaries.json").write_text('{"planted": []}')
    with refused("mine.canaries.json. planted:"):
        load()


@pytest.mark.parametrize(
    "acp",
    [
        {"files": {"c.json": {"$from": "~/c.json", "$schema": "x", "$version": 4}}},
        {"files": {"c.json": {"$from": "~/c.json", "$keys": ["a"], "$custom": 1, "keys": 2}}},
        {"files": {"c.json": {"$$key": 1, "template": "{input}", "key": "{env:KEY}"}}},
        {"files": {"a.js": "const {readFile} = fs; if (a) {b}", "{dir}/b.j2": "{{name}} {% if a %}"}},
        {"meta": {"prompt": "Reply with {answer}."}},
        {"args": ["{}", "a{2}", '{"a": 1}', "{literal:name}"]},
        {"env": {"A": {"$keys": ["a"]}}, "isolate": {"env": {"A": {"$from": "env:A"}}}},
        {"env_from": {"A": {"files": ["~/a"], "path": ["{user}"]}}},
        {"session_files": {"a.json": {"{server}": "{url} {token}"}}},
    ],
)
def test_the_agents_own_keys_and_braces_are_accepted(load, acp):
    assert load(acp).name == "mine"


@pytest.mark.parametrize(
    "acp",
    [
        {"fallback": {"models": "*", "unless": {"files": ["{config}"]}}},
        {"catalog_from": {"args": [], "models_at": "models", "fetches_with": {"files": ["{config}"]}}},
    ],
)
def test_every_lookup_may_read_the_users_config(load, acp):
    assert load(acp).name == "mine"


@pytest.mark.parametrize("path", sorted(loader.BUILT_IN.glob("*.canaries.json")), ids=lambda path: path.name)
def test_the_built_in_canaries_pass_the_check(path):
    canaries = builtin_canaries(path.name.removesuffix(".canaries.json"))
    assert list(canary_faults(canaries)) == []


def test_the_style_in_the_manual_loads(tmp_path):
    example = re.search(r"```jsonc\n(.*?)```", (ROOT / "docs" / "styles.md").read_text(), re.DOTALL)
    (tmp_path / "mine.json").write_text(example[1])
    assert loader.load(tmp_path / "mine.json").acp.command == "my-agent"
