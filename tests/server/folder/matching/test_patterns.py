"""Lists of gitignore patterns."""

from hypothesis import given
from hypothesis import strategies as st

from locum.server.folder.matching.patterns import Patterns

NAMES = st.text("aAbÉ.", min_size=1, max_size=2)


@given(st.lists(st.text("abé*/!", min_size=1, max_size=4), max_size=4), st.lists(NAMES, max_size=2), st.lists(NAMES))
def test_the_fitting_entries_of_a_folder_are_those_that_get_a_verdict(lines, folders, names):
    patterns = Patterns(lines)
    prefix = "".join(f"{folder}/" for folder in folders)
    judged = {name for name in names if patterns.verdict(prefix + name, is_folder=True) is not None}
    assert patterns.fitting(prefix, names) == judged
