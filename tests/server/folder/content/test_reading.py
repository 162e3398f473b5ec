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


async def test_a_file_that_is_not_utf8_is_said_to_be_so(project):
    project.put({"f": "Gr\xf6\xdfe\n".encode("cp1252")})
    assert "not UTF-8" in await project.call("read_file", path="f")


async def test_an_image_is_shown_as_an_image(project):
    project.put({"shot": b"\x89PNG\r\n\x1a\n" + bytes(30)})
    assert (await project.reply("read_file", path="shot")).image.mime_type == "image/png"


async def test_an_image_that_models_would_not_take_is_refused(project):
    project.put({"shot": b"\x89PNG\r\n\x1a\n" + bytes(5_000_000)})
    assert "limit: " in await project.refusal("read_file", path="shot")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
async def test_any_range_of_a_large_log_can_be_read(project, encoding):
    project.put({"log": "".join(f"\xe9{number:0104}\r\n" for number in range(1, 100_001)).encode(encoding)})
    for first in (1, 9_259, 9_260, 99_998):
        *lines, note = (await project.call("read_file", path="log", line=first, lines=2)).split("\n")
        assert lines == [f"{number}\t\xe9{number:0104}" for number in (first, first + 1)]
        assert "of 100000" in note
    assert "ends at line 100000" in await project.refusal("read_file", path="log", line=100_001)
