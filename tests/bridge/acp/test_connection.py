"""When an agent that exits at its start is started again."""

import pytest
from harness import changed_style, fake

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(("last_words", "starts"), [("The database is locked.", 4), ("No such flag.", 1)])
async def test_only_a_start_that_lost_a_race_is_repeated_and_not_for_ever(user, last_words, starts):
    style = changed_style(user, lambda style: style["acp"].update(start_race="is locked"))
    user.configure(agents={"fake": fake(isolate=False, style=style, last_words=last_words)})
    async with user.stdio() as locum:
        result = await locum.ask("hello")
    assert result.error == "agent_crashed"
    assert last_words in result.text
    assert len((user.home / "starts").read_text().splitlines()) == starts
