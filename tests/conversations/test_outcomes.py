"""An agent's runs through a real sidecar, with no headers unless a test says so."""

import json
import uuid

import httpx2
import pytest

from llmguard.conversation import answer_of
from llmguard.exchange import Exchange, Message, Tool, ToolCall
from llmguard.formats import FORMATS
from tests.support.judge import MockJudge
from tests.support.servers import Sidecar, eventually
from tests.support.upstream import Reply, Upstream, request_for

DOWN, CLAIM = "Error: the gateway is down", "Your refund has been issued."
TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"


def model(received):
    messages = received.exchange.messages
    results = [message.content for message in messages if message.role == "tool"]
    if len(results) == 4 or (results and DOWN not in results[-1]):
        return Reply(CLAIM)
    return Reply("", (ToolCall("refund", {"order": 7}, "call_1"),))


def verdict(call):
    if call.criteria == ["task_success"] and DOWN in call.text and "Never mind" not in call.text:
        return json.dumps({"task_success": {"explanation": "Step 5: no refund was made.", "score": 1}})
    return None


@pytest.fixture(scope="module")
def judge():
    with MockJudge(5, verdict) as judge:
        yield judge


@pytest.fixture(scope="module")
def sidecar(tmp_path_factory, judge):
    config = {
        "sampling": {"rates": [{"app": "unsampled*", "rate": 0.000001}, {"app": "*", "rate": 1}]},
        "judge": {"model": "mock-judge", "url": judge.url, "daily_calls": 100_000},
        "conversations": {"quiet_seconds": 1},
        "drift": {"bucket_seconds": 0.2},
        "prices": {"model-a": {"input": 1000, "output": 1000}},
    }
    folder = tmp_path_factory.mktemp("outcomes")
    with Upstream(model) as upstream, Sidecar(folder, upstream.url, config=config) as sidecar:
        yield sidecar
        assert not sidecar.metric("llmguard_faults_total"), sidecar.output


class Agent:
    def __init__(self, sidecar, app, result, form="openai-chat", **headers):
        self.sidecar, self.result, self.wire = sidecar, result, FORMATS[form]
        self.headers = {"x-llmguard-app": app} | {name.replace("_", "-"): v for name, v in headers.items()}
        self.messages, self.ids = [], []
        self.opening = f"Refund my <b>tent</b> {uuid.uuid4().hex[:6]}"
        self.say(self.opening)

    def say(self, text):
        self.messages.append(Message("user", text))
        while True:
            call = Exchange(requested_model="model-a", messages=self.messages, tools=(Tool("refund"),))
            path, body = self.wire.write_request(call)
            response = httpx2.post(self.sidecar.url + path, content=body, headers=self.headers)
            self.wire.read_response(call, response.content)
            self.ids.append(response.headers["x-llmguard-id"])
            self.messages += answer_of(call)
            if not call.tool_calls:
                return
            self.messages.append(Message("tool", self.result, tool_call_id=call.tool_calls[0].id))

    def stored(self):
        return self.sidecar.admin.get(f"/api/conversations/{self.ids[0]}").json()

    def value(self, name, source="judge"):
        given = self.stored().get("scores", ())
        return next((s["value"] for s in given if (s["source"], s["name"]) == (source, name)), None)

    def post(self, **fields):
        return self.sidecar.admin.post("/api/feedback", json={"conversation": self.ids[0]} | fields)


def level(sidecar, app, name):
    """The count and mean of a signal, as the overview has it."""
    signals = sidecar.admin.get("/api/overview", params={"app": app}).json()["quality"]["signals"]
    return next(((s["level"]["count"], s["level"]["mean"]) for s in signals if s["name"] == name), None)


def listed(sidecar, **wanted):
    return [
        one["id"] for one in sidecar.admin.get("/api/conversations", params=wanted).json()["conversations"]
    ]


@pytest.mark.parametrize("form", ["openai-chat", "anthropic-messages", "gemini", "openai-responses"])
def test_the_refund_loop_is_caught_and_reaches_the_judge_whole_though_unsampled(sidecar, judge, form):
    agent = Agent(sidecar, "unsampled", DOWN, form)

    def judged_whole():
        shown = [c.text for c in judge.calls if c.criteria == ["task_success"] and agent.opening in c.text]
        return shown and (shown[-1].count(DOWN), shown[-1].count(CLAIM)) == (4, 1)

    eventually(judged_whole)
    eventually(lambda: agent.value("task_success") == 0)
    assert agent.stored()["exchanges"] == agent.ids
    assert agent.ids[0] in listed(sidecar, outcome="not tool_loop")

    page = sidecar.admin.get(f"/conversations/{agent.ids[0]}").text
    assert [f'failing" id="step-{step}"' in page for step in range(1, 6)] == [False, False, True, True, True]
    assert "<b>tent" not in page
    assert f"/conversations/{agent.ids[0]}" in sidecar.admin.get(f"/exchanges/{agent.ids[2]}").text


def test_tools_and_totals_are_counted_once(sidecar):
    Agent(sidecar, "counted", DOWN), Agent(sidecar, "counted", "Refunded")
    eventually(lambda: level(sidecar, "counted", "tool:refund") == (5, pytest.approx(0.8)))
    assert sidecar.metric("llmguard_tool_results_total", app="counted", tool="refund", result="error") == 4
    eventually(lambda: sidecar.metric("llmguard_conversation_calls_sum", app="counted") >= 7)
    assert sidecar.metric("llmguard_conversation_cost_dollars_sum", app="counted") >= 7 * 0.0189


def test_the_score_of_a_resumed_conversation_replaces_the_earlier_one(sidecar):
    agent = Agent(sidecar, "resumed", DOWN)
    eventually(lambda: level(sidecar, "resumed", "task_success") == (1, 1))
    agent.say("Never mind.")
    eventually(lambda: level(sidecar, "resumed", "task_success") == (1, 5))
    assert agent.value("task_success") == 1
    assert listed(sidecar, app="resumed", outcome="not task_success") == []


def test_a_named_outcome_counts_once_however_often_it_changes(sidecar):
    agent = Agent(sidecar, "named", "Refunded")
    assert agent.post(name="resolved", thumb="down").status_code == 202
    eventually(lambda: listed(sidecar, app="named", outcome="not resolved") == agent.ids[:1])
    agent.say("Thanks.")
    eventually(lambda: agent.stored()["exchanges"] == agent.ids)
    agent.post(name="resolved", score=1, scale=[0, 1])
    eventually(lambda: level(sidecar, "named", "resolved") == (1, 1))
    assert agent.value("resolved", "user") == 1
    assert listed(sidecar, app="named", outcome="not resolved") == []
    eventually(lambda: "task_success against resolved" in sidecar.cli("calibrate").stdout)


@pytest.mark.parametrize("by_session", [False, True])
def test_an_outcome_brings_in_a_conversation_that_was_not_sampled(sidecar, by_session):
    session = f"session-{by_session}"
    agent = Agent(sidecar, "unsampled", "Refunded", x_llmguard_session=session)
    agent.post(name="resolved", thumb="down", conversation=session if by_session else agent.ids[0])
    eventually(lambda: agent.value("resolved", "user") == 0 and agent.stored()["exchanges"] == agent.ids)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [({"id": "x"}, "either"), ({"name": "two words"}, "one word"), ({"name": "abandonment"}, "taken")],
)
def test_a_bad_outcome_is_refused_with_its_cause(sidecar, fields, cause):
    response = sidecar.admin.post("/api/feedback", json={"conversation": "c", "thumb": "up"} | fields)
    assert response.status_code == 400
    assert cause in response.text


def test_the_list_filters_and_pages(sidecar):
    traceparent = f"00-{TRACE}-00f067aa0ba902b7-01"
    first = Agent(sidecar, "listed", "Refunded", x_llmguard_session="s-1").ids[0]
    second = Agent(sidecar, "listed", "Refunded", traceparent=traceparent).ids[0]
    eventually(lambda: listed(sidecar, app="listed", tool="refund") == [second, first])
    assert listed(sidecar, app="listed", tool="ref") == []
    assert listed(sidecar, session="s-1") == [first]
    assert listed(sidecar, trace=TRACE) == listed(sidecar, trace=traceparent) == [second]
    cursor = sidecar.admin.get("/api/conversations?app=listed&limit=1").json()["next"]
    assert listed(sidecar, app="listed", cursor=cursor) == [first]
    assert "Refund my &lt;b&gt;tent" in sidecar.admin.get("/conversations?app=listed").text


def test_a_reviewer_scores_a_conversation_as_a_whole(sidecar):
    agent = Agent(sidecar, "reviewed", "Refunded")
    eventually(lambda: agent.stored().get("exchanges") == agent.ids)
    sidecar.admin.post(f"/conversations/{agent.ids[0]}/review", data={"score": 3, "note": "Slow"})
    assert agent.value("task_success", "human") == 0.5


def test_a_broken_backend_raises_an_alarm_that_names_its_tool(sidecar):
    def use(client, order, broken):
        calls = (ToolCall("charge", {"order": order}, "a"), ToolCall("find", {"order": order}, "b"))
        results = [
            Message("tool", "Error: 503" if broken else "Paid", (), "a"),
            Message("tool", "Found", (), "b"),
        ]
        messages = [Message("user", f"Pay for order {order}"), Message("assistant", "", calls), *results]
        path, body = request_for(messages=messages)
        client.post(sidecar.url + path, content=body, headers={"x-llmguard-app": "unsampled-backend"})

    with httpx2.Client() as client:
        for order in range(330):
            use(client, order, broken=order >= 280)
    [alarm] = eventually(lambda: sidecar.admin.get("/api/overview?app=unsampled-backend").json()["alarms"])
    assert alarm["signal"] == "tool:charge"
    assert "charge" in alarm["summary"]


def test_a_thumbs_down_keeps_the_whole_of_an_unsampled_conversation(sidecar):
    agent = Agent(sidecar, "unsampled", "Refunded")
    agent.say("Is that all?")
    assert sidecar.admin.get(f"/api/conversations/{agent.ids[0]}").status_code == 404
    sidecar.admin.post("/api/feedback", json={"id": agent.ids[1], "thumb": "down"}).raise_for_status()
    agent.say("Goodbye.")
    eventually(lambda: agent.stored().get("exchanges") == agent.ids)
    said = [message.get("content") for message in agent.stored()["messages"]]
    assert list(filter(None, said)) == [message.content for message in agent.messages if message.content]
