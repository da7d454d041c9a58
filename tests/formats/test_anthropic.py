import pytest

from llmguard.exchange import Message, Tool, ToolCall
from tests.support.wire import events, read

PATH = "/v1/messages"
ASK = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}


def stream(*payloads):
    start = {
        "type": "message_start",
        "message": {"usage": {"input_tokens": 5, "cache_read_input_tokens": 90}},
    }
    return read(PATH, ASK | {"stream": True}, events(start, {"type": "ping"}, *payloads))


def block(index, **fields):
    return {"type": "content_block_start", "index": index, "content_block": fields}


def delta(index, **fields):
    return {"type": "content_block_delta", "index": index, "delta": fields}


def end(reason, **usage):
    return {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}


def test_documents_are_read_unless_they_are_binary():
    text = [{"type": "text", "text": "30 days."}]
    content = [
        {"type": "tool_result", "tool_use_id": "1", "content": [*text, {"type": "image", "source": {}}]},
        {"type": "document", "title": "Returns", "source": {"type": "text", "data": "30 days."}},
        {"type": "document", "source": {"type": "content", "content": text}},
        {"type": "search_result", "source": "https://a.example", "content": text},
        {"type": "document", "source": {"type": "base64", "data": "CANARY"}},
        {"type": "text", "text": "How long?"},
    ]
    exchange = read(PATH, {"messages": [{"role": "user", "content": content}]})
    documents = ("Returns\n30 days.", "30 days.", "https://a.example\n30 days.")
    assert exchange.messages == [
        Message("tool", "30 days.", tool_call_id="1", attachments=("image",)),
        Message("user", "How long?", documents=documents, attachments=("file",)),
    ]
    assert exchange.unseen == ("image", "file")


def test_server_tools_are_not_the_clients():
    tools = [{"type": "web_search_20250305", "name": "web_search"}, {"type": "bash_20250124", "name": "bash"}]
    exchange = read(PATH, ASK | {"tools": tools})
    assert (exchange.tools, exchange.unseen) == ((Tool("bash"),), ())


def test_vertex_names_the_model_in_the_path():
    path = "/v1/projects/p/locations/l/publishers/anthropic/models/claude@2026:rawPredict"
    assert read(path, {"messages": []}).requested_model == "claude@2026"


def test_a_stream_with_a_search_and_a_call():
    exchange = stream(
        block(0, type="server_tool_use", name="web_search", input={}),
        delta(0, partial_json='{"query":"x"}'),
        block(1, type="web_search_tool_result", content=[{"url": "https://a.example"}]),
        block(2, type="text", text=""),
        delta(2, citation={"url": "https://b.example"}),
        delta(2, text="Found."),
        block(3, type="tool_use", id="1", name="now", input={}),
        delta(3, partial_json=""),
        end("tool_use", input_tokens=50, output_tokens=9),
    )
    assert (exchange.answer, exchange.tool_calls) == ("Found.", (ToolCall("now", {}, "1"),))
    assert (exchange.citations, exchange.unseen) == (
        ("https://a.example", "https://b.example"),
        ("server_tool",),
    )
    assert (exchange.input_tokens, exchange.output_tokens, exchange.cache_read_tokens) == (50, 9, 90)


@pytest.mark.parametrize(
    ("reason", "stop", "detail"),
    [
        ("refusal", "refused", ""),
        ("model_context_window_exceeded", "length", ""),
        ("pause_turn", "unknown", "pending"),
    ],
)
def test_stop_reasons(reason, stop, detail):
    for exchange in stream(end(reason)), read(PATH, ASK, {"content": [], "stop_reason": reason}):
        assert (exchange.outcome, exchange.choices[0].stop, exchange.detail) == ("answered", stop, detail)


def test_an_error_in_the_stream():
    error = {"type": "error", "error": {"type": "overloaded_error"}}
    assert stream(delta(0, text="Hel"), error).outcome == "upstream_error"
