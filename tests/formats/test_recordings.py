"""Exchanges recorded from real providers."""

import json
import random

import pytest

from llmguard import formats
from tests.support.needs import shared
from tests.support.wire import FUZZ_EXAMPLES, mutated, read, read_or_refuse, split_at_random


@pytest.fixture(scope="module")
def recordings():
    return [json.loads(line) for line in shared("data/wire/exchanges.jsonl").read_bytes().splitlines()]


def replay(row, pieces):
    request = row["request"]
    return read(request["path"].partition("?")[0], request["body"].encode(), pieces)


def summary(exchange):
    return {
        "text": exchange.answer,
        "tool_calls": [{"name": call.name, "arguments": call.arguments} for call in exchange.tool_calls],
        "finish": exchange.finish,
        "input_tokens": exchange.input_tokens,
        "output_tokens": exchange.output_tokens,
    }


def test_each_path_tells_its_format(recordings):
    for row in recordings:
        found = formats.detect(row["request"]["path"])
        assert (found.name if found else "other") == row["format"], row["id"]


def test_each_parse_is_the_expected_one_at_any_split(recordings):
    chance = random.Random(1)
    expected = [row for row in recordings if row["expect"]]
    assert expected
    for row in expected:
        body = row["response"]["body"].encode()
        whole = replay(row, body)
        assert summary(whole) == row["expect"], row["id"]
        assert whole.outcome == "answered" or (whole.outcome, whole.detail) == ("broken", "aborted"), row[
            "id"
        ]
        assert whole.model, row["id"]
        for longest in (3, 100, 5000):
            assert replay(row, split_at_random(body, chance, longest)) == whole, row["id"]


def test_errors_under_status_200_are_errors(recordings):
    errors = [
        r for r in recordings if r["format"] != "other" and r["response"]["status"] == 200 and not r["expect"]
    ]
    assert errors
    for row in errors:
        assert replay(row, row["response"]["body"].encode()).outcome == "upstream_error", row["id"]


def test_damaged_recordings_are_read_cleanly_or_refused(recordings):
    chance = random.Random(2)
    rows = [row for row in recordings if row["format"] != "other"]
    for row in chance.choices(rows, k=FUZZ_EXAMPLES):
        request, response = row["request"]["body"].encode(), row["response"]["body"].encode()
        if chance.random() < 0.3:
            request = mutated(request, chance)
        else:
            response = mutated(response, chance)
        whole, split = (
            read_or_refuse(row["request"]["path"].partition("?")[0], request, pieces)
            for pieces in (response, split_at_random(response, chance, 500))
        )
        assert whole == split, row["id"]
