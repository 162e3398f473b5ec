"""Roots, access and attachments, as a caller meets them. The tools themselves are tested in ../folder."""

import subprocess

import mcp_types
import pytest
from harness import fake, steps, until

pytestmark = pytest.mark.anyio
PNG = b"\x89PNG\r\n\x1a\n" + bytes(30)
WRITE = ["call", "write_file", {"path": "new.txt", "content": "x"}]
READING = ["read_file", "search_files", "show_changes", "show_history"]
EDITING = [*READING, "write_file", "edit_file", "move_file", "delete_file"]


@pytest.fixture(scope="module")
def shared_user(shared_user):
    subprocess.run(["git", "init", "-q", shared_user.project], env=shared_user.env, check=True)
    (shared_user.project / "sub").mkdir()
    (shared_user.project / "a.png").write_bytes(PNG)
    shared_user.env |= {"LOCUM_TOKEN": "made-up-secret", "USERS_OWN": "kept"}
    shared_user.configure(agents={"fake": fake(), "sighted": fake(sees=1)}, allow="shell", sandbox={"env": ["*"]})
    return shared_user


def run(command):
    return ["call", "run_command", {"command": command}]


def read(path):
    return ["call", "read_file", {"path": str(path)}]


@pytest.mark.parametrize(
    ("access", "names"),
    [("none", []), ("", READING), ("read", READING), ("edit", EDITING), ("shell", [*EDITING, "run_command"])],
)
async def test_each_access_has_its_tools(shared, access, names):
    report = (await shared.ask(steps("report"), access=access)).report
    assert [tool["name"] for tool in report["tools"]][5:] == names


async def test_a_forced_call_above_the_access_changes_nothing_and_is_reported(user):
    async with user.stdio("--allow", "shell") as locum:
        result = await locum.ask(steps(WRITE, run("touch ran")))
    assert not list(user.project.iterdir())
    assert "refused: write_file" in result.head


async def test_asking_for_more_access_than_is_allowed_names_the_setting(locum):
    result = await locum.ask("hello", access="edit")
    assert result.error == "not_allowed"
    assert "`allow`" in result.text


@pytest.mark.parametrize("cwd", ["..", "/"])
async def test_asking_for_a_folder_outside_the_roots_names_the_setting(shared, cwd):
    result = await shared.ask("hello", cwd=cwd)
    assert result.error == "not_allowed"
    assert "`roots`" in result.text


@pytest.mark.parametrize("change", [{"agent": "sighted"}, {"cwd": "sub"}])
async def test_a_conversation_keeps_its_agent_and_folder(shared, change):
    first = await shared.ask("hello")
    assert (await shared.follow(first, "again", **change)).error == "bad_input"


async def test_a_follow_up_may_repeat_its_agent_folder_and_access(shared):
    first = await shared.ask("hello")
    assert (await shared.follow(first, "again", agent="fake", cwd=".", access="read")).status == "done"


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


async def test_without_roots_the_project_that_the_client_names_in_a_variable_is_shared(user, connect):
    user.env["CLAUDE_PROJECT_DIR"] = str(user.project)
    async with connect(cwd="/") as locum:
        assert f"folder {user.project} " in (await locum.ask("hello")).answer


@pytest.fixture(scope="module")
async def whole_home(new_user):
    """A server whose root is the home, which holds hidden files and Locum's own."""
    user = new_user()
    user.configure(hidden=["/project/notes/*.txt"], roots=[str(user.home)], allow="edit")
    (user.project / "notes").mkdir()
    for name in ("notes/a.txt", ".env"):
        (user.project / name).write_text("a secret")
    async with user.stdio() as locum:
        yield locum


async def test_a_hidden_file_stays_hidden_when_a_folder_beneath_the_root_is_shared(whole_home):
    assert "error: not_allowed" in (await whole_home.ask(steps(read("a.txt")), cwd="project/notes")).answer


@pytest.mark.parametrize("path", ["project/.env", ".config/locum/config.toml", ".local/state/locum/turns.lock"])
async def test_secrets_and_locums_own_files_stay_hidden_whatever_the_root(whole_home, path):
    assert "error: not_allowed" in (await whole_home.ask(steps(read(path)))).answer


async def test_a_hidden_file_cannot_be_attached(whole_home):
    assert (await whole_home.ask("hello", files=["project/.env"])).error == "not_allowed"


async def test_an_agent_that_takes_no_images_is_not_prompted_with_one(shared_user, shared):
    mark = shared_user.project / "prompted"
    refused = await shared.ask(steps(["touch", str(mark)]), files=["a.png"])
    assert "takes no images" in refused.head
    assert not mark.exists()


async def test_an_image_goes_to_an_agent_that_takes_images(shared):
    taken = await shared.ask(steps("report"), files=["a.png"], agent="sighted")
    assert taken.report["blocks"][-1]["mimeType"] == "image/png"


async def test_a_command_gets_the_users_variables_and_none_of_locums_secrets(shared):
    shown = await shared.ask(steps(run("env")), access="shell")
    assert "USERS_OWN=kept" in shown.answer
    assert "made-up-secret" not in shown.answer


async def test_a_command_ends_with_its_turn(shared):
    running = await shared.ask(steps(run("sleep 100")), access="shell", wait=0)
    [sleeper] = await until(lambda: [each for each in shared.descendants() if each.name() == "sleep"])
    await shared.stop(running)
    assert sleeper not in shared.descendants()


async def test_a_hidden_folder_stays_out_of_the_diff_once_it_is_deleted(user):
    user.configure(hidden=["/deploy/secrets/"])
    script = """mkdir -p deploy/secrets && echo made-up > deploy/secrets/db.txt && echo shown > a.txt && git init -q &&
        git add . && git -c user.name=test -c user.email=test@example.com commit -qm first && rm -r deploy a.txt"""
    subprocess.run(script, shell=True, cwd=user.project, env=user.env, check=True)
    answer = (await user.run("ask", steps(["call", "show_changes", {}]))).stdout
    assert "-shown" in answer
    assert "made-up" not in answer


async def test_a_root_that_the_client_left_unexpanded_is_not_used(user):
    async with user.stdio("--root", "${workspaceFolder}") as locum:
        assert f"folder {user.project} " in (await locum.ask("hello")).answer
