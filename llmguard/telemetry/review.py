"""Metrics of the review queue."""

from prometheus_client import CollectorRegistry, Counter, Gauge


class ReviewMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        self.size = Gauge(
            "llmguard_review_queue_size",
            "Items that wait for review, a group of near-duplicates being one. The same on every replica.",
            registry=registry,
        )
        self.oldest = Gauge(
            "llmguard_review_queue_oldest_seconds",
            "How long the oldest item has waited for review; 0 when none waits.",
            registry=registry,
        )
        self.reviews = Counter(
            "llmguard_reviews",
            "Scores that reviewers gave through this process, by kind of item: flagged or audit.",
            ["kind"],
            registry=registry,
        )
        for kind in ("flagged", "audit"):
            self.reviews.labels(kind)
