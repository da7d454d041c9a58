import pytest

from llmguard import formats
from llmguard.exchange import Message, Tool, ToolCall
from tests.support.wire import events, read

PATH = "/v1/chat/completions"
ASK = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
SCHEMA = {"type": "object", "properties": {"a": {"type": "integer"}}}
DONE = b"[DONE]"


def chunk(finish=None, index=0, **delta):
    return {"choices": [{"index": index, "delta": delta, "finish_reason": finish}]}


def stream(*payloads):
    return read(PATH, ASK | {"stream": True}, events(*payloads))


def whole(finish="stop", **message):
    return read(PATH, ASK, {"choices": [{"message": message, "finish_reason": finish}]})


def fragment(name=None, arguments=None, **fields):
    return chunk(tool_calls=[{"function": {"name": name, "arguments": arguments}} | fields])


def test_attachments_are_named_and_not_kept():
    parts = [
        {"type": "text", "text": "Compare"},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,CANARY"}},
        {"type": "input_audio", "input_audio": {"data": "CANARY"}},
        {"type": "file", "file": {"file_data": "CANARY"}},
        {"type": "text", "text": "these."},
    ]
    exchange = read(PATH, {"messages": [{"role": "user", "content": parts}]})
    assert exchange.messages == [Message("user", "Compare\nthese.", attachments=("image", "audio", "file"))]
    assert exchange.unseen == ("image", "audio", "file")
    assert "CANARY" not in repr(exchange)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"response_format": None}, (False, None)),
        ({"response_format": {"type": "text"}}, (False, None)),
        ({"response_format": {"type": "json_object"}}, (True, None)),
        ({"response_format": {"type": "json_object", "schema": SCHEMA}}, (True, SCHEMA)),
        ({"response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}}}, (True, SCHEMA)),
        ({"response_format": {"type": "json_schema", "json_schema": SCHEMA}}, (True, SCHEMA)),
        ({"guided_json": SCHEMA}, (True, SCHEMA)),
    ],
)
def test_the_ways_to_ask_for_json(fields, expected):
    exchange = read(PATH, ASK | fields)
    assert (exchange.wants_json, exchange.schema) == expected


def test_tools_that_the_provider_runs_are_unseen_evidence():
    tools = [{"type": "function", "function": {"name": "f", "parameters": SCHEMA}}, {"type": "web_search"}]
    exchange = read(PATH, ASK | {"tools": tools})
    assert (exchange.tools, exchange.unseen) == ((Tool("f", "", SCHEMA),), ("server_tool",))


def test_legacy_functions_are_tools_even_beside_a_null():
    assert read(PATH, ASK | {"tools": None, "functions": [{"name": "f"}]}).tools == (Tool("f"),)


def test_only_known_parameters_are_kept():
    exchange = read(PATH, ASK | {"temperature": 0, "max_tokens": 5, "api_key": "secret", "user": "ann"})
    assert (exchange.parameters, exchange.user) == ({"temperature": 0, "max_tokens": 5}, "ann")


def test_azure_names_the_model_in_the_path():
    exchange = read("/openai/deployments/prod/chat/completions", {"messages": []})
    assert (exchange.requested_model, exchange.provider) == ("prod", "azure.ai.openai")


def test_fields_of_unexpected_types_cost_only_themselves():
    body = b"""\xef\xbb\xbf\n {"id": 7, "usage": {"prompt_tokens": "3", "completion_tokens": -1},
        "choices": [null, {"index": "0", "logprob": NaN, "message": {"content": "Hi", "tool_calls": {}}}]}"""
    exchange = read(PATH, ASK, body)
    assert (exchange.answer, exchange.input_tokens, exchange.output_tokens) == ("Hi", 3, None)


@pytest.mark.parametrize(
    ("finish", "stop"),
    [("eos", "complete"), ("model_length", "length"), ("content_filter", "filtered"), ("new", "unknown")],
)
def test_finish_reasons(finish, stop):
    for exchange in whole(finish, content="Hi"), stream(chunk(content="Hi"), chunk(finish)):
        assert (exchange.finish, exchange.choices[0].stop, exchange.outcome) == (finish, stop, "answered")


def test_reasoning_and_refusal_stay_out_of_the_answer():
    parts = [
        {"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]},
        {"type": "text", "text": "Hi"},
    ]
    for exchange in whole(content=parts), whole(content="Hi", reasoning="Hm", reasoning_content="Hm"):
        assert (exchange.answer, exchange.choices[0].reasoning) == ("Hi", "Hm")
    [choice] = stream(chunk(refusal="I can"), chunk(refusal="not."), chunk("stop")).choices
    assert (choice.text, choice.refusal, choice.stop) == ("", "I cannot.", "refused")


@pytest.mark.parametrize(
    ("ending", "outcome"),
    [
        ([chunk("stop")], "answered"),
        ([DONE], "answered"),
        ([b"keep-alive", DONE], "answered"),
        ([], "broken"),
        ([chunk("")], "broken"),
        ([chunk("stop"), chunk(index=1, content="Hey")], "broken"),
        ([chunk("error"), DONE], "broken"),
        ([{"error": {"message": "Overloaded"}}, chunk("stop"), DONE], "upstream_error"),
        ([{"error": None}, {"error": {}}, DONE], "answered"),
    ],
)
def test_how_a_stream_ends(ending, outcome):
    exchange = stream(chunk(content="Hi"), *ending)
    assert (exchange.answer, exchange.outcome) == ("Hi", outcome)


@pytest.mark.parametrize("error", [b"event: error\ndata: Overloaded\n\n", b'error: {"code":500}\n\n'])
def test_an_error_that_only_the_framing_announces(error):
    assert read(PATH, ASK, [*events(chunk(content="Hi")), error]).outcome == "upstream_error"


def test_an_error_in_place_of_an_answer_is_not_an_empty_answer():
    assert read(PATH, ASK, b'\n  \n{"error": "busy"}').outcome == "upstream_error"
    assert whole("error", content="").outcome == "upstream_error"


def test_a_garbled_event_makes_the_stream_unreadable():
    with pytest.raises(formats.FormatError):
        stream(chunk(content="Hi"), b'{"choices": [{"del', chunk("stop"))


def test_choices_interleave_and_the_last_usage_counts():
    exchange = stream(
        {"choices": [], "model": ""},
        chunk(index=1, content="B") | {"usage": {"prompt_tokens": 5, "completion_tokens": 1}},
        chunk(content="A") | {"usage": {"prompt_tokens": 5, "completion_tokens": 2}},
        chunk(index=1, content="b") | {"usage": None},
        DONE,
    )
    assert [choice.text for choice in exchange.choices] == ["A", "Bb"]
    assert (exchange.model, exchange.input_tokens, exchange.output_tokens) == ("m", 5, 2)


def test_a_cumulative_message_is_not_added_again_and_citations_are_kept():
    chunks = [
        {
            "choices": [{"delta": {"content": new}, "message": {"content": text}}],
            "citations": ["https://a.example"],
        }
        for new, text in [("A", "A"), ("b", "Ab")]
    ]
    exchange = stream(*chunks, chunk("stop", annotations=[{"url_citation": {"url": "https://b.example"}}]))
    assert (exchange.answer, exchange.unseen) == ("Ab", ("server_tool",))
    assert set(exchange.citations) == {"https://a.example", "https://b.example"}


def test_a_surrogate_pair_split_between_events_is_joined():
    assert stream(chunk(content="\ud83c"), chunk(content="\udf24"), DONE).answer == "🌤"


A, B = '{"a":{}}', '{"a":2}'


@pytest.mark.parametrize(
    "fragments",
    [
        [fragment("f", "", index=0), fragment("f", B, index=1), fragment(None, A, index=0, id="")],
        [fragment("f", A, id="1"), fragment("f", B, id="2")],
        [fragment("f", A, index=0, id=""), fragment("f", B, index=0, id="")],
        [
            fragment("f", A, index=-1, id="1"),
            fragment("f", "", index=-1, id="2"),
            fragment(None, B, index=-1),
        ],
        [*(fragment("f", piece, index=0) for piece in ('{"a":', "{}", "}")), fragment("f", B, index=1)],
        [
            fragment("f", index=0, id="1"),
            fragment(None, A, index=0, id="2"),
            fragment("f", {"a": 2}, index=1),
        ],
    ],
    ids=["interleaved", "no index", "one index", "negative index", "name repeated", "ids and types vary"],
)
def test_tool_calls_are_assembled_in_each_dialect(fragments):
    calls = stream(*fragments, DONE).tool_calls
    assert [(call.name, call.arguments) for call in calls] == [("f", {"a": {}}), ("f", {"a": 2})]


@pytest.mark.parametrize("text", ['{"a": 1', '{"a": NaN}', "", "[" * 5000 + "]" * 5000], ids=len)
def test_arguments_that_are_not_json_stay_text(text):
    assert whole(function_call={"name": "f", "arguments": text}).tool_calls == (
        ToolCall("f", text, "", True),
    )


def test_a_custom_tool_takes_free_text():
    call = {"id": "1", "type": "custom", "custom": {"name": "sql", "input": "select 1"}}
    assert whole(tool_calls=[call]).tool_calls == (ToolCall("sql", "select 1", "1"),)


def test_generated_audio_is_noted():
    assert whole(content=None, audio={"data": "AAAA"}).choices[0].attachments == ("audio",)


@pytest.mark.parametrize(
    ("prompt", "question", "unseen"),
    [("A", "A", ()), (["A"], "A", ()), (["A", "B"], "A", ("other_prompts",)), ([[1, 2]], "", ("token_ids",))],
)
def test_a_legacy_prompt(prompt, question, unseen):
    exchange = read("/v1/completions", {"prompt": prompt}, {"choices": [{"text": "B"}]})
    assert (exchange.question, exchange.unseen, exchange.answer) == (question, unseen, "B")


def test_messages_from_python():
    messages = [Message("system", "Be brief."), Message("assistant", "", (ToolCall("f", {"a": 1}, "1"),))]
    assert formats.read_messages(formats.write_messages(messages)) == messages
    assert formats.read_messages([{"role": "Developer", "content": 4}]) == [Message("system", "4")]
    assert formats.read_tools([{"name": "f", "parameters": SCHEMA}]) == (Tool("f", "", SCHEMA),)


@pytest.mark.parametrize("messages", [["Hi"], [{"content": "Hi"}], [None], 5])
def test_other_values_are_not_messages(messages):
    with pytest.raises(formats.FormatError, match="role"):
        formats.read_messages(messages)


def test_whole_choices_stay_apart_whatever_their_index():
    choices = [{"index": 0, "message": {"content": text}} for text in "AB"]
    assert [choice.text for choice in read(PATH, ASK, {"choices": choices}).choices] == ["A", "B"]
