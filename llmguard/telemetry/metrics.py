"""The registry that every metric joins, and the metrics of llmguard's own health."""

import logging
import traceback
from collections.abc import Iterable

from prometheus_client import CollectorRegistry, Counter, Metric, ProcessCollector, disable_created_metrics

from llmguard.errors import LlmguardError
from llmguard.telemetry.increments import Received
from llmguard.telemetry.labels import Labels

log = logging.getLogger("llmguard")


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        self.labels = Labels()
        self.received = Received()
        ProcessCollector(namespace="llmguard", registry=self.registry)
        self._dropped = Counter(
            "llmguard_dropped", "Work that was given up, by reason.", ["reason"], registry=self.registry
        )
        self._faults = Counter(
            "llmguard_faults", "Errors in llmguard's own work, by task.", ["task"], registry=self.registry
        )

    def collect(self) -> Iterable[Metric]:
        """This process's metrics, with those that middleware processes have handed over."""
        return self.received.added_to(self.registry.collect())

    def drop(self, reason: str, count: int = 1) -> None:
        """Call with a count of 0 at start, so that Prometheus sees the first real drop as an increase."""
        self._dropped.labels(reason).inc(count)

    def expect_faults(self, task: str) -> None:
        """Starts the count at 0, so that Prometheus sees the first fault as an increase."""
        self._faults.labels(task)

    def fault(self, task: str, error: BaseException, *, log_it: bool = True) -> None:
        """Counts and logs an error by type and place: a foreign error's text may hold a user's words."""
        self._faults.labels(task).inc()
        if not log_it:
            return
        frames = traceback.extract_tb(error.__traceback__)
        place = next((f"{f.filename}:{f.lineno}" for f in reversed(frames) if "llmguard" in f.filename), "")
        cause = getattr(error, "orig", None) or error
        code = getattr(cause, "sqlite_errorname", None) or getattr(cause, "sqlstate", None)
        detail = str(error) if isinstance(error, LlmguardError) else code
        log.warning(
            "failed", extra={"task": task, "error": type(cause).__name__, "detail": detail, "at": place}
        )
