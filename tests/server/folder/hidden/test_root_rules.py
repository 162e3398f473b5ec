"""The gitignore patterns that hide files."""

import os
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from locum.server.folder.paths import Folder

TREE = [f"{folder}{name}" for folder in ("", "a/", "b/", "a/b/", "a/ab/a/") for name in ("ba", "a.b", "bb")]
SEGMENTS = st.sampled_from(["a", "b", "ba", "*", "**", "a*", "*b", "*.*", "?", "b?", "[ab]", "[!a]*", "[a-b]a", "*a*b"])
PATTERNS = st.tuples(
    st.sampled_from(["", "", "/", "!", "!/"]),
    st.lists(SEGMENTS, min_size=1, max_size=3).map("/".join),
    st.sampled_from(["", "", "/", " "]),
).map("".join)


@pytest.fixture(scope="module")
def repository(repository_of):
    return repository_of(TREE)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(PATTERNS, min_size=1, max_size=3))
def test_hidden_patterns_mean_what_they_mean_to_git(repository, patterns):
    (repository / ".git/patterns").write_text("\n".join(patterns))
    command = ["git", "ls-files", "--others", "--exclude-from=.git/patterns"]
    listed = subprocess.check_output(command, cwd=repository, env={"PATH": os.environ["PATH"]}, text=True)
    assert set(filter(Folder.root(repository, patterns, []).shows, TREE)) == set(listed.split())
