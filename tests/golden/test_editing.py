import asyncio
from pathlib import Path

import pytest
from msgspec.structs import replace
from sqlalchemy import delete

from llmguard import golden
from llmguard.datasets import Case
from llmguard.errors import LlmguardError
from llmguard.exchange import Choice, Message, Tool, ToolCall
from llmguard.golden import files
from llmguard.review.queue import ReviewQueue
from llmguard.review.service import ReviewService
from llmguard.runtime import Runtime
from llmguard.score import Score
from llmguard.store import exchanges
from llmguard.store import golden as stored
from tests.support.exchanges import make_exchange

REFUSED = [Score("refusal", "check", "scored", 0.0, False, None)]


def case(question, **fields):
    return Case(messages=[Message("user", question)], **fields)


async def promote(store, exchange, **given):
    async with store.write() as connection:
        return await golden.promote(connection, exchange, by="ana", **given)


async def test_a_bad_answer_is_kept_as_the_failure_and_never_as_the_reference(store):
    draft = await promote(store, make_exchange("I can't help.", scores=REFUSED, app="support"))
    made = draft.case
    assert (made.answer, made.reference, made.category, made.difficulty) == (
        "I can't help.",
        None,
        "support",
        "hard",
    )
    assert (made.origin.by, made.origin.reason, made.origin.failed) == ("ana", "failed refusal", ("refusal",))
    assert "no reference" in draft.edits[0]

    good = await promote(store, make_exchange("<think>Hm.</think>Rome.", "And Italy?"), keep_answer=True)
    assert (good.case.reference, good.edits) == ("Rome.", [])


@pytest.mark.parametrize(("corrected", "reference"), [("Paris.", "Paris."), ("Lyon.", None), ("", None)])
async def test_the_reviewers_correction_is_the_reference_unless_it_repeats_the_answer(
    settings, store, corrected, reference
):
    runtime = Runtime(settings, store)
    runtime.stages = [ReviewQueue(runtime)]
    exchange = make_exchange("Lyon.", scores=REFUSED)
    async with store.write() as connection:
        await runtime.add_exchanges(connection, [exchange])
    desk = ReviewService(runtime)
    await desk.score((await desk.next("bob")).id, 1, "Wrong city", corrected)

    made = (await promote(store, exchange)).case

    assert (made.reference, made.change_reason) == (reference, "Wrong city")


def test_redacted_and_missing_parts_are_pointed_out():
    asked = Message("user", "I am [EMAIL_1]. What is this?", attachments=("image",))
    edits = golden.draft(
        make_exchange(messages=[asked], unseen=("previous_response",), reference="A cat.")
    ).edits
    assert len(edits) == 2
    assert "[EMAIL_1]" in edits[0]
    assert "image, previous response" in edits[1]


@pytest.mark.parametrize(
    "fields",
    [
        {"system": "Be brief.", "tags": ("beta",), "session": "s", "user": "u", "path": "/v1/messages"},
        {"answer": "", "question": '["a", "list"]'},
        {"question": " Line\u2028break, \r\nand 日本語 ", "reference": " 42 "},
        {"schema": {"type": "object"}, "wants_json": True, "parameters": {"temperature": 0, "stop": ["x"]}},
        {"messages": [Message("user", "JSON?"), Message("assistant", "{")], "answer": "}"},
        {"outcome": "upstream_error", "choices": []},
        {
            "outcome": "upstream_error",
            "choices": [],
            "messages": [Message("user", "?"), Message("assistant", "{")],
        },
        {
            "choices": [
                Choice(tool_calls=(ToolCall("f", "{oops", "c1", malformed=True),), finish="tool_calls")
            ]
        },
        {
            "tools": (Tool("find", "Finds.", {"type": "object"}),),
            "messages": [
                Message("user", "Find it", documents=("A page.",), attachments=("image",)),
                Message("assistant", "", tool_calls=(ToolCall("find", {"q": 1}, "c1"),)),
                Message("tool", "Found.", tool_call_id="c1"),
            ],
        },
    ],
)
@pytest.mark.parametrize("database", ["sqlite:///store.db"])
async def test_the_whole_request_survives_an_export_and_an_import(store, fields):
    exchange = make_exchange(**fields)
    made = (await promote(store, exchange, criteria=["relevance", "Names a city, once"])).case
    files.write(Path("golden.jsonl"), [made])

    (read,) = files.read(Path("golden.jsonl"))

    replayed = read.to_exchange()
    for name in ("messages", "tools", "schema", "parameters", "answer", "tool_calls"):
        assert getattr(replayed, name) == getattr(exchange, name)
    async with store.write() as connection:
        assert (await golden.import_cases(connection, [read], by="ana")).unchanged == 1


async def test_duplicates_are_caught(store):
    exchange = make_exchange(system="Be brief.")
    first = (await promote(store, exchange)).case
    retried = make_exchange("Lyon.", " What is  the capital of France?", "Be brief.")
    for again, edits in (
        (exchange, {}),
        (retried, {}),
        (exchange, {"messages": [Message("user", "Edited")]}),
    ):
        with pytest.raises(golden.Duplicate) as caught:
            await promote(store, again, **edits)
        assert caught.value.case_id == first.id

    near = await promote(store, make_exchange(question="what is the capital of france?", system="Be kind."))
    assert first.id in near.edits[-1]


async def test_two_promotions_at_once_make_one_case(store):
    done = await asyncio.gather(*(promote(store, make_exchange()) for _ in range(3)), return_exceptions=True)
    assert sorted(type(result).__name__ for result in done) == ["Draft", "Duplicate", "Duplicate"]


@pytest.mark.parametrize(
    ("fields", "given", "message"),
    [
        ({"messages": []}, {}, "text of this exchange was not kept"),
        ({}, {"difficulty": "fiendish"}, "easy, medium or hard"),
        ({"answer": ""}, {"keep_answer": True}, "no answer text"),
        ({}, {"keep_answer": True, "reference": "Paris"}, "not both"),
    ],
)
@pytest.mark.parametrize("database", ["sqlite:///store.db"])
async def test_a_promotion_that_makes_no_sense_is_refused(store, fields, given, message):
    with pytest.raises(LlmguardError, match=message):
        await promote(store, make_exchange(**fields), **given)


async def test_a_case_outlives_its_exchange_and_can_still_be_traced(store):
    exchange = make_exchange(user="u1", session="s1", response_id="chatcmpl-1")
    async with store.write() as connection:
        await exchanges.add(connection, [exchange])
        made = await golden.promote(
            connection, await golden.stored_exchange(connection, "chatcmpl-1"), by="a"
        )
        await connection.execute(delete(exchanges.exchanges))
        for origin in ({"ids": [exchange.id]}, {"users": ["u1"]}, {"sessions": ["s1"]}):
            assert await stored.came_from(connection, **origin) == [made.case.id]
        assert await stored.came_from(connection, users=["u2"]) == []


async def test_an_import_replaces_a_case_only_with_a_reason(store):
    one, two = case("One?", id="1"), case("Two?", id="2")
    async with store.write() as connection:
        result = await golden.import_cases(connection, [one, two, case("One? ", id="3")], by="ana")
        assert (result.added, result.duplicates) == (2, {"3": "1"})

        with pytest.raises(LlmguardError, match=r"other content under the ids '1'.*--reason"):
            await golden.import_cases(
                connection, [case("New?", id="4"), case("Another file's first?", id="1")], by="bob"
            )
        assert [kept.question for kept in await stored.cases(connection)] == ["One?", "Two?"]

        result = await golden.import_cases(
            connection, [replace(one, reference="1"), two], by="bob", reason="Checked"
        )
        await golden.remove(connection, "2", by="cy", reason="Stale")

        assert (result.updated, result.unchanged) == (1, 1)
        assert [(c.case_id, c.action, c.by, c.reason) for c in await stored.changes(connection, 3)] == [
            ("2", "removed", "cy", "Stale"),
            ("1", "updated", "bob", "Checked"),
            ("2", "added", "ana", "imported"),
        ]


async def test_what_was_cleared_in_a_promotion_is_not_filled_in_again(store):
    exchange = make_exchange(reference="Paris.", app="support")
    made = (await promote(store, exchange, reference="", category="")).case
    assert (made.reference, made.category) == (None, "")


async def test_the_log_lets_go_of_an_erased_users_text(store):
    for user in ("u1", "u2"):
        made = (await promote(store, make_exchange(question=f"I am {user}", user=user))).case
        async with store.write() as connection:
            await golden.remove(connection, made.id, by="ana")
    async with store.write() as connection:
        await stored.erase_values_from(connection, [], ["u1"], [], None)
        logged = await stored.changes(connection, values=True)
    assert [case.question for change in logged if (case := change.old or change.new)] == ["I am u2"] * 2
