import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llmguard.formats.framing import JsonLines, JsonObjects, ServerSentEvents
from tests.support.wire import split_at_random

AWKWARD = st.text(st.sampled_from('a {}[]",:\\\n\r\u2028\u0085\x0b\x0cé🌤'), max_size=8)
OBJECTS = st.lists(
    st.dictionaries(AWKWARD, AWKWARD | st.dictionaries(AWKWARD, AWKWARD, max_size=2), max_size=2)
)
LONGEST = st.sampled_from([1, 2, 7, 100])


def frame(framer, pieces):
    return [payload for piece in pieces for payload in framer.feed(piece)] + framer.rest()


def parsed(payloads):
    return [json.loads(payload) for payload in payloads if payload.strip()]


@given(OBJECTS, st.sampled_from(["\n", "\r\n", "\r"]), LONGEST, st.randoms(use_true_random=False))
def test_events_are_the_same_in_any_spelling_and_at_any_split(objects, newline, longest, chance):
    lines = []
    for value in objects:
        lines += chance.choice(
            [[], [": comment"], [": comment", ""], ["event: delta"], ["id: 1", "retry: 5"], [""]]
        )
        text = json.dumps(value, ensure_ascii=False, indent=chance.choice([None, 1]))
        lines += [chance.choice(["data: ", "data:"]) + line for line in text.split("\n")] + [""]
    body = "".join(line + newline for line in lines).encode()
    assert parsed(frame(ServerSentEvents(), split_at_random(body, chance, longest))) == objects


@given(
    st.lists(st.sampled_from([b"data:", b" ", b"\n", b"\n\n", b"\r", b"x", b"{", b"}", b"event:", b"error"]))
)
def test_any_bytes_give_the_same_events_whole_as_one_by_one(tokens):
    def events(pieces):
        return [payload.strip() for payload in frame(ServerSentEvents(), pieces) if payload.strip()]

    body = b"".join(tokens)
    assert events([body]) == events([bytes([byte]) for byte in body])


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
def test_an_event_is_given_as_soon_as_it_is_complete(newline):
    framer = ServerSentEvents()
    assert framer.feed(b"data: 1" + newline) == []
    assert framer.feed(newline) == [b"1"]


def test_events_without_blank_lines_between_them():
    assert frame(ServerSentEvents(), [b"data: {}\ndata: {}\ndata: [DONE]\n"]) == [b"{}", b"{}", b"[DONE]"]


@given(OBJECTS, st.sampled_from([None, 2]), LONGEST, st.randoms(use_true_random=False))
def test_an_array_gives_its_objects_at_any_split(objects, indent, longest, chance):
    body = json.dumps(objects, indent=indent, ensure_ascii=False).encode()
    assert parsed(frame(JsonObjects(), split_at_random(body, chance, longest))) == objects


@given(OBJECTS, LONGEST, st.randoms(use_true_random=False))
def test_lines_give_their_objects_at_any_split(objects, longest, chance):
    texts = [
        json.dumps(value, indent=chance.choice([None, None, 2]), ensure_ascii=False) for value in objects
    ]
    body = "".join(text + chance.choice(["\n", "\r\n", "\n\n"]) for text in texts).encode()
    assert parsed(frame(JsonLines(), split_at_random(body, chance, longest))) == objects
