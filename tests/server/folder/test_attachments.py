"""The `files` of a prompt."""

import base64
import os

import pytest

from locum.bridge.acp.messages import ImageBlock, TextBlock
from locum.bridge.errors import LocumError
from locum.server.folder.attachments import attach
from locum.server.folder.paths import Folder, enter

PNG = b"\x89PNG\r\n\x1a\n\0"


def test_text_is_attached_under_its_name_from_the_folder_or_any_root(project):
    project.put({"a": "top", "src/a": b"\xef\xbb\xbfone\r\n\xff\r\n", "../other/b": "far"})
    roots = [Folder.root(path, [], []) for path in (project.path, project.path.parent / "other")]
    near, far = attach(roots, enter(roots, "src"), ["a", str(roots[1].path / "b")])
    assert near == TextBlock("Attached file 'a':\n<file>\none\n\ufffd\n</file>")
    assert "\nfar\n" in far.text
    assert "\ntop\n" in attach(roots, None, ["a"])[0].text


@pytest.mark.parametrize(
    ("data", "kind"), [(PNG, "png"), (b"\xff\xd8\xff\0", "jpeg"), (b"GIF89a", "gif"), (b"RIFF\n\0\0\0WEBP", "webp")]
)
def test_an_image_is_known_by_its_content(project, data, kind):
    project.put({"shot.txt": data})
    caption, image = attach([Folder.root(project.path, [], [])], None, ["shot.txt"])
    assert "shot.txt" in caption.text
    assert image == ImageBlock(f"image/{kind}", base64.b64encode(data).decode())


@pytest.mark.parametrize(
    ("kind", "choices"),
    [
        ("not_allowed", [[".env"], ["link"], ["../outside"]]),
        ("bad_input", [["missing"], ["."], ["pipe"], ["binary"]]),
        ("limit", [["long"], ["huge"], ["image"] * 3, ["short"] * 51]),
    ],
)
def test_what_cannot_be_attached_is_refused(project, kind, choices):
    project.put({".env": "x", "../outside": "x", "binary": b"\0", "short": "x", "long": "x" * 1_000_001})
    project.put({"huge": PNG, "image": PNG})
    os.truncate(project.path / "huge", 10**10)
    os.truncate(project.path / "image", 4_000_000)
    os.mkfifo(project.path / "pipe")
    (project.path / "link").symlink_to(".env")
    for files in choices:
        with pytest.raises(LocumError) as caught:
            attach([Folder.root(project.path, [], [])], None, files)
        assert caught.value.kind == kind
