from llmguard.exchange import Message
from tests.support.wire import read


def test_it_streams_unless_told_not_to():
    assert read("/api/chat", {"model": "m", "messages": []}).stream
    assert not read("/api/chat", {"model": "m", "messages": [], "stream": False}).stream


def test_a_generate_request():
    request = {"model": "m", "system": "Be brief.", "prompt": "What?", "images": ["AAAA"], "context": [1, 2]}
    exchange = read("/api/generate", request | {"format": "json", "options": {"num_predict": -1, "seed": 0}})
    assert exchange.messages == [
        Message("system", "Be brief."),
        Message("user", "What?", attachments=("image",)),
    ]
    assert exchange.unseen == ("image", "previous_response")
    assert (exchange.wants_json, exchange.schema, exchange.parameters) == (True, None, {"seed": 0})


def test_an_error_in_the_stream():
    lines = [b'{"response":"A","done":false}\n', b'{"error":"out of memory"}\n']
    assert read("/api/generate", {"model": "m", "prompt": "?"}, lines).outcome == "upstream_error"


def test_loading_a_model_is_not_an_empty_answer():
    exchange = read("/api/generate", {"model": "m"}, {"response": "", "done": True, "done_reason": "load"})
    assert not exchange.generated
