"""Files as the model APIs and the other evaluation tools write them."""

import csv
import json
from pathlib import Path

import pytest

from llmguard.datasets import RowError, read_answers, read_cases
from llmguard.errors import LlmguardError
from llmguard.exchange import Exchange, Message, ToolCall
from llmguard.formats import FORMATS
from tests.datasets.test_cases import from_csv, one, write
from tests.support.exchanges import make_exchange
from tests.support.servers import run_cli


def as_csv(*rows):
    with Path("set.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return "set.csv"


def completion(text):
    return {"choices": [{"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}]}


def batch_row(body, status=200):
    return {"id": "batch_req_1", "response": {"status_code": status, "body": body}, "error": None}


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("save", [write, as_csv])
def test_a_logged_response_of_each_api(name, save):
    body = b"".join(FORMATS[name].write_response(make_exchange("A", model="m"))[1]).decode()
    for response in (json.loads(body), body, batch_row(json.loads(body))["response"]):
        [case] = read_cases(save({"question": "Q", "response": response}))
        assert (case.answer, case.stop) == ("A", "complete")
        assert case.model == ("" if name == "bedrock-converse" else "m")  # whose response names none


@pytest.mark.parametrize(
    "row",
    [
        {"result": {"type": "succeeded", "message": {"role": "assistant", "content": [{"text": "A"}]}}},
        {"output": {"type": "ai", "data": {"content": "A"}}},
        {"output": [{"role": "assistant", "content": "A"}]},
        {"output": [{"type": "text", "text": "A"}]},
        {"response": {"output": "A", "cached": False}},
    ],
)
def test_an_answer_in_a_known_wrapper(row):
    assert one({"question": "Q", **row}).answer == "A"


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (batch_row({}), "`body` is not a model's response"),
        (batch_row({"error": {"message": "slow down"}}, 429), "failed with status 429"),
        ({"response": {"payload": {"text": ""}}}, "--map answer=COLUMN.KEY"),
        ({"response": {"message": "No such model", "code": 404}}, "--map answer=COLUMN.KEY"),
        ({"response": '{"error": {"message": "Bad key", "code": 401}}'}, "reports an error"),
        ({"answer": []}, "--map answer=COLUMN.KEY"),
        ({"output": [{"role": "user", "content": "Q"}]}, "not the assistant's"),
        ({"answer": "A", "input": [{"speaker": "me", "said": "Q"}]}, "--map question=COLUMN.KEY"),
        ({"answer": "A", "messages": [{"role": "user", "said": "Q"}]}, "a message has no `content`"),
    ],
)
def test_an_object_that_is_not_understood_never_becomes_text(row, cause):
    [(_, error)] = read_answers(write(row))
    assert cause in error.cause


def test_an_empty_answer_in_a_batch_fails_a_strict_check():
    done = run_cli("check", "--strict", write(batch_row(completion("Paris.")), batch_row(completion(""))))
    assert (done.returncode, done.stderr) == (1, "1 passed, 1 failed (empty 1)\n")


def test_json_that_a_model_wrote_stays_text():
    quiz = json.dumps({"choices": ["a", "b"], "answer": "a"})
    [case] = read_cases(as_csv({"question": '["a", "b"]', "response": quiz}))
    assert (case.question, case.answer) == ('["a", "b"]', quiz)


SPELLINGS = {
    "ragas": lambda kind, text: {"content": text, "metadata": None, "type": kind},
    "langsmith": lambda kind, text: {"type": kind, "data": {"content": text, "additional_kwargs": {}}},
    "dumpd": lambda kind, text: {"lc": 1, "id": ["langchain", f"{kind}Message"], "kwargs": {"content": text}},
    "pairs": lambda kind, text: [kind, text],
    "sharegpt": lambda kind, text: {"from": kind.replace("ai", "gpt"), "value": text},
    "gemini": lambda kind, text: {"role": {"ai": "model", "human": "user"}[kind], "parts": [{"text": text}]},
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("save", [write, as_csv])
def test_messages_in_each_spelling(spelling, save):
    turn = SPELLINGS[spelling]
    asked = [turn("human", "Hi"), turn("ai", "Hello"), turn("human", "Q")]
    expected = [Message("user", "Hi"), Message("assistant", "Hello"), Message("user", "Q")]
    for column in ("messages", "user_input", "turns"):
        path = save({column: [*asked, turn("ai", "A")]})
        [case] = read_cases(path)
        assert (case.messages, case.answer) == (expected, "A")
    for inputs in ({"input": asked}, {"messages": [asked]}, {"chat": asked}):
        [case] = read_cases(save({"inputs": inputs, "outputs": {"output": [turn("ai", "R")]}}))
        assert (case.messages, case.reference, case.answer) == (expected, "R", None)


@pytest.mark.parametrize("save", [write, as_csv])
def test_a_ragas_conversation_is_checked(save):
    turns = [
        {"content": "Q", "type": "human"},
        {"content": "", "type": "ai", "tool_calls": [{"name": "find", "args": {"q": 1}}]},
        {"content": "Found", "type": "tool"},
        {"content": "A", "type": "ai", "tool_calls": None},
    ]
    [(_, exchange)] = read_answers(save({"user_input": turns, "reference": "R"}))
    assert (exchange.answer, exchange.messages[1].tool_calls) == ("A", (ToolCall("find", {"q": 1}),))


def test_a_langsmith_chat_example():
    turn = SPELLINGS["langsmith"]
    case = one({"inputs": {"input": [turn("human", "Q")]}, "outputs": {"output": turn("ai", "R")}})
    assert (case.messages, case.reference) == ([Message("user", "Q")], "R")


@pytest.mark.parametrize("save", [write, as_csv])
def test_deepevals_joined_passages_are_split_and_other_bars_are_not(save):
    table = "| a | b |\n| 1 | 2 |"
    for row, context in (
        ({"input": "Q", "retrieval_context": "One|Two", "context": "Ideal"}, ("One", "Two")),
        ({"input": "Q", "expected_output": "R", "context": "One|Two"}, ("One", "Two")),
        ({"input": "Q", "retrieval_context": table}, (table,)),
        ({"question": "Q", "context": "cat a | wc"}, ("cat a | wc",)),
    ):
        assert next(read_cases(save(row))).context == context


@pytest.mark.parametrize("indent", [None, 2])
def test_a_deepeval_test_run(indent):
    reply = {"role": "assistant", "content": "A2", "retrievalContext": ["C"], "toolsCalled": [{"name": "f"}]}
    run = {
        "testCases": [{"name": "test_0", "input": "Q1", "actualOutput": "A1", "metricsData": []}],
        "conversationalTestCases": [{"turns": [{"role": "user", "content": "Q2"}, reply]}],
        "metricsScores": [{"metric": "Bias", "scores": [0]}],
    }
    Path("run.json").write_text(json.dumps({"testRunData": run, "testRunLink": None}, indent=indent))
    single, chat = read_cases("run.json")
    assert [(case.question, case.answer) for case in (single, chat)] == [("Q1", "A1"), ("Q2", "A2")]
    assert (chat.context, chat.tool_calls) == (("C",), (ToolCall("f", {}),))


@pytest.mark.parametrize("sort_keys", [False, True])
def test_promptfoo_results(sort_keys):
    test = {"vars": {"city": "Paris"}, "assert": [{"type": "equals", "value": "R"}, {"type": "is-json"}]}
    results = [
        {"prompt": {"raw": raw, "label": "p"}, "vars": test["vars"], "testCase": test}
        | {"response": {"output": "A", "finishReason": "length"}}
        for raw in ("Q", '[{"role": "user", "content": "Q"}]')
    ]
    output = {"results": {"prompts": [{"raw": "p"}], "results": results}, "config": {"tests": [test]}}
    Path("out.json").write_text(json.dumps(output, indent=2, sort_keys=sort_keys))
    read = [(case.question, case.answer, case.reference, case.stop) for case in read_cases("out.json")]
    assert read == [("Q", "A", "R", "length")] * 2


def test_a_row_is_not_searched_for_more_rows():
    Path("row.json").write_text(json.dumps({"trace": {"steps": [{"output": "x"}]}, "answer": "A"}, indent=1))
    assert [case.answer for case in read_cases("row.json")] == ["A"]


@pytest.mark.parametrize(
    ("cell", "reference"),
    [
        *((kind, None) for kind in ("answer-relevance", "context-recall(0.8)", "moderation", "not-is-json")),
        ("file://check.py", None),
        ("similar(0.9):Paris", "Paris"),
        *((text, text) for text in ("well-known", "note: closed", "https://a.test", "is-a relation")),
    ],
)
def test_promptfoo_tells_assertions_from_expected_text(cell, reference):
    assert from_csv(f"topic,__expected\nQ,{cell}\n")[0].reference == reference


@pytest.mark.parametrize("name", ["promptfooconfig.yaml", "tests.YML", "notes.md", "tests.txt"])
def test_a_format_that_is_not_read_is_refused(name):
    Path(name).write_text("tests:\n  - vars:\n      question: Q\n    assert:\n      - type: is-json\n")
    with pytest.raises(LlmguardError, match="which is not read; save it as JSON Lines"):
        list(read_cases(name))


@pytest.mark.parametrize("units", [",,s,USD", "(text),(text),[ms],$", "-,-,seconds,-"])
def test_a_row_of_units_is_not_a_case(units):
    cases = from_csv(f"question,answer,latency,cost\n{units}\nQ,A,1,2\n")
    assert [case.question for case in cases] == ["Q"]


def test_a_note_among_the_cases_is_named():
    _, note = from_csv("id,question,answer\n1,Q,A\nchecked by Ana,,\n")
    assert isinstance(note, RowError) and note.line == 3


@pytest.mark.parametrize("save", [write, as_csv])
def test_map_reaches_into_json_text_and_keys_with_dots(save):
    row = {
        "log.line": json.dumps({"body": json.dumps({"text": "A"})}),
        "attributes": {"gen_ai.prompt": [{"content": "Q"}], "gen_ai": {}},
    }
    mapping = {"answer": "log.line.body.text", "question": "attributes.gen_ai.prompt.0.content"}
    [(_, exchange)] = read_answers(save(row), mapping)
    assert isinstance(exchange, Exchange) and (exchange.question, exchange.answer) == ("Q", "A")
    with pytest.raises(LlmguardError, match=r"no column 'attributes\.typo'"):
        list(read_answers(save(row), mapping | {"question": "attributes.typo"}))
