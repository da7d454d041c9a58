"""One message when an alarm fires and one when it ends, kept in the store until the receiver has them."""

import asyncio
import html
import time
from typing import Any
from urllib.parse import urlsplit

import msgspec
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.config import Settings
from llmguard.notify import wording
from llmguard.periods import DAY
from llmguard.runtime import Runtime, log
from llmguard.store import alarms, drift
from llmguard.store.alarms import Alarm
from llmguard.telemetry.drift import DriftMetrics

TIMEOUT_SECONDS = 10
LONGEST_WAIT = 300
SLACK_HOSTS = ("hooks.slack.com", "hooks.slack-gov.com")


def message(alarm: Alarm, examples: list[str], settings: Settings, url: str) -> dict[str, Any]:
    """Holds names, numbers and links, and none of the users' text."""
    console = (settings.admin_url or f"http://localhost:{settings.admin_port}").rstrip("/")
    link, links = (
        console + wording.path(alarm),
        [f"{console}/exchanges/{exchange_id}" for exchange_id in examples],
    )
    chosen = settings.drift.webhook_format
    if chosen == "generic" or (chosen == "auto" and urlsplit(url).hostname not in SLACK_HOSTS):
        state = "resolved" if alarm.ended else "firing"
        return {"status": state, **wording.as_json(alarm), "url": link, "examples": links}
    headline = f"{'Resolved' if alarm.ended else 'Quality fell'}: {wording.summary(alarm)}"
    # Clients choose the names of apps and models. As plain text, a name cannot mention <!channel>.
    words = {"type": "plain_text", "text": f"{headline} ({wording.timeline(alarm)})", "emoji": False}
    anchors = [f"<{link}|Alarm {alarm.id}>", *(f"<{to}|example {n}>" for n, to in enumerate(links, 1))]
    return {
        "text": html.escape(headline, quote=False),
        "blocks": [
            {"type": "section", "text": words},
            {"type": "section", "text": {"type": "mrkdwn", "text": " · ".join(anchors)}},
        ],
    }


class Webhook:
    def __init__(self, runtime: Runtime, metrics: DriftMetrics) -> None:
        self._runtime = runtime
        self._results = metrics.notifications
        secret = runtime.settings.drift.webhook
        self._url = secret.get_secret_value() if secret else ""

    async def queue(self, connection: AsyncConnection, alarm: Alarm) -> None:
        if self._url and alarm.kind == "quality":
            await drift.add_notice(connection, time.time(), msgspec.json.encode(alarm).decode())

    async def send_due(self) -> None:
        store = self._runtime.store
        while True:
            async with store.read() as connection:
                if (notice := await drift.next_notice(connection, time.time())) is None:
                    return
                alarm = msgspec.json.decode(notice.body, type=Alarm)
                examples = [] if alarm.ended else await alarms.worst_examples(connection, alarm)
            async with store.write() as connection:
                if not await drift.claim_notice(connection, notice, time.time() + 3 * TIMEOUT_SECONDS):
                    return
            status = await self._post(message(alarm, examples, self._runtime.settings, self._url))
            sent = 200 <= status < 300
            temporary = status in (0, 408, 425, 429) or status >= 500
            retry = temporary and time.time() - notice.time < DAY
            async with store.write() as connection:
                retry_at = time.time() + min(2**notice.attempts, LONGEST_WAIT) if retry else None
                await drift.finish_notice(connection, notice, retry_at)
            self._results.labels("sent" if sent else "retried" if retry else "abandoned").inc()
            if not sent:
                log.warning("the drift webhook failed", extra={"status": status or None, "retrying": retry})

    async def _post(self, body: dict[str, Any]) -> int:
        """The status, or 0 for no answer."""
        import httpx2

        try:
            async with (
                asyncio.timeout(TIMEOUT_SECONDS),
                httpx2.AsyncClient(timeout=None) as client,
                client.stream("POST", self._url, json=body) as response,
            ):
                return response.status_code
        except (httpx2.HTTPError, TimeoutError):
            return 0
