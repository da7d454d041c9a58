"""Agents' runs through real processes."""

import httpx2
import pytest

from tests.support.conversations import refund_run, replay, whole_and_unmixed
from tests.support.servers import Sidecar, eventually
from tests.support.upstream import Upstream

WIRES = ["openai-chat", "openai-responses", "anthropic-messages", "gemini", "ollama-chat"]


@pytest.fixture(scope="module")
def upstream():
    with Upstream() as running:
        yield running


@pytest.fixture(scope="module")
def replicas(postgres, upstream, tmp_path_factory):
    shared = {"LLMGUARD_DATABASE": postgres.new_database(), "LLMGUARD_SAMPLE_RATE": "1"}
    one, other = (Sidecar(tmp_path_factory.mktemp(name), upstream.url, env=shared) for name in "ab")
    with one, other:
        yield one, other


def exported(replicas, upstream, *flags):
    eventually(lambda: sum(one.metric("llmguard_stored_total") for one in replicas) == len(upstream.requests))
    return replicas[0].export(*flags)


def test_runs_spread_over_replicas_come_out_whole_in_every_format(replicas, upstream):
    runs, ids = {}, {}
    for number, wire in enumerate(WIRES * 2):
        some = {(number, n): refund_run(f"A{n}", f"Refund {number}, please.") for n in range(2)}
        runs |= some
        ids |= replay(some, upstream, [one.url for one in replicas], wire, stream=number >= len(WIRES))
    conversations = exported(replicas, upstream, "--conversations")
    assert whole_and_unmixed(runs, ids, conversations) == list(runs)
    ours = {name for some in ids.values() for name in some}
    assert {len(one["messages"]) for one in conversations if one["id"] in ours} == {9}


@pytest.mark.parametrize("places", [(0, 0, 0), (0, 1, 0)])
def test_a_previous_response_gives_the_history(replicas, upstream, places):
    previous = None
    for number, place in enumerate(places):
        upstream.script(f"Answer {number}, see https://made-up.org/page")
        body = {
            "model": "m",
            "instructions": "Be brief.",
            "input": f"Q{number}",
            "previous_response_id": previous,
        }
        previous = httpx2.post(replicas[place].url + "/v1/responses", json=body).json()["id"]
    (last,) = [row for row in exported(replicas, upstream) if row["response_id"] == previous]
    assert [message["content"][:2] for message in last["messages"]] == ["Be", "Q0", "An", "Q1", "An", "Q2"]
    assert last["unseen"] == []
    # Only a process that saw every step can check inline.
    links = next(score for score in last["scores"] if score["name"] == "links")
    assert (links["status"] == "scored") == (len(set(places)) == 1)
