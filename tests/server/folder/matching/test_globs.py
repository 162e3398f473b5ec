"""Globs as regular expressions."""

import re

import pytest

from locum.server.folder.matching import globs


@pytest.mark.parametrize(("glob", "path"), [("*a" * 100 + "b", "a" * 255), ("**/a/" * 50 + "b", "a/" * 200 + "c")])
def test_a_glob_that_invites_backtracking_still_gets_its_answer(glob, path):
    assert not re.fullmatch(globs.to_regex(glob), path)
