"""Each kind of content in a relayed result reaches the model, or is said to be left out."""

import base64

from locum.server.relay.results import read_result

PNG = {"type": "image", "mimeType": "image/jpeg", "data": base64.b64encode(b"\x89PNG\r\n\x1a\n").decode()}


def read(*blocks, **fields):
    return read_result({"content": list(blocks), **fields}, lambda text: text.replace("sesame", "*"))


def test_text_resources_and_links_are_joined():
    resource = {"type": "resource", "resource": {"uri": "docs://a", "text": "A page."}}
    link = {"type": "resource_link", "name": "Next", "uri": "docs://b"}
    result = read({"type": "text", "text": "Found:"}, resource, link)
    assert result.text == "Found:\ndocs://a:\nA page.\nNext: docs://b"
    assert result.notes == []


def test_structured_content_stands_in_only_where_there_is_no_text():
    assert read(structuredContent={"size": "groß"}).text == '{"size": "groß"}'
    assert read({"type": "text", "text": "big"}, structuredContent={"size": "big"}).text == "big"


def test_one_true_image_is_passed_on_and_the_rest_is_counted():
    result = read(PNG | {"data": "bm90IGFuIGltYWdl"}, PNG, PNG, {"type": "audio", "data": ""})
    assert result.image.mime_type == "image/png"
    assert result.notes[0].startswith("Parts left out: 3.")


def test_an_empty_result_says_so():
    assert read().notes == ["The result is empty."]


def test_a_cut_leaves_no_half_of_a_secret_or_of_a_character():
    assert read({"type": "text", "text": "x" * 16_997 + "sesame" + "é" * 9}).text.endswith("x*é")
    assert read({"type": "text", "text": "x" + "é" * 9_000}).text.endswith("é")


def test_many_short_lines_are_cut_too():
    result = read({"type": "text", "text": "a\n" * 3000})
    assert len(result.text.splitlines()) == 1800
    assert "only the first 3,599 of 6,000 bytes" in result.notes[0]
