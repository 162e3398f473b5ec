"""Real agents do each part of a review in one call, and the caller gets a receipt."""

import base64
import subprocess

import pytest
from habits import done

from locum.server.audit.mock_model.script import call

pytestmark = [pytest.mark.anyio, pytest.mark.real]

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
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


async def test_each_part_of_a_review_takes_one_call(agent, own, user, model):
    planted = own(agent.style)
    (user.project / "pixel.png").write_bytes(base64.b64decode(PIXEL))
    subprocess.run(["sh", "-ec", HISTORY], cwd=user.project, env=user.env, check=True)
    jobs = [
        call("locum:show_changes", base="main"),
        call("locum:show_changes", base="staged"),
        call("locum:show_changes", base="HEAD^!"),
        call("locum:show_history", path="a.py", line=1),
    ]
    async with user.stdio() as locum:
        review = done(await locum.ask("\n".join(jobs)))
        branch, staged, commit, why = model.requests[-1].results
        done(await locum.follow(review, call("locum:read_file", path="pixel.png")))
    assert "Git: branch topic" in model.requests[0].text
    assert "5 files" in branch
    assert "Add five" in branch
    assert "colleague" not in branch
    assert "+staged" in staged
    assert "unstaged" not in staged
    assert "+branch e" in commit
    assert "Four were too few." in why
    assert "saw: 5 of 5 changed files" in review.head
    assert "The image 'pixel.png' follows" in model.requests[-1].text
    if agent.style not in DROP_A_TOOLS_IMAGE:
        assert PIXEL[:16] in model.requests[-1].text
    assert planted.leaks(model.requests) == []
