"""Cases done and money spent, on standard error."""

import sys
import time
from typing import Self

from llmguard import display
from llmguard.llm.spend import Spend


class ProgressLine:
    """One line that is rewritten on a terminal; in a log, a new one every few seconds."""

    def __init__(self) -> None:
        self._live = sys.stderr.isatty()
        self._every = 0.1 if self._live else 5
        self._started = self._shown = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        if self._live:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    def __call__(self, done: int, total: int, spend: Spend) -> None:
        if (now := time.monotonic()) - self._shown < self._every:
            return
        self._shown = now
        left = (now - self._started) * (total - done) / done
        parts = [f"{done:,} of {total:,} cases"]
        parts += [f"{spend.calls:,} calls"] if spend.calls else []
        parts += [display.dollars(spend.dollars)] if spend.dollars else []
        line = " · ".join([*parts, f"{display.duration(left)} left"])
        print(f"\r{line}\x1b[K" if self._live else f"{line}\n", end="", file=sys.stderr, flush=True)
