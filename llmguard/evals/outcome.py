"""What a command found, and what that means for CI."""

from typing import Any

import msgspec
from msgspec import Struct

from llmguard.evals.compare import Comparison
from llmguard.evals.replay.result import ReplayResult
from llmguard.evals.run import Run


class Outcome(Struct, kw_only=True):
    run: Run
    baseline: Run | None = None
    comparison: Comparison | None = None
    require: str | None = None
    gated: bool = True  # `compare` judges the change alone, whatever the run's own gates said
    replay: ReplayResult | None = None

    @property
    def verdict(self) -> str:
        compared = self.comparison.verdict if self.comparison else self.run.verdict
        if self.run.verdict == "unmeasured":
            return "unmeasured"
        if self.gated and self.run.verdict == "fail" and compared not in ("regression", "unmeasured"):
            return "fail"
        return compared

    @property
    def accepted(self) -> tuple[str, ...]:
        """The verdicts that exit 0."""
        if self.require == "improvement":
            return ("improvement",)
        return ("improvement", "pass") if self.require else ("improvement", "pass", "inconclusive")

    @property
    def exit_code(self) -> int:
        return 3 if self.verdict == "unmeasured" else 0 if self.verdict in self.accepted else 1

    @property
    def problems(self) -> list[str]:
        return self.comparison.problems if self.comparison else self.run.problems

    @property
    def notes(self) -> list[str]:
        notes = (self.run.notes if self.gated else []) + (self.comparison.notes if self.comparison else [])
        return list(dict.fromkeys(notes))

    def json(self) -> str:
        return msgspec.json.encode(self.fields()).decode()

    def fields(self) -> dict[str, Any]:
        found: dict[str, Any] = {"verdict": self.verdict, "metrics": {}}
        if self.gated:
            found |= self.run.summary() | {"verdict": self.verdict, "comparison": self.comparison}
            del found["llmguard_run"]
        else:
            found |= msgspec.to_builtins(self.comparison)
        if self.replay and self.baseline:
            sides = {"base": self.baseline.metrics, "new": self.run.metrics}
            found |= msgspec.to_builtins(self.replay) | {
                "sides": sides,
                "spend": self.run.spend,
                "time": self.run.time,
            }
        return found
