"""Holds a worker back while the judge is failing, so that an outage costs few calls and no jobs."""

from llmguard.judge import BudgetSpent, JudgeUnavailable

# One exchange that the judge chokes on must not stop the others, so it takes several to shut the gate.
FAILED_JOBS_TO_SHUT = 3
PAUSE_SECONDS = 30
LONGEST_PAUSE = 900
LONGEST_BACKOFF = 300


def backoff(attempts: int) -> float:
    """Seconds before one job is tried again."""
    return float(min(1 << (attempts - 1), LONGEST_BACKOFF))


class CircuitBreaker:
    """While it is shut, single probes go through, further apart the longer the fault lasts."""

    def __init__(self) -> None:
        self.fault: str | None = None
        self.shut = False
        self._since = 0.0
        self._until = 0.0
        self._failed_jobs = 0

    def width(self, concurrency: int, now: float) -> int:
        """How many calls may be in flight."""
        return 0 if now < self._until else 1 if self.shut else concurrency

    def answered(self) -> None:
        self.fault, self.shut, self._failed_jobs = None, False, 0

    def failed(self, error: JudgeUnavailable, first_attempt: bool, now: float) -> None:
        self.fault = error.reason
        self._failed_jobs += first_attempt
        concerns_all = error.lasting or error.retry_after or error.reason == "rate_limited"
        if not self.shut and (concerns_all or self._failed_jobs >= FAILED_JOBS_TO_SHUT):
            self.shut, self._since = True, now
        if self.shut:
            self._until = max(self._until, now + max(_wait(error, now - self._since), error.retry_after))


def _wait(error: JudgeUnavailable, lasted: float) -> float:
    if isinstance(error, BudgetSpent):  # asking again costs no call
        return PAUSE_SECONDS
    if error.lasting:
        return min(max(lasted / 4, PAUSE_SECONDS), LONGEST_PAUSE)
    return min(max(1, min(lasted, 4), lasted / 8), LONGEST_BACKOFF)
