"""Metrics of agents' tools and of whole conversations."""

from prometheus_client import CollectorRegistry, Counter, Histogram

CALLS = (2, 3, 5, 8, 12, 20, 30, 50, 100, 200)
DOLLARS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30)
SECONDS = (1, 3, 10, 30, 60, 120, 300, 600, 1800, 3600)


def tool_results(registry: CollectorRegistry) -> Counter:
    return Counter(
        "llmguard_tool_results",
        "Results that apps sent back for tool calls, by result: ok or error.",
        ["app", "tool", "result"],
        registry=registry,
    )


class ConversationMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        def histogram(name: str, what: str, buckets: tuple[float, ...]) -> Histogram:
            description = f"{what} each conversation of two or more calls, once it has gone quiet."
            return Histogram(
                f"llmguard_conversation_{name}", description, ["app"], registry=registry, buckets=buckets
            )

        self.calls = histogram("calls", "The calls in", CALLS)
        self.cost = histogram("cost_dollars", "The cost, where it is known, of", DOLLARS)
        self.duration = histogram("duration_seconds", "From first request to last answer, for", SECONDS)
