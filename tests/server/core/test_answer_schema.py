"""Answers that must fit a JSON Schema."""

import json

import anyio
import psutil
import pytest
from harness import alive, steps, until
from hypothesis import given
from hypothesis import strategies as st
from strategies import documents

from locum.bridge.errors import LocumError
from locum.server.core.answer_schema import AnswerSchema, Misfit

pytestmark = pytest.mark.anyio
DRAFT_4 = "http://json-schema.org/draft-04/schema#"
VERDICT = {"type": "object", "properties": {"safe": {"type": "boolean"}}, "required": ["safe"]}


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        ("{'type': 'object'}", "not JSON"),
        ("[]", "not a JSON object"),
        ('{"type": "thing"}', r"\$.type"),
        ('{"$schema": []}', "string"),
        ('{"pattern": "("}', "regex"),
        ('{"properties": {"a": {"$ref": "http://127.0.0.1:9/a.json"}}}', "ever fetched"),
        ('{"items": {"$ref": "file:///schema.json"}}', "ever fetched"),
        ('{"items": {"$ref": "#/$defs/missing"}}', "is not in it"),
        ('{"$ref": "#"}', "without end"),
        ('{"items": {"$ref": "#/required"}, "required": ["a"]}', "does not point to a schema"),
        (json.dumps({"$schema": DRAFT_4, "items": {"$ref": 5}}), "is not in it"),
        (json.dumps({"$schema": DRAFT_4, "patternProperties": {"(": {}}}), "not a regex"),
        (" " * 100_001, "100,000"),
    ],
    ids=lambda value: value[:40],
)
def test_a_bad_schema_is_refused_with_its_fault(schema, words):
    with pytest.raises(LocumError, match=words):
        AnswerSchema(schema)


def test_a_reference_inside_the_schema_is_followed():
    schema = AnswerSchema('{"items": {"$ref": "#/$defs/n"}, "$defs": {"n": {"type": "number"}}}')
    assert schema.extract('["a"]') == Misfit("at $[0], 'a' is not of type 'number'")


@given(documents, st.sampled_from(["%s", " %s\n", "```json\n%s\n```", "Here:\r\n```\r\n%s\r\n```\r\nDone."]))
def test_json_is_found_bare_or_in_a_code_fence(value, wrapping):
    assert json.loads(AnswerSchema("{}").extract(wrapping % json.dumps(value, indent=1))) == value


@pytest.mark.parametrize("answer", ["NaN", "[1e999]", "{'a': 1}", "", "[" * 100_000], ids=lambda value: value[:10])
def test_what_only_looks_like_json_is_a_misfit(answer):
    assert AnswerSchema("{}").extract(answer) == Misfit("it is not valid JSON")


async def test_the_answer_is_the_json_alone_and_also_data(shared):
    result = await shared.ask(steps(["say", 'Sure.\n```json\n{"safe": true}\n```']), schema=json.dumps(VERDICT))
    assert result.answer == '{"safe": true}'
    assert result.data == {"safe": True}
    assert (await shared.get(result)).data == {"safe": True}


async def test_a_bad_schema_starts_no_turn(shared):
    result = await shared.ask("hello", schema='{"type": 5}')
    assert result.error == "bad_input"
    assert result.conversation is None


async def test_a_misfit_is_sent_back_twice_and_then_fails(shared):
    failed = await shared.ask(steps(["say", '{"safe": "yes"}']), schema=VERDICT)
    history = (await shared.follow(failed, steps("report"))).report["history"]
    assert failed.error == "invalid_answer"
    assert len(history) == 4
    assert "at $.safe, 'yes' is not of type 'boolean'" in history[1]


async def test_a_cut_answer_is_not_sent_back(shared):
    result = await shared.ask(steps(["say", '{"safe": tr'], ["finish", "max_tokens"]), schema=VERDICT)
    assert result.status == "cut"
    assert "data" not in result.meta


@pytest.mark.parametrize(("answer", "status"), [('"aaa"', "done"), ('"b"', "failed")])
async def test_a_pattern_is_held_to(shared, answer, status):
    assert (await shared.ask(steps(["say", answer]), schema={"pattern": "^a+$"})).status == status


async def test_a_pattern_that_would_run_for_hours_stops_no_other_call(shared):
    slow = await shared.ask(steps(["say", f'"{"a" * 60}b"']), schema={"pattern": "^(a+)+$"}, wait=1)
    assert (await shared.ask("hello")).status == "done"
    assert "Simplify" in (await shared.get(slow)).head


def doubling_references(levels):
    definitions = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(levels)}
    return {"$ref": "#/$defs/d0", "$defs": definitions | {f"d{levels}": {}}}


@pytest.mark.parametrize(
    ("schema", "answer"),
    [(doubling_references(60), "1"), ({"uniqueItems": True}, json.dumps([{"n": n} for n in range(50_000)]))],
    ids=["references", "uniqueItems"],
)
async def test_a_check_that_would_run_for_hours_is_a_process_that_ends_with_its_turn(schema, answer):
    def checkers():
        children = psutil.Process().children()
        return [child for child in alive(children) if AnswerSchema.__module__ in child.cmdline()]

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(AnswerSchema(json.dumps(schema)).check, answer)
        running = await until(checkers, 60)
        tasks.cancel_scope.cancel()
    await until(lambda: not alive(running))


def test_a_million_code_fences_that_never_close_are_a_misfit():
    assert AnswerSchema("{}").extract("```py\n" * 1_000_000) == Misfit("it is not valid JSON")


def test_an_endless_reference_that_only_an_answer_reaches_is_named():
    schema = AnswerSchema('{"items": {"$ref": "#/items"}}')
    assert "refers to itself" in schema.extract("[1]").faults


def test_a_number_too_large_to_divide_is_a_misfit():
    assert "too large" in AnswerSchema('{"multipleOf": 0.5}').extract("1" * 400).faults


@pytest.mark.parametrize(
    "answer", ["~~~json\n[1]\n~~~", "````\n[1]\n````", "```json\n[1]```", "```\n```\n```\n[1]\n```"]
)
def test_every_kind_of_code_fence_counts(answer):
    assert AnswerSchema("{}").extract(answer) == "[1]"


@pytest.mark.parametrize(("depth", "error"), [(100, None), (101, "invalid_answer"), (400, "invalid_answer")])
async def test_json_too_deep_to_send_is_a_misfit(shared, depth, error):
    assert (await shared.ask(steps(["say", "[" * depth + "]" * depth]), schema="{}")).error == error
