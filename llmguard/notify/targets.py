"""The places that messages go to. We post to webhooks ourselves, and Apprise speaks to other services."""

import asyncio
import logging
import re
from abc import ABC, abstractmethod
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

from llmguard.config import Settings
from llmguard.config.notify import TargetSettings
from llmguard.config.proxy import http_url
from llmguard.environments import app_matches, environment_of
from llmguard.errors import LlmguardError
from llmguard.notify.message import Message
from llmguard.text import digest

if TYPE_CHECKING:
    from apprise import NotifyBase

TIMEOUT_SECONDS = 10
SLACK_HOSTS = ("hooks.slack.com", "hooks.slack-gov.com")
_DISCORD_AND_TEAMS = re.compile(r"(^|\.)(discord(app)?\.com|logic\.azure\.\w+|powerplatform\.[\w.]+)$")


class Failure(NamedTuple):
    reason: str  # never holds the URL
    temporary: bool


class Target(ABC):
    service: str

    def __init__(self, key: str, setting: str, settings: TargetSettings) -> None:
        self.key = key  # for the outbox
        self._setting = setting
        self.routes = [settings]
        self._url = settings.url.get_secret_value()

    @property
    def name(self) -> str:
        """Tells targets apart without their URLs, which are secrets."""
        return f"{self.service} ({self._setting})"

    def covers(self, app: str) -> bool:
        return any(
            any(app_matches(app, pattern) for pattern in route.apps)
            and any(fnmatchcase(environment_of(app), pattern) for pattern in route.environments)
            for route in self.routes
        )

    @abstractmethod
    async def send(self, message: Message) -> Failure | None: ...


class Webhook(Target):
    def __init__(self, key: str, setting: str, settings: TargetSettings) -> None:
        super().__init__(key, setting, settings)
        host = urlsplit(http_url(self._url)).hostname
        self._is_slack = settings.format == "slack" or (settings.format == "auto" and host in SLACK_HOSTS)
        self.service = "Slack" if self._is_slack else "webhook"

    async def send(self, message: Message) -> Failure | None:
        import httpx2

        body = message.for_slack() if self._is_slack else message.as_json()
        try:
            async with (
                asyncio.timeout(TIMEOUT_SECONDS),
                httpx2.AsyncClient(timeout=None) as client,
                client.stream("POST", self._url, json=body) as response,
            ):
                status = response.status_code
        except (httpx2.HTTPError, TimeoutError):
            return Failure("it did not answer", temporary=True)
        if 200 <= status < 300:
            return None
        return Failure(f"it answered {status}", temporary=status in (408, 425, 429) or status >= 500)


class Service(Target):
    """Apprise is large, so it is loaded only when a target needs it."""

    def __init__(self, key: str, setting: str, settings: TargetSettings) -> None:
        super().__init__(key, setting, settings)
        self.service = str(self._plugin().service_name).replace("Pager Duty", "PagerDuty")

    def _plugin(self) -> "NotifyBase":
        from apprise import Apprise, AppriseAsset

        logging.getLogger("apprise").disabled = True  # its records can quote a URL
        brand = AppriseAsset(app_id="llmguard", app_desc="llmguard", image_url_mask="", image_url_logo="")
        plugin = Apprise.instantiate(self._url, asset=brand)
        if plugin is None:
            raise ValueError("must be an http:// or https:// webhook, or a complete Apprise URL")
        return plugin

    async def send(self, message: Message) -> Failure | None:
        if await asyncio.to_thread(self._send, message):
            return None
        # Apprise does not tell a refusal from an outage.
        return Failure("it did not answer, or refused the message", temporary=True)

    def _send(self, message: Message) -> bool:
        from apprise import Apprise, NotifyType, OverflowMode
        from apprise.plugins.pagerduty import NotifyPagerDuty, PagerDutyAction

        plugin = self._plugin()
        plugin.overflow_mode = OverflowMode.TRUNCATE
        kinds = [NotifyType.SUCCESS if message.incident.ended else NotifyType.FAILURE]
        if isinstance(plugin, NotifyPagerDuty):
            # With these, a success resolves the page that the failure opened.
            plugin.action, plugin.dedup = PagerDutyAction.MAP, f"llmguard-{message.incident.id}"
            plugin.click = message.url
            kinds += [NotifyType.SUCCESS] if message.is_trial else []
        elif message.is_trial:
            kinds = [NotifyType.INFO]
        title, body = message.as_text()
        sender = Apprise(plugin)
        return all(sender.notify(body, title, kind, "text", timeout=TIMEOUT_SECONDS) for kind in kinds)


def targets_of(settings: Settings) -> list[Target]:
    """One for each URL, however often it is listed. Raises LlmguardError for a URL that cannot work."""
    found: dict[str, Target] = {}
    if webhook := settings.drift.webhook:
        only_webhook = TargetSettings(url=webhook, format=settings.drift.webhook_format)
        found[webhook.get_secret_value()] = Webhook("webhook", "drift.webhook", only_webhook)
    for number, listed in enumerate(settings.notify.targets, 1):
        url, setting = listed.url.get_secret_value(), f"target {number} of notify.targets"
        if url in found:
            found[url].routes.append(listed)
            continue
        try:
            found[url] = _kind_of(listed)(digest(url)[:16], setting, listed)
        except ValueError as error:
            raise LlmguardError(f"the url in {setting}: {error}") from None
    return list(found.values())


def _kind_of(settings: TargetSettings) -> type[Webhook | Service]:
    address = urlsplit(settings.url.get_secret_value())
    is_known_host = settings.format == "auto" and _DISCORD_AND_TEAMS.search(address.hostname or "")
    return Webhook if address.scheme in ("http", "https") and not is_known_host else Service
