"""The built-in styles, and a user's own."""

import pytest

from locum.bridge.style import loader

STYLES = loader.built_in()


@pytest.mark.anyio
async def test_a_style_with_an_unknown_key_is_rejected(user):
    user.config.with_name("mine.json").write_text('{"acp": {"command": "x", "isolate": {"arg": []}}}')
    user.configure(agents={"mine": {"style": "mine.json"}})
    assert "acp.isolate.arg: unknown key" in (await user.run("models")).stderr


@pytest.mark.parametrize("name", [name for name, style in STYLES.items() if style.acp.isolate])
def test_a_built_in_style_that_isolates_is_sealed(name):
    style = STYLES[name]
    assert style.seal == style.digest, f"Audit {name}, then set its seal to {style.digest}"


@pytest.mark.parametrize("name", [name for name, style in STYLES.items() if not style.acp.isolate])
def test_a_built_in_style_that_cannot_isolate_says_so(name):
    assert "cannot be isolated" in loader.notes_of(STYLES[name])
