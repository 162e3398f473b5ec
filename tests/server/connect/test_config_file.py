"""How `locum connect` edits a client's config file."""

import stat
import sys

import pytest


@pytest.mark.parametrize("client", ["gemini", "codex"], ids=["jsonc", "toml"])
def test_comments_line_ends_a_byte_order_mark_the_mode_and_a_link_all_survive(user, client):
    text = user.commented_config(client)
    file = user.has_config(client, "\ufeff" + text.replace("\n", "\r\n"))
    target = file.rename(user.home / f"dotfile{file.suffix}")
    target.chmod(0o640)
    file.symlink_to(target)

    user.connect(client)

    saved = target.read_bytes().decode()
    remaining = iter(saved.replace("}}, //", "}} //").removeprefix("\ufeff").split("\r\n"))
    assert all(line in remaining for line in text.splitlines())
    assert saved.startswith("\ufeff")
    assert saved.count("\n") == saved.count("\r\n")
    assert file.is_symlink()
    assert stat.S_IMODE(target.stat().st_mode) == 0o640
    assert user.entry(client)["command"] == sys.executable


def test_new_toml_keys_come_between_no_comment_and_its_subject(user):
    text = user.commented_config("codex")
    file = user.has_config("codex", f"#:schema mine.json\n{text}")
    user.connect("codex")
    assert file.read_text().startswith("#:schema mine.json\n")
    assert text in file.read_text()


@pytest.mark.parametrize(
    ("client", "text"),
    [
        ("cursor", ""),
        ("cursor", "// Nothing yet."),
        ("cursor", '{"mcpServers": null}'),
        ("cursor", '{"mcpServers": {"a": {}}, "mcpServers": {/* the last counts */}}'),
        ("codex", 'mcp_servers = { other = { command = "other" } }'),
        ("codex", 'mcp_servers.other.command = "other"\nmodel = "mine"\n'),
        ("codex", "[mcp_servers.a]\n[history]\n[mcp_servers.b]\n"),
        ("codex", '[mcp_servers.locum.env]\nA = "b"\n'),
    ],
)
def test_an_unusual_layout_gets_its_entry(user, client, text):
    user.has_config(client, text)
    user.connect(client)
    assert user.entry(client)["command"] == sys.executable


@pytest.mark.parametrize(
    ("client", "text"),
    [
        ("cursor", '{"mcpServers": {'),
        ("cursor", "/* never closed"),
        ("cursor", "[]"),
        ("cursor", '{"mcpServers": []}'),
        ("cursor", '{"mcpServers": {"locum": {"url": "http://127.0.0.1:8765/mcp"}}}'),
        ("codex", "model = "),
        ("opencode", '{"mcp": {"servers": {"locum": {"type": "local", "command": ["old"]}}}}'),
    ],
)
def test_a_file_that_cannot_take_the_entry_is_named_and_left_alone(user, client, text):
    file = user.has_config(client, text)
    assert str(file) in user.connect(client, exits=2).stderr
    assert file.read_text() == text
    assert list(file.parent.iterdir()) == [file]
