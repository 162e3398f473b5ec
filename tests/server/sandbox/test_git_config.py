"""Cleaning git's config files."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from locum.server.sandbox.git_config import cleaned, holds_credential

SECRETS = [
    '[remote "a"]\n\turl = https://me:SECRET@example.invalid/a',
    '[remote "a"]\n\turl = https://example.invalid/a?key=SECRET',
    '[url "https://SECRET@example.invalid"]\n\tinsteadOf = x',
    '[branch "a"]\n\tremote = https://SECRET@example.invalid/a',
    "[http] extraheader = SECRET",
    "[alias]\n\ta = one \\\n[user] name = SECRET",
    "[core]\n\tsshCommand = SECRET",
    "# SECRET",
]


@given(st.lists(st.sampled_from(SECRETS)), st.sampled_from(["\n", "\r\n"]), st.sampled_from(["", "\ufeff"]))
def test_secrets_go_and_what_git_needs_stays(sections, ending, mark):
    config = mark + "\n".join(["[core]\n\tfileMode = false", *sections, ""]).replace("\n", ending)
    assert "SECRET" not in cleaned(config)
    assert cleaned(config).startswith("[core]\n\tfileMode = false\n")


def test_an_address_keeps_all_but_its_login():
    assert cleaned(SECRETS[0]) == '[remote "a"]\n\turl = https://example.invalid/a\n'


@pytest.mark.parametrize(("url", "expected"), [("https://me:x@a.invalid", True), ("git@a.invalid:b", False)])
def test_a_login_in_an_address_is_a_credential(url, expected):
    assert holds_credential(f'[remote "a"]\nurl = {url}\n') == expected
