"""Long answers, cut into pages."""

import pytest
from harness import steps
from hypothesis import given
from hypothesis import strategies as st

from locum.server.tools.paging import MAX_LINES, page_of

pytestmark = pytest.mark.anyio
PIECE = "añ😀\r\n \n\n" + "x" * 40


@given(st.text() | st.integers(0, 5000).map("é\n".__mul__), st.integers(4, 40) | st.just(18_000))
def test_pages_are_bounded_and_join_to_the_text(text, most):
    pages = [page_of(text.encode(), 0, most)]
    while pages[-1].next_offset:
        pages.append(page_of(text.encode(), pages[-1].next_offset, most))
    assert "".join(page.text for page in pages) == text
    for page in pages:
        assert len(page.text.encode()) <= most
        assert page.text.count("\n") <= MAX_LINES


@pytest.fixture(scope="module")
async def first_page(shared):
    return await shared.ask(steps(["think", "t", 1_000_000], ["say", PIECE, 1000, 5]))


async def test_the_first_page_is_bounded(first_page):
    assert len(first_page.answer.encode()) <= 18_000


async def test_a_page_says_how_to_get_the_next(first_page):
    assert f"offset={first_page.next_offset})" in first_page.head


async def test_the_pages_join_to_the_exact_text_even_after_a_refused_follow_up(shared, first_page):
    assert (await shared.follow(first_page, "a typo", model="lrage")).error == "unknown_model"
    assert await shared.whole(first_page) == PIECE * 5000


@pytest.mark.parametrize("offset", [2, 10**9], ids=["inside a character", "past the end"])
async def test_an_offset_that_starts_no_page_is_refused(shared, first_page, offset):
    assert (await shared.get(first_page, offset=offset)).error == "bad_input"


async def test_a_ten_megabyte_answer_arrives_whole(user):
    user.configure(page_bytes=3_000_000)
    async with user.stdio() as locum:
        first = await locum.ask(steps(["say", "0123456789", 1_000_000]))
        assert await locum.whole(first) == "0123456789" * 1_000_000
