import asyncio
import json
import time

import pytest

from llmguard.config import Settings
from llmguard.errors import LlmguardError
from llmguard.notify import notifier
from llmguard.notify.notifier import Notifier
from llmguard.runtime import Runtime
from llmguard.score import Score
from llmguard.store import alarms, notices
from tests.support.exchanges import make_exchange
from tests.support.incidents import accept, make_alarm, raise_alarms, receiving
from tests.support.servers import free_port

NEW = {"model": "model-b"}


@pytest.fixture
def receiver():
    with receiving() as receiver:
        yield receiver


def notifier_for(store, *targets, **more):
    return Notifier(Runtime(Settings(notify={"targets": targets}, **more), store))


def results(sender, result):
    return sender.runtime.metrics.registry.get_sample_value(
        "llmguard_drift_notifications_total", {"result": result}
    )


async def test_the_first_message_waits_for_more_alarms(store, receiver):
    await raise_alarms(store, make_alarm())
    await notifier_for(store, {"url": receiver.url}).step()
    assert receiver.bodies == []


async def test_many_alarms_send_one_message_and_one_more_at_the_end(store, receiver, monkeypatch):
    monkeypatch.setattr(notifier, "LONGEST_WAIT", 0)
    receiver.statuses += [503, 429]
    replicas = [notifier_for(store, drift={"webhook": receiver.url}) for _ in range(2)]
    failed = Score("refusal", "check", "scored", 0.0, False, None, "1")
    example = make_exchange(
        "CANARY", "CANARY", app="support", model="model-b", scores=[failed], time=time.time()
    )
    async with store.write() as connection:
        await replicas[0].runtime.add_exchanges(connection, [example])
    strongest = make_alarm(cause=NEW, after=0.5)
    incident = await raise_alarms(store, make_alarm("links", age=30, cause=NEW), strongest)
    await asyncio.gather(*(replica.step() for replica in replicas))
    await raise_alarms(store, make_alarm("empty", cause=NEW, after=0.1))
    await replicas[0].step()
    await accept(store, incident.id)
    await asyncio.gather(*(replica.step() for replica in replicas))

    assert [body["status"] for body in receiver.bodies] == ["firing"] * 3 + ["resolved"]
    firing, resolved = receiver.bodies[2:]
    for body in (firing, resolved):
        assert (body["id"], body["alarm"], body["signal"]) == (incident.id, strongest.id, "refusal")
    assert (firing["cause"], firing["before"], firing["after"]) == (NEW, 0.98, 0.5)
    assert [other["signal"] for other in firing["others"]] == ["links"]
    assert firing["url"] == f"http://localhost:9464/incidents/{incident.id}"
    assert firing["examples"] == [f"http://localhost:9464/exchanges/{example.id}"]
    assert (resolved["ending"], len(resolved["others"])) == ("accepted", 2)
    assert "CANARY" not in json.dumps(receiver.bodies)


async def test_an_incident_that_ends_while_it_gathers_still_opens_first(store, receiver):
    await accept(store, (await raise_alarms(store, make_alarm())).id)
    await notifier_for(store, {"url": receiver.url}).step()
    found = [(body["status"], body["ending"]) for body in receiver.bodies]
    assert found == [("firing", None), ("resolved", "accepted")]


async def test_targets_get_their_own_apps_and_a_dead_one_holds_up_no_other(store, receiver):
    sender = notifier_for(
        store,
        {"url": f"http://127.0.0.1:{free_port()}"},
        {"url": f"{receiver.url}/all"},
        {"url": f"{receiver.url}/support", "apps": ["support"]},
        {"url": f"{receiver.url}/support", "apps": ["sup*"]},
        {"url": f"{receiver.url}/pager", "environments": ["production"]},
    )
    await raise_alarms(
        store,
        *(make_alarm(age=30, app=app) for app in ("support", "support (env: staging)", "search (beta)")),
    )
    await raise_alarms(store, make_alarm(age=30, kind="mix", ended=time.time()))
    await sender.step()
    assert sorted(zip(receiver.paths, (body["app"] for body in receiver.bodies), strict=True)) == [
        *(("/all", app) for app in ("search (beta)", "support", "support (env: staging)")),
        *(("/pager", app) for app in ("search (beta)", "support")),
        *(("/support", app) for app in ("support", "support (env: staging)")),
    ]
    assert results(sender, "retried") >= 1


async def test_a_refused_message_is_given_up_and_slack_reads_names_as_text(store, receiver):
    receiver.statuses.append(404)
    sender = notifier_for(store, drift={"webhook": receiver.url, "webhook_format": "slack"})
    await raise_alarms(
        store, make_alarm(age=30, cause={"model": "<!channel>"}), make_alarm("links", after=0.9)
    )
    await sender.step()
    async with store.read() as connection:
        assert await notices.next_due(connection, "webhook", time.time() + 10**6) is None
        assert len(await alarms.active(connection)) == 2
    assert results(sender, "abandoned") == 1
    (body,) = receiver.bodies
    assert "&lt;!channel&gt;" in body["text"]
    (named,) = [block["text"] for block in body["blocks"] if "<!" in block["text"]["text"]]
    assert named["type"] == "plain_text"
    assert "Also links in support" in named["text"]


@pytest.mark.parametrize("url", ["hooks.example/CANARY", "pagerduty://CANARY", "http://127.0.0.1:CANARY"])
def test_a_bad_url_is_refused_without_being_shown(url, caplog):
    with pytest.raises(LlmguardError, match=r"target 1 of notify\.targets") as raised:
        notifier_for(None, {"url": url})
    assert "CANARY" not in str(raised.value) + caplog.text
