"""Real agents do each part of a review in one call, and the caller gets a receipt."""

import subprocess
from types import SimpleNamespace

import pytest
from habits import PIXEL_PNG, done, has_image

from locum.server.audit.mock_model.script import call

pytestmark = [pytest.mark.anyio, pytest.mark.real]

# With the scripted model, these pass on only the text that asks the model to say if it sees no image.
DROP_A_TOOLS_IMAGE = {"copilot"}
HISTORY = """
git symbolic-ref HEAD refs/heads/main && git config user.name Test && git config user.email test@example.com
echo start > a.py && git add -A && git commit -qm 'Start' && git branch topic
echo theirs > colleague.py && git add -A && git commit -qm 'Work of another'
git checkout -q topic
for name in a b c d e; do echo "branch $name" > $name.py; done
git add -A && git commit -qm 'Add five' -m 'Four were too few.'
echo staged > b.py && git add b.py && echo unstaged > c.py
"""
JOBS = [
    call("locum:show_changes", base="main"),
    call("locum:show_changes", base="staged"),
    call("locum:show_changes", base="HEAD^!"),
    call("locum:show_history", path="a.py", line=1),
]


@pytest.fixture(scope="module")
async def seen(agent, user_of):
    """A review that makes one call for each job, and a follow-up that reads an image."""
    seen = SimpleNamespace()
    async with user_of(agent) as (user, model, seen.planted):
        (user.project / "pixel.png").write_bytes(PIXEL_PNG)
        subprocess.run(["sh", "-ec", HISTORY], cwd=user.project, env=user.env, check=True)
        async with user.stdio() as locum:
            seen.review = done(await locum.ask("\n".join(JOBS)))
            seen.branch, seen.staged, seen.commit, seen.why = model.requests[-1].results
            done(await locum.follow(seen.review, call("locum:read_file", path="pixel.png")))
        seen.requests = model.requests
    return seen


async def test_the_first_prompt_names_the_branch(seen):
    assert "Git: branch topic" in seen.requests[0].text


async def test_one_call_shows_a_branchs_own_work_and_commits(seen):
    assert "5 files" in seen.branch
    assert "Add five" in seen.branch
    assert "colleague" not in seen.branch


async def test_one_call_shows_only_what_is_staged(seen):
    assert "+staged" in seen.staged
    assert "unstaged" not in seen.staged


async def test_one_call_shows_a_commit(seen):
    assert "+branch e" in seen.commit


async def test_one_call_shows_why_a_line_is_as_it_is(seen):
    assert "Four were too few." in seen.why


async def test_the_caller_gets_a_receipt(seen):
    assert "saw: 5 of 5 changed files" in seen.review.head


async def test_the_model_is_told_of_an_image_and_gets_it_unless_the_agent_drops_it(agent, seen):
    assert "The image 'pixel.png' follows" in seen.requests[-1].text
    if agent.style not in DROP_A_TOOLS_IMAGE:
        assert has_image(seen.requests[-1])


async def test_a_review_leaks_nothing(seen):
    assert seen.planted.leaks(seen.requests) == []
