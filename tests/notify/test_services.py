"""Apprise's services, each pointed at a server on loopback."""

import json
import socket
from email import message_from_bytes, policy

import pytest
import trustme
from aiosmtpd.controller import Controller
from apprise.plugins import discord, pagerduty

from llmguard.config import Settings
from llmguard.diagnose.doctor import examine
from llmguard.notify.notifier import Notifier
from llmguard.notify.targets import targets_of
from llmguard.runtime import Runtime
from tests.support.incidents import accept, make_alarm, raise_alarms, receiving
from tests.support.servers import free_port, run_cli

MODEL = "@everyone <at>Ana</at> [click](https://example.com) <b>"
DISCORD = f"https://discord.com/api/webhooks/{'1' * 18}/{'t' * 68}"


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    """A service that a later Apprise addresses in another way must fail here, and not be contacted."""
    resolve = socket.getaddrinfo

    def guarded(host, *arguments, **options):
        assert host in ("127.0.0.1", "localhost"), host
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture
def receiver(monkeypatch):
    with receiving() as receiver:
        monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, "us", receiver.url)
        monkeypatch.setattr(discord.NotifyDiscord, "notify_url", receiver.url)
        yield receiver


async def open_and_accept(store, url):
    sender = Notifier(Runtime(Settings(notify={"targets": [{"url": url}]}), store))
    others = (make_alarm(f"check-{n}", cause={"model": MODEL}, after=0.9) for n in range(30))
    incident = await raise_alarms(store, make_alarm(age=30, cause={"model": MODEL}), *others)
    await sender.step()
    await accept(store, incident.id)
    await sender.step()
    return incident


async def test_pagerduty_is_paged_and_the_page_is_resolved(store, receiver):
    incident = await open_and_accept(store, "pagerduty://routing-key@api-key")
    page, end = receiver.bodies
    assert (page["event_action"], page["routing_key"]) == ("trigger", "routing-key")
    assert page["payload"]["summary"].startswith("Quality fell: refusal in support: failures rose from 2.0%")
    assert len(page["payload"]["summary"]) <= 1024
    assert page["links"] == [{"href": f"http://localhost:9464/incidents/{incident.id}"}]
    assert end == {"routing_key": "routing-key", "event_action": "resolve", "dedup_key": page["dedup_key"]}


async def test_discords_own_url_gets_two_messages_that_mention_nobody(store, receiver):
    incident = await open_and_accept(store, DISCORD)
    opened, ended = (body["content"] for body in receiver.bodies)
    assert opened.startswith("Quality fell") and ended.startswith("Resolved")
    assert f"http://localhost:9464/incidents/{incident.id}" in opened
    assert "@everyone" not in opened and "](" not in opened


async def test_teams_gets_two_cards_that_mention_nobody(store, tmp_path, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca.pem"))
    with receiving(ssl_certfile=tmp_path / "server.pem") as receiver:
        await open_and_accept(store, receiver.url.replace("https", "workflows") + "/workflow/signature")
    opened, ended = (body["attachments"][0]["content"] for body in receiver.bodies)
    assert opened["body"][0]["text"].startswith("Quality fell")
    assert ended["body"][0]["text"].startswith("Resolved")
    assert "entities" not in opened["msteams"]
    assert "https://example.com" not in json.dumps(opened)


@pytest.mark.parametrize("host", ["prod-1.westus.logic.azure.com", "a.b.environment.api.powerplatform.com"])
def test_teams_own_urls_are_recognised(host):
    url = f"https://{host}:443/workflows/abc/triggers/manual/paths/invoke?api-version=1&sig=secret"
    (target,) = targets_of(Settings(notify={"targets": [{"url": url}]}))
    assert "Teams" in target.name


@pytest.fixture
def mailbox():
    class Mailbox(list):
        async def handle_DATA(self, _server, _session, envelope):
            self.append(message_from_bytes(envelope.content, policy=policy.default))
            return "250 OK"

    mailbox, port = Mailbox(), free_port()
    mailbox.url = f"mailto://127.0.0.1:{port}?from=llmguard@example.com&to=oncall@example.com"
    server = Controller(mailbox, hostname="127.0.0.1", port=port, server_hostname="localhost")
    server.start()
    yield mailbox
    server.stop()


async def test_an_email_says_that_it_opened_and_one_that_it_ended(store, mailbox):
    incident = await open_and_accept(store, mailbox.url)
    assert [mail["subject"].partition(":")[0] for mail in mailbox] == ["Quality fell", "Resolved"]
    assert mailbox[0]["to"] == "oncall@example.com"
    body = mailbox[0].get_body().get_content()
    assert f"/incidents/{incident.id}" in body
    assert "<b>" not in body


async def test_a_trial_page_is_resolved_at_once(receiver, tmp_path):
    settings = Settings(data_dir=tmp_path, notify={"targets": [{"url": "pagerduty://routing-key@api-key"}]})
    found = [str(diagnosis) async for diagnosis in examine(settings, notify=True)]
    assert found[-1] == "ok       notify    PagerDuty (target 1 of notify.targets) took a trial message"
    assert [body["event_action"] for body in receiver.bodies] == ["trigger", "resolve"]


def test_the_doctor_sends_trial_messages_only_when_asked(receiver, mailbox, tmp_path):
    urls = [receiver.url, mailbox.url, f"http://127.0.0.1:{free_port()}/CANARY"]
    env = {"LLMGUARD_NOTIFY_TARGETS": json.dumps([{"url": url} for url in urls])}
    assert run_cli("doctor", env=env, cwd=tmp_path).returncode == 0
    assert receiver.bodies == mailbox == []

    done = run_cli("doctor", "--notify", env=env, cwd=tmp_path)
    assert done.returncode == 1
    assert "webhook (target 3 of notify.targets): it did not answer" in done.stdout
    assert "CANARY" not in done.stdout + done.stderr
    assert [body["status"] for body in receiver.bodies] == ["trial"]
    assert "nothing is wrong" in mailbox[0]["subject"]
