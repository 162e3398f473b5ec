"""read_file."""

import re

import pytest

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("data", [b"a\n\x0cb\n", b"\xef\xbb\xbfa\r\n\x0cb", "a\r\n\x0cb\r\n".encode("utf-16")])
async def test_lines_are_numbered_alike_however_the_file_was_saved(project, data):
    project.put({"f": data})
    assert await project.call("read_file", path="f") == "1\ta\n2\t\x0cb"


async def test_a_range_says_where_to_go_on(project):
    project.put({"f": "a\nb\nc\nd\n"})
    text = await project.call("read_file", path="f", line="2", lines=2)
    assert text == "2\tb\n3\tc\n(Lines 2-3 of 4. For more, call read_file with line=4.)"


async def test_a_line_past_the_end_is_refused_with_the_files_length(project):
    project.put({"f": "a\nb\nc\nd\n"})
    assert "ends at line 4" in await project.refusal("read_file", path="f", line=5)


async def test_an_empty_file_is_said_to_be_empty(project):
    project.put({"empty": ""})
    assert await project.call("read_file", path="empty") == "The file is empty."


@pytest.mark.parametrize("line", [b"", b"\xff" * 30, "\U0001f600".encode() * 9])
async def test_following_the_notes_reads_every_line_once(project, line):
    project.put({"f": (line + b"\n") * 4000})
    numbers = []
    following = ["1"]
    while following:
        page = await project.call("read_file", path="f", line=following[0])
        numbers += re.findall(r"^(\d+)\t", page, re.MULTILINE)
        following = re.findall(r"line=(\d+)", page)
    assert numbers == [str(number) for number in range(1, 4001)]


async def test_a_line_longer_than_a_page_is_cut(project):
    project.put({"f": "\xe9" * 50_000 + "needle\nnext\n"})
    text = await project.call("read_file", path="f")
    assert "Line 1 is cut" in text
    assert "line=2" in text


async def test_a_search_reaches_the_end_of_a_line_that_is_longer_than_a_page(project):
    project.put({"f": "\xe9" * 50_000 + "needle\nnext\n"})
    assert (await project.call("search_files", pattern="needle")).endswith("\xe9needle")
