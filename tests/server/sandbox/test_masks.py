"""Which files the sandbox masks, and what a command is told of it."""

import random

import pytest

from locum.server.sandbox.masks import MAX_MASKS

pytestmark = pytest.mark.anyio

DENY_DATA = '{"permissions": {"deny": ["Read(**/data/**)"]}}'
SHAPES = ["{}", "{}/", "/{}", "{}/{}", "**/{}/{}", "{}/*"]


async def test_a_masked_file_fails_to_open_and_the_command_is_told(project):
    project.put({".env": "KEY=made-up"})
    assert (await project.call("run_command", command="cat .env")).splitlines() == [
        "Exit status 1.",
        "cat: .env: Permission denied",
        "(Masked by the sandbox, so unreadable: '.env'.)",
    ]


async def test_a_command_that_succeeds_is_told_nothing(project):
    project.put({".env": "KEY=made-up"})
    assert await project.call("run_command", command="true") == "Exit status 0."


async def test_a_refusal_is_explained_even_where_a_pipe_hides_the_failure(project):
    project.put({".env": "KEY=made-up"})
    assert "Masked by the sandbox" in await project.call("run_command", command="cat .env 2>&1 | tail")


async def test_of_many_masked_files_the_one_in_the_output_is_named_first(project):
    project.put({f"{letter}.pem": "" for letter in "abcdefgh"})
    text = await project.call("run_command", command="cat h.pem")
    assert text.endswith("'h.pem', 'a.pem', 'b.pem', 'c.pem', 'd.pem' and 3 more.)")


@pytest.mark.parametrize("command", ["git commit -am second", "git stash"])
async def test_a_failed_write_to_git_is_told_why(project, command):
    project.commit({"a.txt": "a"})
    project.put({"a.txt": "b"})
    assert "keeps .git" in await project.call("run_command", command=command)


async def test_a_masked_file_cannot_be_replaced_or_deleted(project):
    project.put({".env": "kept", ".aws/config": "kept"})
    await project.call("run_command", command="echo x > .env; echo x > new; mv new .env; rm -rf .env .aws")
    assert (project.path / ".env").read_text() == "kept"
    assert (project.path / ".aws/config").read_text() == "kept"


async def test_a_dependencys_files_are_not_masked(project):
    project.put({"node_modules/a/ca.pem": "one ", ".venv/lib/site-packages/certifi/cacert.pem": "two"})
    text = await project.call("run_command", command="cat node_modules/*/*.pem .venv/lib/*/*/*.pem")
    assert text == "Exit status 0.\none two"


async def test_in_a_build_folder_only_what_the_tools_hide_is_masked(project):
    project.commit({".gitignore": "target\n"})
    project.put({"target/libtoken.a": "built", "target/token/a": "built", "target/.env": "built"})
    text = await project.call("run_command", command="grep -rls built target | sort")
    assert text == "Exit status 0.\ntarget/libtoken.a\ntarget/token/a"


async def test_an_ignored_credential_is_masked_and_ignored_configuration_is_not(project):
    project.commit({".gitignore": "*.json\n"})
    project.put({"config.json": "value", "client_secret.json": "value"})
    assert await project.call("run_command", command="grep -ls value *.json; true") == "Exit status 0.\nconfig.json"


async def test_in_a_hidden_folder_only_the_tracked_files_can_be_read(project):
    project.hidden = ["/deploy/"]
    project.commit({"deploy/a/readme.txt": "tracked"})
    project.put({"deploy/a/db.txt": "untracked"})
    assert await project.call("run_command", command="grep -rhs tracked deploy; true") == "Exit status 0.\ntracked"


async def test_a_masked_file_can_be_read_once_the_user_tracks_it(project):
    project.commit({"a.txt": "a"})
    project.put({"test.pem": "fixture"})
    await project.call("run_command", command="true")
    project.git("add", "test.pem")
    assert await project.call("run_command", command="cat test.pem") == "Exit status 0.\nfixture"


async def test_the_user_can_lift_a_mask(project):
    project.hidden = ["!.env"]
    project.put({".env": "lifted"})
    assert await project.call("run_command", command="cat .env") == "Exit status 0.\nlifted"


async def test_a_file_can_be_linked_and_renamed_into_a_folder_that_holds_a_mask(project):
    project.put({"config/.env": "", "a.txt": ""})
    assert await project.call("run_command", command="ln a.txt config/a.txt") == "Exit status 0."


async def test_odd_hidden_names_neither_stop_a_command_nor_leave_files(project):
    project.put({"--bind \udcff.pem": ""})
    (project.path / ".env").symlink_to("missing")
    (project.path / ".envrc").symlink_to(".envrc")
    (project.path / ".npmrc").symlink_to("/")
    before = set(project.path.iterdir())
    assert "Permission denied" in await project.call("run_command", command="cat ./--bind*")
    assert set(project.path.iterdir()) == before


async def test_too_many_masks_are_refused_with_the_remedy(project):
    project.put({f"keys/{number}.pem": "" for number in range(MAX_MASKS + 1)})
    assert (await project.refusal("run_command", command="true")).startswith("limit: The sandbox would have to mask")


async def test_a_repository_that_a_command_makes_is_reported(project):
    project.commit({"a.txt": "a"})
    await project.call("run_command", command="git init -q vendored")
    assert "A command made 'vendored/.git'" in " ".join(project.workspace.notes)


async def test_a_deny_rule_that_the_user_adds_holds_for_the_next_command(project):
    project.put({"data/db.txt": "plain"})
    assert "plain" in await project.call("run_command", command="cat data/db.txt")
    project.put({"../.claude/settings.json": DENY_DATA})
    assert "plain" not in await project.call("run_command", command="cat data/db.txt")


async def test_a_command_that_deletes_a_deny_rule_does_not_lift_it(project):
    project.put({"data/db.txt": "plain", ".claude/settings.json": DENY_DATA})
    assert await project.call("run_command", command="rm -r .claude") == "Exit status 0."
    assert "plain" not in await project.call("run_command", command="cat data/db.txt")


async def test_a_credential_like_name_that_a_command_made_is_not_masked(project):
    await project.call("run_command", command="echo made > tokens.json")
    assert await project.call("run_command", command="cat tokens.json") == "Exit status 0.\nmade"


@pytest.mark.parametrize("seed", range(5))
def test_every_masked_name_is_among_its_folders_candidates(project, seed):
    pick = random.Random(seed)
    words = ["a", "data", "Data", ".env", "b.pem", "tokens.py", "secrets", "id_rsa", "café", "x.p8", ".aws", "db.txt"]
    project.hidden = [pick.choice(["", "!"]) + pick.choice(SHAPES).format(*pick.sample(words, 2)) for _ in range(8)]
    project.put({".claude/settings.json": DENY_DATA})
    folder = project.folder
    for prefix in ["", *(f"{word}/" for word in words)]:
        masked = {word for word in words for kind in (True, False) if folder.masks(prefix + word, is_folder=kind)}
        assert masked <= folder.mask_candidates(prefix, tuple(words))
