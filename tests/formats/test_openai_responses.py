import pytest

from llmguard.exchange import Message, Tool, ToolCall
from tests.support.wire import events, read

PATH = "/v1/responses"
ASK = {"model": "m", "input": "Hi"}
MESSAGE = {"type": "message", "content": [{"type": "output_text", "text": "Hello"}]}


def whole(*output, status="completed", **fields):
    return read(PATH, ASK, {"status": status, "output": output} | fields)


def stream(*payloads):
    return read(PATH, ASK | {"stream": True}, events({"type": "response.created", "response": {}}, *payloads))


def delta(kind, text, index=0):
    return {"type": f"response.{kind}.delta", "delta": text, "output_index": index}


@pytest.mark.parametrize(
    ("fields", "unseen"),
    [
        ({"previous_response_id": "resp_1"}, "previous_response"),
        ({"conversation": {"id": "conv_1"}}, "previous_response"),
        ({"input": [{"id": "msg_1"}]}, "previous_response"),
        ({"prompt": {"id": "pmpt_1"}, "input": None}, "stored_prompt"),
        ({"input": [{"type": "web_search_call"}]}, "server_tool"),
        ({"input": [{"role": "user", "content": [{"type": "input_file", "file_data": "CANARY"}]}]}, "file"),
        ({"input": [{"type": "computer_call_output", "output": {"image_url": "CANARY"}}]}, "image"),
    ],
)
def test_evidence_that_we_cannot_see(fields, unseen):
    exchange = read(PATH, ASK | fields)
    assert exchange.unseen == (unseen,)
    assert "CANARY" not in repr(exchange)


def test_parallel_calls_are_one_turn_and_results_may_have_parts():
    parts = [{"type": "input_text", "text": "A chart."}, {"type": "input_image", "image_url": "data:"}]
    items = [
        {"type": "reasoning", "encrypted_content": "x"},
        *({"type": "function_call", "call_id": n, "name": "f", "arguments": "{}"} for n in "12"),
        {"type": "function_call_output", "call_id": "1", "output": parts},
    ]
    assert read(PATH, {"input": items}).messages == [
        Message("assistant", "", (ToolCall("f", {}, "1"), ToolCall("f", {}, "2"))),
        Message("tool", "A chart.", tool_call_id="1", attachments=("image",)),
    ]


def test_only_tools_that_the_client_runs_are_tools():
    tools = [
        {"type": "namespace", "name": "crm", "tools": [{"type": "function", "name": "find"}]},
        {"type": "custom", "name": "sql"},
        {"type": "computer_use_preview"},
        {"type": "mcp", "authorization": "CANARY"},
    ]
    output = [
        {"type": "mcp_call", "name": "remote", "arguments": "{}"},
        {"type": "custom_tool_call", "call_id": "1", "name": "sql", "input": "select 1"},
        {"type": "computer_call", "call_id": "2", "action": {"type": "click"}},
    ]
    exchange = read(PATH, ASK | {"tools": tools}, {"output": output})
    assert exchange.tools == (Tool("find", namespace="crm"), Tool("sql"), Tool("computer"))
    assert exchange.tool_calls == (
        ToolCall("sql", "select 1", "1"),
        ToolCall("computer", {"type": "click"}, "2"),
    )
    assert exchange.unseen == ("server_tool",)
    assert "CANARY" not in repr(exchange)


def test_citations_come_from_searches_and_annotations():
    search = {"type": "web_search_call", "action": {"sources": [{"url": "https://a.example"}]}}
    cited = {"type": "message", "content": [{"text": "See", "annotations": [{"url": "https://b.example"}]}]}
    assert whole(search, cited).citations == ("https://a.example", "https://b.example")


@pytest.mark.parametrize(
    ("reason", "stop"), [("max_output_tokens", "length"), ("content_filter", "filtered")]
)
def test_an_incomplete_response_says_why(reason, stop):
    [choice] = whole(MESSAGE, status="incomplete", incomplete_details={"reason": reason}).choices
    assert (choice.finish, choice.stop) == ("incomplete", stop)


def test_a_refusal_part():
    [choice] = whole({"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}).choices
    assert (choice.text, choice.refusal, choice.stop) == ("", "No.", "refused")


def test_a_background_response_is_pending():
    assert whole(status="queued").detail == "pending"


def test_a_generated_image_is_noted_and_not_kept():
    exchange = whole({"type": "image_generation_call", "result": "CANARY"})
    assert exchange.choices[0].attachments == ("image",)
    assert "CANARY" not in repr(exchange)


@pytest.mark.parametrize(
    "error",
    [
        {"type": "error", "code": "server_error"},
        {"type": "response.failed", "response": {"status": "failed"}},
    ],
)
def test_an_error_in_the_stream(error):
    assert stream(delta("output_text", "Hel"), error).outcome == "upstream_error"


def test_items_and_deltas_stand_in_for_an_empty_final_output():
    call = {"type": "function_call", "call_id": "1", "name": "f", "arguments": ""}
    exchange = stream(
        delta("output_text", "Hello"),
        {"type": "response.output_item.done", "output_index": 0, "item": MESSAGE},
        {"type": "response.output_item.added", "output_index": 1, "item": call},
        delta("function_call_arguments", "{}", 1),
        {"type": "response.completed", "response": {"status": "completed", "output": []}},
    )
    assert (exchange.answer, exchange.tool_calls) == ("Hello", (ToolCall("f", {}, "1"),))


def test_tools_that_a_search_loaded_count_as_offered():
    def found(name):
        return {"type": "tool_search_output", "tools": [{"type": "function", "name": name}]}

    exchange = read(PATH, {"input": [found("earlier")]}, {"output": [found("now"), MESSAGE]})
    assert (exchange.tools, exchange.unseen) == ((Tool("earlier"), Tool("now")), ())


def test_commentary_is_told_from_the_final_answer_by_deltas_alone():
    stream = []
    for index, (phase, text) in enumerate([("commentary", "Looking. "), ("final_answer", "Noon.")]):
        item = {"type": "message", "phase": phase, "content": []}
        stream.append({"type": "response.output_item.added", "output_index": index, "item": item})
        stream.append({"type": "response.output_text.delta", "output_index": index, "delta": text})
    stream.append({"type": "response.completed", "response": {"status": "completed", "output": []}})
    (choice,) = read(PATH, ASK, events(*stream)).choices
    assert (choice.text, choice.final) == ("Looking. Noon.", "Noon.")


def test_a_configuration_update_changes_the_format_and_the_tools():
    update = {
        "type": "configuration_update",
        "text": {"format": {"type": "json_object"}},
        "tools": {"add": [{"type": "function", "name": "tide"}]},
    }
    exchange = read(PATH, ASK | {"input": [update]})
    assert (exchange.wants_json, exchange.tools, exchange.unseen) == (True, (Tool("tide"),), ())
