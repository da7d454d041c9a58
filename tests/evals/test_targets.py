import asyncio
import json
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from llmguard.errors import LlmguardError
from tests.support.evals import questions, run_rows
from tests.support.upstream import Reply, request_for

TOOL = {"type": "function", "function": {"name": "look_up", "parameters": {"type": "object"}}}


def chat(system):
    turns = [("system", system), ("user", "Hello."), ("assistant", "Hi."), ("user", "When do you open?")]
    return [{"role": role, "content": content} for role, content in turns]


async def test_the_whole_request_is_replayed_with_another_model_and_prompt(upstream):
    row = {"messages": chat("Old."), "context": ["At {question}.", "Daily."], "tools": [TOOL], "model": "old"}
    row |= {"parameters": {"temperature": 0.3}, "answer": "", "latency": 99}
    spec = {"system_prompt": 'Reply as {"a": 1} from {context}', "labels": {"index": "v2"}}
    run = (await run_rows([row], spec=spec, target=upstream.url, model="new")).run
    sent = upstream.requests[0]
    assert sent.json["messages"] == chat('Reply as {"a": 1} from At {question}.\n\nDaily.')
    assert (sent.path, sent.json["temperature"], sent.json["tools"]) == ("/v1/chat/completions", 0.3, [TOOL])
    assert (run.verdict, run.models, run.labels) == ("pass", ["new"], {"index": "v2"})
    assert run.prompt and run.metrics["latency"].mean < 99


@pytest.mark.parametrize("template", ["New. {context}", "New.", "{system} New.", None])
@pytest.mark.parametrize(
    "row",
    [
        {"messages": chat("Old."), "context": "We open at nine every day."},
        {"messages": chat("Use the <context> tags.\n<context>We open at nine every day.</context>")},
        {"messages": chat("Old.\n\nContext:\nWe open at nine every day.")},
    ],
)
async def test_the_context_reaches_the_target_and_the_judge_once(upstream, judge, template, row):
    await run_rows([row], judge, spec={"system_prompt": template}, target=upstream.url, model="m")
    assert upstream.requests[0].exchange.system_prompt.count("We open at nine") == 1
    assert judge.calls[0].text.count("We open at nine") == 1
    assert "faithfulness" in judge.calls[0].criteria


async def test_a_new_prompt_is_not_a_change_to_the_data_set(upstream):
    rows = [{"messages": chat("Old.\n<context>We open at nine.</context>"), "model": "m"}]
    base = (await run_rows(rows, target=upstream.url)).run
    spec = {"system_prompt": "New. {context}", "baseline": base}
    assert (await run_rows(rows, spec=spec, target=upstream.url)).comparison.notes == []
    rows[0]["reference"] = "At nine."
    notes = (await run_rows(rows, spec=spec, target=upstream.url)).comparison.notes
    assert notes == ["The data set's content changed between the runs."]


async def test_context_that_would_be_lost_is_an_error(upstream):
    row = {"messages": chat("Use the following excerpts: We open at nine every day.")}
    with pytest.raises(LlmguardError, match="would drop the passages"):
        await run_rows([row], spec={"system_prompt": "New. {context}"}, target=upstream.url, model="m")


@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("openai-responses", "authorization"),
        ("anthropic-messages", "x-api-key"),
        ("gemini", "x-goog-api-key"),
        ("ollama-chat", "authorization"),
    ],
)
async def test_a_full_url_names_its_format(upstream, name, header):
    target = upstream.url + request_for(name)[0]
    outcome = await run_rows(questions(1), target=target, model="model-a", api_key="own-key")
    assert outcome.run.cases[0].answer == "This deserves 5."
    assert upstream.requests[0].headers[header].endswith("own-key")


async def test_no_key_reaches_a_file_or_the_wrong_host(upstream, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "canary-openai")
    await run_rows(questions(1), target=upstream.url, model="m")
    assert "authorization" not in upstream.requests[0].headers
    upstream.script(Reply(), Reply("Bad request from canary-own", status=400))
    target = upstream.url.replace("//", "//me:canary-password@") + "/v1?key=canary-query"
    await run_rows(questions(2), target=target, model="m", api_key="canary-own")
    assert upstream.requests[1].path == "/v1/chat/completions?key=canary-query"
    assert "canary" not in Path("run.json").read_text() + Path("run.json.partial").read_text()


async def test_a_retriever_feeds_a_python_target_and_both_are_timed():
    def retrieve(query, k):
        return [
            {"id": 7, "text": f"About {query}"},
            SimpleNamespace(id="b", page_content="More."),
            ("c", "Cut."),
        ][: k + 1]

    async def answer(question, context):
        await asyncio.sleep(0.01)
        return {"answer": " ".join(context), "cost": 0.5}

    rows = questions(1, relevant_doc_ids=["7", "c"], context="Stale.")
    run = (await run_rows(rows, spec={"target": answer, "retriever": retrieve}, k=2)).run
    assert run.cases[0].answer == "About What is 0 squared? More."
    assert (run.metrics["recall"].mean, run.spend.dollars) == (0.5, 0.5)
    assert run.metrics["latency"].mean >= 0.009 + run.metrics["retrieval_latency"].mean


async def test_a_target_can_report_what_it_retrieved():
    spec = {"target": lambda q: {"answer": "Yes.", "retrieved_doc_ids": [1, 2]}}
    assert (await run_rows(questions(1, relevant_doc_ids=[2]), spec=spec)).run.metrics["mrr"].mean == 0.5


def raises(question):
    raise ValueError("canary")


def exits(question):
    raise SystemExit(0)


@pytest.mark.parametrize(
    ("role", "function", "cause"),
    [
        ("target", raises, "raised ValueError"),
        ("target", exits, "raised"),
        ("target", lambda q: next(iter([])), "raised"),
        ("target", lambda q: None, "returned NoneType"),
        ("target", lambda q: threading.Event().wait(2), "in time"),
        ("retriever", lambda q: "doc-1", "not a ranked list"),
        ("retriever", lambda q: [{"name": "a"}], "no `id`"),
        ("retriever", lambda q: [0.93], "no `id`"),
    ],
)
async def test_a_function_that_fails_leaves_no_verdict(role, function, cause):
    timeout = 0.1 if cause == "in time" else 30
    outcome = await run_rows(questions(1, relevant_doc_ids=["a"]), spec={role: function}, timeout=timeout)
    assert (outcome.exit_code, cause in outcome.problems[0]) == (3, True)
    assert "canary" not in json.dumps(Path("run.json").read_text())


@pytest.mark.parametrize(
    ("spec", "options", "cause"),
    [
        ({"target": lambda question, user: ""}, {}, "needs `user`"),
        ({"target": lambda question: "", "system_prompt": "New."}, {}, "would have no effect"),
        ({"system_prompt": "New."}, {}, "need a --target"),
        ({}, {"target": "localhost:8000"}, "full http"),
        ({}, {"target": "no_such_module:answer"}, "cannot load"),
        ({}, {"target": "http://127.0.0.1:1"}, "names no model"),
    ],
)
async def test_a_target_that_cannot_work_is_bad_input(spec, options, cause):
    with pytest.raises(LlmguardError, match=cause):
        await run_rows(questions(1), spec=spec, **options)
