"""Holds a worker back while the judge is failing, so that an outage costs few calls and no jobs."""

from llmguard.llm.errors import BudgetSpent, ModelUnavailable

# One exchange that always fails must not stop the others, so it takes several to open the breaker.
FAILED_JOBS_TO_OPEN = 3
PAUSE_SECONDS = 30
LONGEST_PAUSE = 900
LONGEST_BACKOFF = 300


def backoff(attempts: int) -> float:
    """Seconds before one job is tried again."""
    return float(min(1 << (attempts - 1), LONGEST_BACKOFF))


class CircuitBreaker:
    """While it is open, only single probes go through, further apart the longer the fault lasts."""

    def __init__(self) -> None:
        self.fault: str | None = None
        self.open = False
        self._opened_at = 0.0
        self._next_probe = 0.0
        self._failed_jobs = 0

    def allowed_calls(self, concurrency: int, now: float) -> int:
        """How many calls may be in flight."""
        return 0 if now < self._next_probe else 1 if self.open else concurrency

    def record_success(self) -> None:
        self.fault, self.open, self._failed_jobs = None, False, 0

    def record_failure(self, error: ModelUnavailable, first_attempt: bool, now: float) -> None:
        self.fault = error.reason
        self._failed_jobs += first_attempt
        concerns_all = error.lasting or error.retry_after or error.reason == "rate_limited"
        if not self.open and (concerns_all or self._failed_jobs >= FAILED_JOBS_TO_OPEN):
            self.open, self._opened_at = True, now
        if self.open:
            pause = max(_pause(error, now - self._opened_at), error.retry_after)
            self._next_probe = max(self._next_probe, now + pause)


def _pause(error: ModelUnavailable, lasted: float) -> float:
    if isinstance(error, BudgetSpent):  # asking again costs no call
        return PAUSE_SECONDS
    if error.lasting:
        return min(max(lasted / 4, PAUSE_SECONDS), LONGEST_PAUSE)
    return min(max(1, min(lasted, 4), lasted / 8), LONGEST_BACKOFF)
