"""What a target is told about an incident: names, numbers and links, and none of the users' text."""

import html
import re
import time
from dataclasses import dataclass, field
from typing import Any, Self

from llmguard.config import Settings
from llmguard.notify import wording
from llmguard.store.alarms import Alarm
from llmguard.store.incidents import Incident

MOST_LISTED = 8  # other signals, so that the text fits in one message of any service
SLACK_SECTION = 3_000  # characters
# What chat services act on even in plain text: mentions, tags and links.
_LIVE = re.compile(r"[@<\]]|:(?=//)")


@dataclass
class Message:
    incident: Incident
    settings: Settings
    examples: list[str] = field(default_factory=list)  # the ids of the worst exchanges
    is_trial: bool = False

    @classmethod
    def trial(cls, settings: Settings) -> Self:
        """About an incident that is made up."""
        now = time.time()
        name = f"trial-{now:.0f}"
        where: dict[str, Any] = {"source": "check", "signal": "refusal", "version": "1", "app": "example"}
        alarm = Alarm(
            id=name, kind="quality", time=now, since=now, before=0.98, after=0.86, count=200, **where
        )
        return cls(
            Incident(id=name, app=alarm.app, time=now, alarms=[alarm], lead=name), settings, is_trial=True
        )

    @property
    def lead(self) -> Alarm:
        return next(alarm for alarm in self.incident.alarms if alarm.id == self.incident.lead)

    @property
    def title(self) -> str:
        if self.is_trial:
            return "A trial message from llmguard doctor; nothing is wrong"
        return f"{'Resolved' if self.incident.ended else 'Quality fell'}: {wording.summary(self.lead)}"

    @property
    def url(self) -> str:
        return self._link("/" if self.is_trial else wording.incident_path(self.incident))

    def as_json(self) -> dict[str, Any]:
        incident = self.incident
        return wording.as_json(self.lead) | {
            "status": "trial" if self.is_trial else "resolved" if incident.ended else "firing",
            "id": incident.id,
            "alarm": incident.lead,
            "headline": self.title if self.is_trial else wording.headline(incident),
            "ended": incident.ended,
            "ending": incident.ending,
            "others": [wording.as_json(alarm) for alarm in self._others()],
            "url": self.url,
            "examples": self._example_links(),
        }

    def for_slack(self) -> dict[str, Any]:
        # Clients choose the names of apps and models. As plain text, a name cannot mention <!channel>.
        text = "\n".join([self.title, *self._details()])[:SLACK_SECTION]
        examples = (f"<{link}|example {n}>" for n, link in enumerate(self._example_links(), 1))
        anchors = " · ".join([f"<{self.url}|Incident {self.incident.id}>", *examples])
        return {
            "text": html.escape(self.title, quote=False),
            "blocks": [
                {"type": "section", "text": {"type": "plain_text", "text": text, "emoji": False}},
                {"type": "section", "text": {"type": "mrkdwn", "text": anchors}},
            ],
        }

    def as_text(self) -> tuple[str, str]:
        """A title and a body, in which a name can neither mention anyone nor become a link."""
        title, *details = (_LIVE.sub("\\g<0>\u200b", line) for line in (self.title, *self._details()))
        return title, "\n".join([self.url, *details])

    def _details(self) -> list[str]:
        if self.is_trial:
            return ["When an incident opens or ends, a message like this one will arrive here."]
        others = [f"Also {wording.summary(alarm)}" for alarm in self._others()]
        more = [f"And {len(others) - MOST_LISTED} more"] if len(others) > MOST_LISTED else []
        when = wording.timeline(self.incident)
        return [wording.advice(self.incident), f"({when})", *others[:MOST_LISTED], *more]

    def _others(self) -> list[Alarm]:
        return [alarm for alarm in self.incident.alarms if alarm.id != self.incident.lead]

    def _example_links(self) -> list[str]:
        return [self._link(f"/exchanges/{exchange_id}") for exchange_id in self.examples]

    def _link(self, path: str) -> str:
        return (self.settings.admin_url or f"http://localhost:{self.settings.admin_port}").rstrip("/") + path
