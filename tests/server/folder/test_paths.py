"""The path check."""

import os

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from locum.bridge.errors import LocumError
from locum.server.folder.paths import Folder, enter

LINKS = {
    "to_env": ".env",
    "to_src": "src",
    "up": "..",
    "out": "../project-old",
    "loop": "loop",
    ".envrc": "src/a.py",
    "via_hidden": ".envrc",
    "dangling_out": "../new",
    "dangling_hidden": ".npmrc",
    "dangling_in": "src/new",
    "to_state": "state",
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    top = tmp_path_factory.mktemp("paths") / "project"
    secret = [".env", "src/.env.local", "src/keys/k", ".git/config", "state/db", "../project-old/a.py", "caf\xe9"]
    for name in [*secret, "src/a.py", ".env.example", "keys/k"]:
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text("secret" if name in secret else "plain")
    for name, target in LINKS.items():
        (top / name).symlink_to(target)
    return Folder.root(top, ["/src/keys/", "caf\xe9", "!state"], [top / "state"])


def refusal(call, *arguments):
    with pytest.raises(LocumError) as caught:
        call(*arguments)
    return caught.value


@pytest.mark.parametrize("text", ["src/a.py", "./src//a.py", "to_src/a.py", "up/project/src/a.py", "keys/../src/a.py"])
def test_every_spelling_of_a_plain_file_leads_to_it(root, text):
    assert root.resolve(text) == root.path / "src/a.py"
    assert root.resolve(f"{root.path}/{text}") == root.path / "src/a.py"


@pytest.mark.parametrize(
    "text",
    [
        *("..", "../project-old/a.py", "/", "~", "~/x", "out/a.py", "to_src/../..", "dangling_out"),
        *(".env", ".ENV", ".env/", "src/../.env", "src/.env.local", ".g\u200cit/config", ".git/.env.example"),
        *("to_env", ".envrc", "via_hidden", "dangling_hidden", "to_src/keys/k", "src/keys", "a\nb/.env"),
        *("cafe\u0301", "CAF\xc9", "caf\udcc3\udca9", "server.\u212aey", "state/db", "STATE/db", "to_state/db"),
    ],
)
def test_what_is_outside_or_hidden_is_not_allowed(root, text):
    assert refusal(root.resolve, text).kind == "not_allowed"


@pytest.mark.parametrize("text", ["a\0b", "\ud800", "x" * 5000, "a/" * 1000, "loop"], ids=range(5))
def test_what_cannot_be_a_path_is_bad_input_with_a_short_message(root, text):
    error = refusal(root.resolve, text)
    assert error.kind == "bad_input"
    assert len(str(error).encode()) < 400


@pytest.mark.parametrize("name", [".env.example", "keys/k", "~lock", "new/file", "\udcff"])
def test_names_that_only_look_suspect_are_allowed(root, name):
    assert root.resolve(name) == root.path / name


def test_a_dangling_link_resolves_to_where_a_write_would_land(root):
    assert root.resolve("dangling_in") == root.path / "src/new"


def test_a_pattern_with_an_exclamation_mark_lifts_only_what_it_names(root):
    lifted = Folder.root(root.path, ["!/.env", "!src"], [])
    assert lifted.resolve("to_env") == root.path / ".env"
    assert "`hidden`" in str(refusal(lifted.resolve, "src/.env.local"))


def test_a_path_in_a_subfolder_is_relative_to_the_subfolder(root):
    assert enter([root], "to_src").resolve("a.py") == root.path / "src/a.py"


def test_a_subfolder_keeps_the_rules_of_its_root(root):
    subfolder = enter([root], "to_src")
    assert refusal(subfolder.resolve, "keys/k").kind == "not_allowed"


def test_a_subfolder_cannot_reach_the_rest_of_its_root(root):
    subfolder = enter([root], "to_src")
    assert refusal(subfolder.resolve, "../keys/k").kind == "not_allowed"
    assert refusal(enter, [subfolder], "..").kind == "not_allowed"


@pytest.mark.parametrize("cwd", [".git", "src/keys", "state"])
def test_a_hidden_folder_cannot_be_entered(root, cwd):
    assert refusal(enter, [root], cwd).kind == "not_allowed"


@pytest.mark.parametrize("cwd", ["nowhere", "src/a.py"])
def test_what_is_not_a_folder_cannot_be_entered(root, cwd):
    assert refusal(enter, [root], cwd).kind == "bad_input"


@pytest.mark.parametrize("cwd", ["", "src"])
def test_a_relative_cwd_starts_at_the_first_root(root, tmp_path, cwd):
    assert enter([root, Folder.root(tmp_path, [], [])], cwd).path == root.path / cwd


def test_a_cwd_may_lie_in_any_root(root, tmp_path):
    assert enter([root, Folder.root(tmp_path, [], [])], str(tmp_path)).path == tmp_path


def test_a_cwd_outside_every_root_names_the_setting(root, tmp_path):
    error = refusal(enter, [root, Folder.root(tmp_path, [], [])], "out")
    assert error.kind == "not_allowed"
    assert "`roots`" in error.advice


def test_a_cwd_with_no_root_names_the_setting():
    error = refusal(enter, [], ".")
    assert error.kind == "not_allowed"
    assert "`roots`" in error.advice


def test_a_folder_that_was_swapped_for_a_link_gives_nothing(root, tmp_path):
    (tmp_path / "part").mkdir()
    part = enter([Folder.root(tmp_path, [], [])], "part")
    part.path.rmdir()
    part.path.symlink_to(root.path / "src")
    assert refusal(part.resolve, "a.py").kind == "not_allowed"
    assert not part.shows("a.py")


NAMES = [*LINKS, "..", ".", "", "src", "a.py", "keys", "k", ".env", ".git", "config", "state", "db", "project"]


@settings(derandomize=True, max_examples=500, deadline=None)
@given(st.lists(st.sampled_from(NAMES) | st.text(max_size=2), max_size=5).map("/".join))
@example("to_env")
def test_no_path_leads_to_a_secret_or_elsewhere_than_the_kernel_goes(root, text):
    try:
        path = root.resolve(text)
    except LocumError as error:
        assert error.kind in ("not_allowed", "bad_input")
        return
    assert path.is_relative_to(root.path)
    assert str(path) == os.path.realpath(root.path / text)
    assert not path.is_file() or path.read_text() == "plain"
