"""From updates and records to messages, steps and progress."""

import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass, field

import pytest
from hypothesis import given
from hypothesis import strategies as st

from locum.bridge.acp.answers.answer import Answer
from locum.bridge.acp.answers.reader import AnswerReader
from locum.bridge.acp.answers.record_reader import RecordReader
from locum.bridge.acp.messages import parse_update
from locum.bridge.progress import Progress
from locum.bridge.style.answer_quirks import AnswerQuirks

MEANINGS = ("retry", "interruption", "response", "token_limit", "content_filter", "error")
SIGNS = [{"means": each, "when": {"sign": each}, "text_at": "text", "input_tokens_at": "size"} for each in MEANINGS]
USAGE = {"sessionUpdate": "usage_update"}
REVIEW = "A long review. " * 40
SESSION = "s_1"
QUERY = "SELECT data FROM parts WHERE session = :session"


@dataclass
class Heard:
    """A listener that keeps what it hears."""

    steps: list = field(default_factory=list)

    def on_text(self, text):
        pass

    def on_message(self, text):
        self.steps.append(text)

    def on_own_tool_call(self, description):
        self.steps.append(f"call: {description}")


def text(words, message_id=None):
    return {"sessionUpdate": "agent_message_chunk", "content": {"text": words}, "messageId": message_id}


def tool(title="ours", kind="tool_call", **details):
    return {"sessionUpdate": kind, "toolCallId": "1", "title": title, **details}


def sign(means, words="", size=0):
    return {"sign": means, "text": words, "size": size}


def start(*updates, **fields):
    quirks = AnswerQuirks(signs=SIGNS, **fields)
    reader = AnswerReader(
        Answer(Progress(), Heard()),
        quirks,
        records=[RecordReader(each, pattern=each.file, session_id=SESSION) for each in quirks.records],
        is_ours=lambda call: call.get("title") == "ours",
        scrub=lambda words: words.replace("hunter2", "[secret]"),
    )
    for update in updates:
        reader.apply(parse_update(update))
    return reader


def read(*updates, **fields):
    reader = start(*updates, **fields)
    reader.close()
    return reader


@pytest.fixture
def with_log(tmp_path):
    """Reads a turn during which the agent adds `entries` to a log that it shares between sessions."""
    path = tmp_path / "agent.log"
    path.write_text(json.dumps(sign("error", "an earlier turn's") | {"session": SESSION}) + "\n")

    def run(*updates, entries, **fields):
        reader = start(*updates, records=[{"file": str(path), "signs": SIGNS}], **fields)
        with path.open("a") as log:
            log.writelines(json.dumps({"session": SESSION} | entry) + "\n" for entry in entries)
        reader.close()
        return reader

    return run


@pytest.mark.parametrize(
    ("messages", "first_kept"),
    [
        (["Looking.", "Found."], 1),
        (["x" * 500, "Done."], 1),
        (["x" * 501, "Done."], 0),
        (["Looking.", REVIEW, "Saving.", "Done."], 1),
        ([REVIEW, REVIEW + "More."], 1),
        ([REVIEW, REVIEW + "More.", "Done."], 0),
    ],
)
def test_the_answer_is_the_last_message_unless_a_substantial_one_is_longer(messages, first_kept):
    updates = [update for message in messages for update in (text(message), tool())]
    assert read(*updates, text(" \n")).answer.final_text == "\n\n".join(messages[first_kept:])


def test_a_message_is_announced_as_soon_as_a_tool_call_follows():
    assert start(text("Look"), text("ing."), tool(), text("Fou")).answer.listener.steps == ["Looking."]


@given(st.lists(st.tuples(st.lists(st.text("ab ", max_size=5), max_size=2), st.text("cd", min_size=1)), max_size=6))
def test_each_message_is_announced_once_and_no_retracted_attempt_is(messages):
    updates = []
    for broken_attempts, whole in messages:
        for attempt in broken_attempts:
            updates += [text(attempt), sign("retry")]
        updates += [*map(text, whole), tool()]
    assert read(*updates).answer.listener.steps == [whole for _, whole in messages]


def test_a_retry_takes_back_only_the_response_that_broke():
    assert read(text("One, "), USAGE, text("tw"), sign("retry"), text("two.")).answer.text == "One, two."


@pytest.mark.parametrize(
    ("rule", "between", "answer"),
    [
        ("message", [], "two"),
        ("continuation", [], "one two"),
        ("continuation_or_retry", [], "two"),
        ("continuation_or_retry", [USAGE], "one two"),
    ],
)
def test_a_new_message_id_means_what_the_style_says(rule, between, answer):
    assert read(text("one ", "a"), *between, text("two", "b"), new_message_id=rule).answer.final_text == answer


@pytest.mark.parametrize(
    ("before", "after", "answer"),
    [
        ("Delete the ", "cache.", "Delete the cache."),
        ("Delete the ", "Dockerfile.", "Delete the Dockerfile."),
        ("Delete the ", "Delete the cache.", "Delete the cache."),
        ("Delete the ", "Nothing can go.", "Nothing can go."),
        ("It leaks. ", "Fix it now.", "It leaks. Fix it now."),
        (REVIEW + "Ask ", "Ann about it.", REVIEW + "Ask Ann about it."),
        (REVIEW + "Ask ", REVIEW + "The end.", REVIEW + "The end."),
    ],
)
def test_a_model_that_is_asked_to_go_on_may_do_so_or_begin_again(before, after, answer):
    assert read(text(before), sign("interruption"), text(after)).answer.text == answer


def test_a_whole_response_after_a_token_limit_ends_the_cut():
    assert start(sign("token_limit")).cut_by == "token_limit"
    assert start(sign("token_limit"), sign("response")).cut_by is None


@pytest.mark.parametrize(
    ("cause", "doing"), [("HTTP 429", "rate-limited, and retrying"), ("no route", "retrying after an error: no route")]
)
def test_a_retry_shows_in_the_progress(cause, doing):
    assert start(sign("retry", cause)).answer.progress.doing == doing


def test_a_call_to_a_built_in_tool_is_announced_once_with_its_arguments_and_no_secret():
    running = tool("bash", "tool_call_update", rawInput={"command": "login hunter2"})
    ended = tool("bash", "tool_call_update", status="completed")
    steps = read(tool("bash"), running, running, ended, ended).answer.listener.steps
    assert steps == ['call: bash {"command": "login [secret]"}']


def test_a_call_that_never_gets_arguments_is_announced_at_the_end():
    assert read(tool("bash")).answer.listener.steps == ["call: bash"]


def test_an_error_in_a_shared_log_fails_only_its_own_session_and_turn(with_log):
    assert with_log(entries=[sign("error", "theirs") | {"session": "s_10"}]).error_text() is None
    assert with_log(entries=[sign("error", "no credit")]).error_text() == "no credit"


def test_a_log_shows_where_a_retry_began(with_log):
    reader = with_log(text("Delete the keep it."), entries=[sign("retry"), sign("response", "keep it.")])
    assert reader.answer.text == "keep it."


def test_a_log_that_does_not_fit_the_message_changes_nothing(with_log):
    assert with_log(text("All of it."), entries=[sign("retry"), sign("response", "Other.")]).answer.text == "All of it."


@pytest.mark.parametrize(("second_size", "answer"), [(900, "two"), (950, "one two")])
def test_a_request_of_the_same_size_was_a_second_attempt(with_log, second_size, answer):
    entries = [sign("response", "one ", 900), sign("response", "two", second_size)]
    assert with_log(text("one two"), entries=entries).answer.text == answer


def test_a_long_response_is_found_by_the_opening_that_the_log_has_kept(with_log):
    long = "".join(f"{number} " for number in range(2000))
    entries = [sign("retry"), sign("response", long[:4096] + "...[truncated]")]
    assert with_log(text("broken" + long), entries=entries).answer.text == long


@pytest.mark.parametrize(("responses", "cut_by"), [("ab", None), ("abc", "token_limit")])
def test_an_agent_that_has_used_up_its_continuations_is_cut(with_log, responses, cut_by):
    entries = [sign("response", each) for each in responses]
    assert with_log(text(responses), entries=entries, max_continuations=2).cut_by == cut_by


def test_a_database_is_asked_about_the_session(tmp_path):
    path = tmp_path / "what? #1.db"
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE parts (session, data)")
        database.execute("INSERT INTO parts VALUES (?, ?)", (SESSION, json.dumps(sign("token_limit"))))
    record = {
        "file": str(tmp_path / "*.db"),
        "query": QUERY,
        "signs": SIGNS,
    }
    assert read(text("Half"), records=[record]).cut_by == "token_limit"


def test_a_record_that_cannot_be_read_spoils_nothing(tmp_path):
    path = tmp_path / "damaged.db"
    path.write_text("not a database")
    record = {"file": str(path), "query": QUERY, "signs": SIGNS}
    assert read(text("Whole."), records=[record]).answer.text == "Whole."


def test_the_progress_names_a_tool_only_until_its_call_ends():
    assert start(tool()).answer.progress.doing == "using ours"
    ended = tool(kind="tool_call_update", status="completed")
    assert start(tool(), ended).answer.progress.doing == "waiting for its model"
