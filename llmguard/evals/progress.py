"""Cases done, money spent and calls retried, on standard error."""

import logging
import sys
import time
from typing import Self

from llmguard import display
from llmguard.llm.client import retry_log
from llmguard.llm.spend import Spend

REPEAT_AFTER = 30  # seconds; calls that run side by side all meet the same outage

# For a slow step that finishes no case.
activity_log = logging.getLogger("llmguard.activity")
activity_log.setLevel(logging.INFO)


class ProgressLine(logging.Handler):
    """One line that is rewritten on a terminal; in a log, a new one every few seconds."""

    def __init__(self) -> None:
        super().__init__()
        self._live = sys.stderr.isatty()
        self._every = 0.1 if self._live else 5
        self._started = self._shown = time.monotonic()
        self._said: dict[str, float] = {}

    def __enter__(self) -> Self:
        retry_log.addHandler(self)
        activity_log.addHandler(self)
        return self

    def __exit__(self, *_error: object) -> None:
        retry_log.removeHandler(self)
        activity_log.removeHandler(self)
        self._clear()

    def __call__(self, done: int, total: int, spend: Spend) -> None:
        """Call it with nothing done to leave the time taken so far out of the estimate."""
        if not done:
            self._started = time.monotonic()
            return
        left = (time.monotonic() - self._started) * (total - done) / done
        self.show(f"{done:,} of {total:,} cases", spend, f"{display.duration(left)} left")

    def show(self, done: str, spend: Spend, outlook: str) -> None:
        if (now := time.monotonic()) - self._shown < self._every:
            return
        self._shown = now
        parts = [display.count(spend.calls, "call")] if spend.calls else []
        parts += [display.dollars(spend.dollars)] if spend.dollars else []
        line = " · ".join([done, *parts, outlook])
        print(f"\r{line}\x1b[K" if self._live else f"{line}\n", end="", file=sys.stderr, flush=True)

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if record.created - self._said.get(message, 0) > REPEAT_AFTER:
            self._said[message] = record.created
            self._clear()
            print(f"llmguard: {message}", file=sys.stderr, flush=True)

    def _clear(self) -> None:
        if self._live:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
