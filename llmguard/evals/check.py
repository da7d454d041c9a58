"""`llmguard check`: the checks over a file of answers."""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec
from msgspec import Struct

from llmguard import display, privacy
from llmguard.checks import Checker
from llmguard.datasets import RowError, read_answers
from llmguard.datasets.source import name_of
from llmguard.errors import LlmguardError
from llmguard.exchange import Exchange
from llmguard.score import Score
from llmguard.stats.estimate import Sums
from llmguard.text import printable


def _was_checked(scores: list[Score]) -> bool:
    return any(score.status == "scored" for score in scores)


class CheckedRow(Struct):
    line: int
    scores: list[Score]
    error: RowError | None = None  # why the row could not be read

    def json(self) -> bytes:
        unreadable = {"line": self.line, "error": self.error.cause} if self.error else {}
        return msgspec.json.encode({"scores": self.scores, **unreadable})

    def text(self) -> str:
        notes = [
            f"{score.name} {'could not run' if score.status == 'failed' else 'FAILED'} ({score.reason})"
            for score in self.scores
            if score.passed is False or score.status == "failed"
        ]
        verdict = "unreadable" if self.error else printable("; ".join(notes)).replace("\n", " ")
        if not verdict and not _was_checked(self.scores):
            reasons = dict.fromkeys(printable(score.reason or "") for score in self.scores)
            verdict = f"not checked ({'; '.join(reasons) or 'no check applies'})"
        return f"line {self.line}: {verdict or 'ok'}"


class FileCheck:
    """Checks a file a row at a time, and keeps the totals."""

    def __init__(self, checker: Checker) -> None:
        self._checker = checker
        self._rows, self._failures = Counter[str](), Counter[str]()
        self._traffic = Sums()  # of failures, weighted by how many requests each row stands for

    def rows(self, file: Path, mapping: Mapping[str, str] | None) -> Iterator[CheckedRow]:
        for line, exchange in read_answers(file, mapping):
            if isinstance(exchange, RowError):
                self._rows["unreadable"] += 1
                yield CheckedRow(line, [], exchange)
            else:
                exchange.scores = self._checker.run(privacy.fill_placeholders(exchange))
                self._count(exchange)
                yield CheckedRow(line, exchange.scores)
        if not self._rows:
            raise LlmguardError(f"{name_of(file)} has no rows to check")

    def summary(self) -> str:
        by_check = ", ".join(f"{name} {count:,}" for name, count in self._failures.most_common())
        text = f"{self._rows['passed']:,} passed, {self._rows['failed']:,} failed"
        text += f" ({by_check})" if by_check else ""
        text += "".join(
            f", {self._rows[kind]:,} {kind}" for kind in ("not checked", "unreadable") if self._rows[kind]
        )
        if self._rows["sampled"] and (rate := self._traffic.estimate()):
            mean, low, high = (display.percent(share, 1) for share in (rate.mean, rate.low, rate.high))
            text += (
                f"\nWeighted by `probability`, {mean} of the traffic fails (95% interval: {low} to {high})."
            )
        return text

    def exit_code(self, *, strict: bool) -> int:
        return 2 if self._rows["unreadable"] else 1 if strict and self._rows["failed"] else 0

    def _count(self, exchange: Exchange) -> None:
        if not _was_checked(exchange.scores):
            self._rows["not checked"] += 1
            return
        failed = exchange.failed_checks
        self._rows["failed" if failed else "passed"] += 1
        self._failures.update(failed)
        if probability := exchange.probability:
            self._traffic.add(bool(failed), 1 / probability)
            self._rows["sampled"] += probability < 1
