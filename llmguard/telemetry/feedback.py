"""Metrics of what users say and do."""

from prometheus_client import Counter, Gauge

from llmguard.conversation import is_outcome
from llmguard.exchange import Exchange
from llmguard.score import Score
from llmguard.telemetry.metrics import Metrics

VERSION = ("app", "model", "prompt")


class FeedbackMetrics:
    def __init__(self, metrics: Metrics) -> None:
        self._labels = metrics.labels
        registry = metrics.registry
        self.received = Counter(
            "llmguard_feedback_received", "Feedback that was stored and acknowledged.", registry=registry
        )
        self.attached = Counter(
            "llmguard_feedback",
            "Feedback that was attached to its exchange, by rating: up, down, or comment for one without.",
            [*VERSION, "rating"],
            registry=registry,
        )
        self.outcomes = Counter(
            "llmguard_outcomes",
            "Named outcomes that the app posted for conversations, by rating, as for feedback.",
            [*VERSION, "name", "rating"],
            registry=registry,
        )
        self.unmatched = Counter(
            "llmguard_feedback_unmatched",
            "Feedback whose exchange was neither stored nor in any replica's memory.",
            registry=registry,
        )
        self.memory = Gauge(
            "llmguard_feedback_memory_seconds",
            "How far back feedback can still bring in an unsampled exchange with its text.",
            registry=registry,
        )
        self.regenerations = Counter(
            "llmguard_regenerations",
            "Requests that repeated an answered request of the same session.",
            VERSION,
            registry=registry,
        )
        self.conversations = Counter(
            "llmguard_conversations",
            "Sessions that went quiet, by ending: abandoned if right after a failed answer, else finished.",
            [*VERSION, "ending"],
            registry=registry,
        )

    def count(self, exchange: Exchange, score: Score) -> None:
        rating = {True: "up", False: "down", None: "comment"}[score.passed]
        if is_outcome(score):
            self.outcomes.labels(*self.version(exchange), score.name, rating).inc()
        else:
            self.attached.labels(*self.version(exchange), rating).inc()

    def version(self, exchange: Exchange) -> tuple[str, str, str]:
        labels = self._labels
        return (
            labels.app.admit(exchange.app),
            labels.model.known(exchange.model),
            labels.prompt.admit(exchange.prompt),
        )
