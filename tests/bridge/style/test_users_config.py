"""Lookups and copies from the user's own files, in the formats that agents use."""

import json

import pytest

from locum.bridge.style import loader
from locum.bridge.style.schema import Lookup
from locum.bridge.style.template import Expander
from locum.bridge.system import files

OPENCODE = loader.built_in()["opencode-1"].acp


@pytest.fixture
def has(tmp_path):
    def has(name, content):
        files.write_private(tmp_path / name, files.render(content, ".json"))
        return str(tmp_path / name)

    return has


@pytest.fixture
def default_model(tmp_path):
    return lambda **env: Expander(env | {"HOME": str(tmp_path)}, acp=OPENCODE).look_up(*OPENCODE.default_model)


def test_a_key_may_name_a_value_in_another_of_the_files(has, default_model):
    has(".config/opencode/opencode.json", {"agent": {"build": {"model": "a/usual"}, "mine": {"model": "a/mine"}}})
    assert default_model(OPENCODE_CONFIG_CONTENT='{"default_agent": "mine"}') == "a/mine"


def test_a_default_agent_with_no_model_does_not_borrow_anothers(has, default_model):
    config = {"model": "a/top", "default_agent": "mine", "agent": {"build": {"model": "a/usual"}, "mine": {}}}
    has(".config/opencode/opencode.json", config)
    assert default_model() == "a/top"


def test_a_reference_to_a_file_starts_at_the_config_that_holds_it(has, default_model):
    has(".config/opencode/opencode.json", {"model": "{file:./model.txt}"})
    has(".config/opencode/model.txt", "a/large\n")
    assert default_model() == "a/large"


def test_front_matter_may_have_crlf_and_a_line_that_is_not_yaml(has, default_model):
    has(".config/opencode/agent/build.md", "\ufeff---\r\ndescription: Use it: always\r\nmodel: a/large\r\n---\r\nText")
    assert default_model() == "a/large"


def test_only_a_reference_outside_quotes_is_filled_in_when_keys_are_copied(has):
    path = has("config.json", '{"limit": {env:LIMIT}, /* " */ "key": "{env:KEY}"} // {env:KEY}')
    copied = Expander({"LIMIT": "5", "KEY": "made-up"}, acp=OPENCODE).expand({"$from": path})
    assert copied == {"limit": 5, "key": "{env:KEY}"}


def test_an_env_file_is_read_as_a_shell_would(has):
    path = has(".env", "\ufeff# Mine.\r\nexport A=one\r\nB=\"${A} $C\" # why\r\nD='$A'\r\nMINE_X=1\r\nnonsense\r\n")
    copied = Expander({"C": "two"}).expand({"$from": path, "$keys": ["*", "!MINE_*"]})
    assert copied == {"A": "one", "B": "one two", "D": "$A"}


def test_a_copied_command_gets_the_users_home_and_its_own_folder(has, tmp_path):
    path = has("config.json", {"auth": {"command": "cloud", "args": ["token"]}})
    copied = Expander({"HOME": "/home/me"}).expand({"$from": path, "$commands": ["auth"]})
    assert [copied["auth"]["command"], *copied["auth"]["args"]] == ["/usr/bin/env", "HOME=/home/me", "cloud", "token"]
    assert copied["auth"]["cwd"] == str(tmp_path)


@pytest.mark.parametrize(
    ("fields", "found"),
    [
        ({"path": ["recent"], "formats": ["{by}/{id}", "{id}"]}, ["a/one", "two"]),
        ({"path": ["missing|recent", "id"]}, ["one", "two"]),
        ({"path": ["rec*", "id"], "pattern": "t(.*)"}, ["wo"]),
        ({"path": ["recent", "id"], "env": ["SET"]}, ["set", "one", "two"]),
        ({"path": ["recent", "id"], "unless_env": {"SET": "s.*"}}, []),
    ],
)
def test_a_lookup_finds_its_values_in_order(fields, found):
    env = {"SET": "set", "STATE": json.dumps({"recent": [{"by": "a", "id": "one"}, {"id": "two"}, 3]})}
    assert list(Expander(env).look_up_all(Lookup(files=["env:STATE"], **fields))) == found
