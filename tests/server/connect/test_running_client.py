"""A client that saves its own copy of its config over ours while it runs."""


def test_the_user_is_told_to_quit_claude_desktop_first(user):
    said = user.connect("claude-desktop")
    assert "Quit the app first" in said.stdout + said.stderr
    assert "Restart" not in said.stdout
