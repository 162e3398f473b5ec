"""Roots, access and attachments, as a caller meets them. The tools themselves are tested in folder/."""

import subprocess

import mcp_types
import pytest
from harness import fake, steps, until

pytestmark = pytest.mark.anyio
PNG = b"\x89PNG\r\n\x1a\n" + bytes(30)
WRITE = ["call", "write_file", {"path": "new.txt", "content": "x"}]


def run(command):
    return ["call", "run_command", {"command": command}]


def read(path):
    return ["call", "read_file", {"path": str(path)}]


async def test_each_access_has_its_tools(user):
    subprocess.run(["git", "init", "-q", user.project], check=True)
    reading = ["read_file", "search_files", "show_changes"]
    editing = [*reading, "write_file", "edit_file"]
    expected = {"none": [], "": reading, "read": reading, "edit": editing, "shell": [*editing, "run_command"]}
    async with user.stdio("--allow", "shell") as locum:
        for access, names in expected.items():
            report = (await locum.ask(steps("report"), access=access)).report
            assert [tool["name"] for tool in report["tools"]][5:] == names


async def test_a_forced_call_above_the_access_changes_nothing_and_is_reported(user):
    async with user.stdio("--allow", "shell") as locum:
        result = await locum.ask(steps(WRITE, run("touch ran")))
    assert not list(user.project.iterdir())
    assert "refused: write_file" in result.head


async def test_asking_for_more_than_the_settings_permit_names_the_setting(user, locum):
    for arguments, setting in [({"access": "edit"}, "`allow`"), ({"cwd": ".."}, "`roots`"), ({"cwd": "/"}, "`roots`")]:
        result = await locum.ask("hello", **arguments)
        assert result.error == "not_allowed"
        assert setting in result.text


async def test_a_conversation_keeps_its_agent_folder_and_access(user):
    (user.project / "sub").mkdir()
    user.configure(agents={"fake": fake(), "other": fake()}, allow="edit")
    async with user.stdio() as locum:
        first = await locum.ask("hello")
        for change in ({"agent": "other"}, {"cwd": "sub"}, {"access": "edit"}):
            assert (await locum.follow(first, "again", **change)).error == "bad_input"
        assert (await locum.follow(first, "again", agent="fake", cwd=".", access="read")).status == "done"


@pytest.mark.parametrize("start", ["/", "home"])
async def test_started_outside_a_project_there_is_no_folder(user, start):
    async with user.stdio(cwd=user.home.parent / start) as locum:
        result = await locum.ask(steps("report"))
        assert (await locum.ask("hello", cwd=str(user.project))).error == "not_allowed"
    assert len(result.report["tools"]) == 5
    assert "--root" in result.head


async def test_the_clients_own_roots_come_first(user, connect):
    named = user.home / "my other project"
    named.mkdir()
    user.env["CLAUDE_PROJECT_DIR"] = str(user.project)

    async def roots(_):
        return mcp_types.ListRootsResult(roots=[mcp_types.Root(uri=named.as_uri())])

    async with connect(list_roots_callback=roots, cwd="/") as locum:
        assert f"folder {named} " in (await locum.ask("hello")).answer
    async with connect(cwd="/") as locum:
        assert f"folder {user.project} " in (await locum.ask("hello")).answer


async def test_hidden_files_and_locums_own_stay_hidden_whatever_the_root(user):
    user.configure(hidden=["/project/notes/*.txt"], roots=[str(user.home)], allow="edit")
    (user.project / "notes").mkdir()
    for name in ("notes/a.txt", ".env"):
        (user.project / name).write_text("a secret")
    async with user.stdio() as locum:
        inside = await locum.ask(steps(read("a.txt")), cwd="project/notes")
        above = await locum.ask(steps(read("project/.env"), read(user.config), read(user.state / "turns.lock")))
        attached = await locum.ask("hello", files=["project/.env"])
    assert (inside.answer + above.answer).count("error: not_allowed") == 4
    assert attached.error == "not_allowed"


async def test_an_image_goes_only_to_an_agent_that_takes_images(user):
    (user.project / "a.png").write_bytes(PNG)
    user.configure(agents={"blind": fake(), "sighted": fake(sees=1)})
    async with user.stdio() as locum:
        refused = await locum.ask(steps(["touch", str(user.project / "prompted")]), files=["a.png"])
        taken = await locum.ask(steps("report"), files=["a.png"], agent="sighted")
    assert "takes no images" in refused.head
    assert not (user.project / "prompted").exists()
    assert taken.report["blocks"][-1]["mimeType"] == "image/png"


async def test_a_command_gets_none_of_locums_secrets_and_ends_with_the_turn(user):
    user.env |= {"LOCUM_TOKEN": "made-up-secret", "USERS_OWN": "kept"}
    async with user.stdio("--allow", "shell") as locum:
        shown = await locum.ask(steps(run("env")), access="shell")
        running = await locum.ask(steps(run("sleep 100")), access="shell", wait=0)
        [sleeper] = await until(lambda: [each for each in locum.descendants() if each.name() == "sleep"])
        await locum.call("stop_agent", conversation=running.conversation)
        assert sleeper not in locum.descendants()
    assert "USERS_OWN=kept" in shown.answer
    assert "made-up-secret" not in shown.answer


async def test_a_hidden_folder_stays_out_of_the_diff_once_it_is_deleted(user):
    user.configure(hidden=["/deploy/secrets/"])
    script = """mkdir -p deploy/secrets && echo made-up > deploy/secrets/db.txt && echo shown > a.txt && git init -q &&
        git add . && git -c user.name=test -c user.email=test@example.com commit -qm first && rm -r deploy a.txt"""
    subprocess.run(script, shell=True, cwd=user.project, env=user.env, check=True)
    answer = (await user.run("ask", steps(["call", "show_changes", {}]))).stdout
    assert ("-shown" in answer, "made-up" in answer) == (True, False)
