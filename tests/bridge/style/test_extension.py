"""A style that extends a built-in one."""

import json

import pytest

from locum.bridge.errors import LocumError
from locum.bridge.style import loader


@pytest.fixture
def load(tmp_path):
    def load_style(**style):
        (tmp_path / "mine.json").write_text(json.dumps(style))
        return loader.load(tmp_path / "mine.json")

    return load_style


def test_a_style_has_all_of_its_base_but_is_not_verified(load):
    style = load(extends={"style": "goose"})
    assert style.digest == loader.built_in()["goose"].digest
    assert style.name == "mine"
    assert style.install is None
    assert style.verified == []
    assert not loader.is_verified(style, None)


def test_objects_are_merged_and_lists_are_replaced(load):
    style = load(extends={"style": "goose"}, acp={"args": ["serve"], "isolate": {"env": {"MINE": "1"}}})
    assert style.acp.args == ["serve"]
    assert style.acp.isolate.env == loader.built_in()["goose"].acp.isolate.env | {"MINE": "1"}


def test_renaming_reaches_keys_and_canaries_but_not_the_styles_own_fields(load):
    rename = {"opencode": "fork", "OPENCODE": "FORK"}
    style = load(extends={"style": "opencode-1", "rename": rename}, acp={"hint": "Like opencode."})
    inherited = style.model_dump_json(exclude={"extends": True, "acp": {"hint"}})
    assert "opencode" not in inherited.lower()
    assert style.acp.hint == "Like opencode."
    assert "FORK_CONFIG_CONTENT" in style.acp.isolate.env
    assert "home/.config/fork/AGENTS.md" in style.canaries["planted"]["files"]


def test_canaries_are_added_to_those_of_the_base(load):
    style = load(extends={"style": "kilo"}, canaries={"planted": {"files": {"home/mine.md": "{canary:mine}"}}})
    planted = style.canaries["planted"]["files"]
    assert {"home/mine.md", "home/.kilo/rules/planted.md", "home/.config/kilo/AGENTS.md"} <= set(planted)


def test_an_older_name_of_a_file_is_listed_beside_the_new_one():
    [project] = loader.built_in()["kilo"].project
    assert {"kilo.json", "opencode.json", ".kilo/kilo.jsonc", ".kilocode/opencode.jsonc"} <= set(project.files)


@pytest.mark.parametrize(
    ("extends", "words"),
    [({"style": "../pyproject"}, "no built-in style"), ("goose", "Bad `extends`"), ({"stile": "goose"}, "unknown key")],
)
def test_a_bad_base_is_refused(load, extends, words):
    with pytest.raises(LocumError, match=words):
        load(extends=extends)
