import json
from pathlib import Path

import msgspec
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from llmguard.datasets import Case, Origin, RowError, case_row, read_answers, read_cases
from llmguard.exchange import Choice, Message, Tool, ToolCall
from tests.support.exchanges import make_exchange


def write(*rows):
    Path("set.jsonl").write_bytes(b"\n".join(map(msgspec.json.encode, rows)))
    return "set.jsonl"


def one(row):
    [case] = read_cases(write(row))
    return case


def from_csv(text):
    Path("set.csv").write_text(text)
    return list(read_cases("set.csv"))


PEERS = {
    "plain": ({"query": "Q", "response": "A", "reference_answer": "R", "context": "C"}, "A", ("C",)),
    "ragas": (
        {"user_input": "Q", "response": "A", "reference": "R", "retrieved_contexts": ["C"]},
        "A",
        ("C",),
    ),
    "old ragas": ({"question": "Q", "answer": "A", "ground_truths": ["R"], "contexts": ["C"]}, "A", ("C",)),
    "deepeval": (
        {
            "input": "Q",
            "actualOutput": "A",
            "expectedOutput": "R",
            "retrievalContext": ["C"],
            "context": ["I"],
        },
        "A",
        ("C",),
    ),
    "deepeval golden": (
        {
            "input": "Q",
            "actual_output": None,
            "expected_output": "R",
            "retrieval_context": None,
            "context": ["I"],
        },
        None,
        ("I",),
    ),
    "openai evals": ({"input": [{"role": "user", "content": "Q"}], "ideal": "R"}, None, ()),
    "langfuse": ({"input": {"text": "Q"}, "expectedOutput": "R"}, None, ()),
    "langsmith": ({"inputs": {"question": "Q", "context": "C"}, "outputs": {"answer": "R"}}, None, ("C",)),
    "langsmith, own names": ({"inputs": {"ticket": "Q"}, "outputs": {"reply": "R"}}, None, ()),
    "braintrust": ({"input": "Q", "expected": "R", "metadata": {}}, None, ()),
}


@pytest.mark.parametrize("peer", PEERS)
def test_the_data_sets_of_other_tools(peer):
    row, answer, context = PEERS[peer]
    case = one(row)
    assert (case.question, case.answer, case.reference, case.context) == ("Q", answer, "R", context)


def test_lists_and_nested_names_in_a_csv():
    [case] = from_csv(
        "inputs.question,outputs.answer,contexts,relevant_doc_ids\nQ,R,\"['a, b', 'c']\",d1; d2\n"
    )
    assert (case.question, case.reference, case.answer) == ("Q", "R", None)
    assert (case.context, case.relevant_doc_ids) == (("a, b", "c"), ("d1", "d2"))


def test_lists_as_numpy_prints_them_or_encoded_twice():
    [case] = from_csv("query,relevant_doc_ids\nQ,\"['d1' 'd2'\n 'd3']\"\n")
    assert case.relevant_doc_ids == ("d1", "d2", "d3")
    case = one({"messages": '[{"role": "user", "content": "Q"}]', "relevant_doc_ids": '["d1", "d2"]'})
    assert (case.question, case.relevant_doc_ids) == ("Q", ("d1", "d2"))


def test_a_question_follows_its_history_unless_it_is_in_it():
    history = [{"role": "user", "content": "Answer this: Q1"}]
    assert len(one({"messages": history, "question": "Q1"}).messages) == 1
    assert one({"messages": history, "question": "Q2"}).question == "Q2"


def test_promptfoo_assertions_are_read_and_never_run():
    plain, rubric, code = from_csv(
        "topic,context,__expected\nQ1,C,Paris\nQ2,,llm-rubric: is kind\nQ3,,\"python: open('ran', 'w')\"\n"
    )
    assert (plain.question, plain.reference, plain.context) == ("Q1", "Paris", ("C",))
    assert (rubric.reference, rubric.criteria) == (None, ("is kind",))
    assert (code.reference, code.variables["topic"]) == (None, "Q3")
    assert not Path("ran").exists()


def test_retrieval_rows_tell_nothing_retrieved_from_not_yet_retrieved():
    asked = {"query": "Q", "relevant_doc_ids": [1, "b"]}
    assert (one(asked).relevant_doc_ids, one(asked).retrieved_doc_ids) == (("1", "b"), None)
    assert one(asked | {"retrieved_doc_ids": []}).retrieved_doc_ids == ()
    graded = one({"query": "Q", "relevant_doc_ids": {"a": 2, "b": 0}})
    assert (graded.relevant_doc_ids, graded.relevance) == (("a",), {"a": 2, "b": 0})


def test_a_transcript_ends_in_its_answer():
    call = {"id": "c", "type": "function", "function": {"name": "find", "arguments": '{"q": 1}'}}
    turns = [
        {"role": "developer", "content": "S"},
        {"Role": "User", "Content": [{"type": "text", "text": "Q"}]},
        {"role": "assistant", "content": None, "tool_calls": [call]},
    ]
    case = one({"messages": turns, "tools": [{"type": "function", "function": {"name": "find"}}]})
    assert case.messages == [Message("system", "S"), Message("user", "Q")]
    assert (case.tool_calls, case.tools) == ((ToolCall("find", {"q": 1}, "c"),), (Tool("find"),))


def test_a_logged_response_is_unwrapped_and_a_structured_answer_is_not():
    choice = {"message": {"role": "assistant", "content": "A"}, "finish_reason": "length"}
    logged = one({"question": "Q", "response": {"choices": [choice]}})
    assert (logged.answer, logged.stop) == ("A", "length")
    structured = one({"question": "Q", "answer": {"output": "Paris"}, "wants_json": True})
    assert json.loads(structured.answer) == {"output": "Paris"}


def test_a_documents_source_stays_with_its_text():
    [passage] = one({"query": "Q", "context": [{"page_content": "C", "url": "https://a.test/x"}]}).context
    assert passage.startswith("C\n") and "https://a.test/x" in passage


def test_text_that_no_store_takes_is_cleaned():
    Path("set.jsonl").write_text(
        json.dumps({"messages": [{"role": "user", "content": "a\0"}], "answer": "\ud83d"})
    )
    [case] = read_cases("set.jsonl")
    assert b"\\u0000" not in msgspec.json.encode(case)


def test_ids_survive_reordering_new_answers_and_new_context():
    before = [case.id for case in read_cases(write({"query": "a"}, {"query": "b"}, {"query": "b"}))]
    after = [
        case.id for case in read_cases(write({"query": "b", "answer": "A", "context": "C"}, {"query": "a"}))
    ]
    assert len(set(before)) == 3
    assert after == [before[1], before[0]]
    assert len({one({"inputs": {"query": "a", "context": context}}).id for context in "CD"}) == 1


def test_bad_cases_are_reported_among_the_good():
    rows = [{"id": 7, "query": "a"}, {"id": 7.0, "query": "b"}, {"id": 8}, {"messages": "hi"}, {"query": "c"}]
    first, *bad, last = read_cases(write(*rows))
    assert (first.id, last.question, last.line) == ("7", "c", 5)
    assert [(error.line, error.cause) for error in bad] == [
        (2, "the id '7' is already on line 1"),
        (3, "there is no `question`; if it has another name, use --map question=COLUMN"),
        (4, "`messages` must be a list of objects that each have a `role`"),
    ]


def test_checking_ignores_the_fields_that_it_does_not_need():
    row = {"answer": "A", "id": 1, "parameters": 3, "refusal": True, "latency": "2 s", "tools": "none"}
    assert [exchange.answer for _, exchange in read_answers(write(row, row))] == ["A", "A"]


def test_a_null_answer_is_empty_and_a_missing_one_is_an_error():
    (_, null), (_, missing) = read_answers(write({"answer": None}, {"question": "Q"}))
    assert null.choices == [Choice()]
    assert isinstance(missing, RowError)


def test_an_export_reads_back():
    choices = [Choice("", refusal="No.", finish="odd", stop="refused"), Choice("B")]
    exchange = make_exchange(system="S", choices=choices, tools=(Tool("find", "d", {}),), unseen=("image",))
    path = write(exchange.exported(), make_exchange(outcome="cancelled", messages=[]).exported())
    case = next(read_cases(path))
    assert (case.id, case.messages, case.stop) == (exchange.id, exchange.messages, "refused")
    (_, read), (_, cancelled) = read_answers(path)
    assert (read.choices, read.tools, read.unseen) == (choices, exchange.tools, ("image",))
    assert (cancelled.outcome, cancelled.messages) == ("cancelled", [])


TEXT = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=12) | st.just("[]")
NAME = st.text("ab, -", min_size=1, max_size=5).filter(lambda name: name == name.strip())
NAMES = st.lists(NAME, max_size=2).map(tuple)
CALLS = st.lists(st.builds(ToolCall, NAME, TEXT | st.just({"a": 1}), TEXT, st.booleans()), max_size=1).map(
    tuple
)
TURN = st.builds(
    Message, st.sampled_from(["system", "user", "assistant", "tool"]), TEXT, CALLS, documents=NAMES
)
CASES = st.builds(
    Case,
    id=NAME,
    category=NAME,
    messages=st.lists(TURN, min_size=1, max_size=3),
    context=st.lists(TEXT, max_size=2).map(tuple),
    variables=st.dictionaries(NAME, TEXT, max_size=1),
    tools=st.lists(st.builds(Tool, NAME, TEXT, st.none() | st.just({"type": "object"})), max_size=1).map(
        tuple
    ),
    wants_json=st.booleans(),
    schema=st.none() | st.just({"type": "object"}),
    parameters=st.just({"temperature": 0.5}),
    reference=st.none() | TEXT.filter(bool),
    criteria=NAMES,
    relevant_doc_ids=NAMES,
    retrieved_doc_ids=st.none() | NAMES,
    answer=st.none() | TEXT,
    tool_calls=CALLS,
    stop=st.sampled_from(["unknown", "length"]),
    origin=st.none() | st.builds(Origin, exchange=NAME, failed=NAMES),
    change_reason=NAME,
    line=st.just(1),
)


@given(CASES)
def test_a_written_case_reads_back_the_same(case):
    assume(case.answer != case.messages[-1].content)  # a transcript that repeats its answer loses the copy
    assert one(case_row(case)) == case


def test_a_sampled_row_keeps_its_probability():
    rows = [{"query": "Q", "probability": given} for given in (0.1, "25%", None, 7)]
    *cases, bad = read_cases(write({"query": "Q"}, *rows))
    assert [case.probability for case in cases] == [1, 0.1, 0.25, None]
    assert "cannot be 7" in bad.cause
