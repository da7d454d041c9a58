"""What a round of judging the frozen set again says about the judge."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from msgspec import Struct

from llmguard import display
from llmguard.calibration.agreement import Interval
from llmguard.judge import OVERALL
from llmguard.score import Score, scale_width, to_points
from llmguard.stats.paired import decide, holm, paired_test
from llmguard.store.calibration import Member
from llmguard.store.reviews import AuditLabel

MIN_MEMBERS = 10
MIN_SELF_AGREEMENT = 0.8
TOLERANCE = 0.025  # of the scale: 0.1 points on 1 to 5


class Shift(Struct, frozen=True):
    """One criterion, in points of its present scale."""

    count: int
    before: float
    after: float
    change: Interval
    changed: bool
    self_agreement: float | None  # how often two calls in a row gave the same score
    bias: float | None  # the new scores minus the humans', where humans scored this criterion


class Round(Struct, frozen=True):
    time: float
    judge: str
    exchanges: int
    reconfigured: bool  # the judge model or a rubric is not the one that gave the baseline
    self_agreement: float | None
    criteria: dict[str, Shift]

    @property
    def changed(self) -> list[str]:
        return [name for name, shift in self.criteria.items() if shift.changed]

    def warnings(self) -> list[str]:
        found = []
        if not self.criteria:
            found.append("The judge gave too few usable scores on the frozen set to tell whether it changed.")
        if self.changed:
            cause = "its model or rubric was changed" if self.reconfigured else "its settings are the same"
            moves = ", ".join(
                f"{name} {display.signed(self.criteria[name].change.mean)}" for name in self.changed
            )
            found.append(
                f"The judge has changed ({cause}): it scores the same frozen answers differently ({moves}). "
                "That much of a change in live scores is not the product's."
            )
        if self.self_agreement is not None and self.self_agreement < MIN_SELF_AGREEMENT:
            found.append(
                f"The judge agrees with itself only {display.percent(self.self_agreement)} of the time, "
                f"under {MIN_SELF_AGREEMENT:.0%}. Set judge.repeats to 3, or try another judge."
            )
        return found


class _Rescored(Struct, frozen=True):
    exchange_id: str
    before: Score
    again: list[Score]

    @property
    def after(self) -> float:
        return fmean(score.value or 0 for score in self.again)

    @property
    def change(self) -> float:
        return self.after - (self.before.value or 0)


def _self_agreement(items: Sequence[_Rescored]) -> float | None:
    same = [item.again[0].value == item.again[1].value for item in items if len(item.again) > 1]
    return fmean(same) if same else None


def compare(members: Sequence[Member], labels: Sequence[AuditLabel], judge: str, now: float) -> Round:
    grouped = defaultdict[str, list[_Rescored]](list)
    for member in members:
        for before in member.baseline:
            again = [score for score in member.again if score.name == before.name]
            if again and before.name != OVERALL:
                grouped[before.name].append(_Rescored(member.exchange_id, before, again))
    everything = [item for items in grouped.values() for item in items]
    tests = {
        name: paired_test([item.change for item in items])
        for name, items in sorted(grouped.items())
        if len(items) >= MIN_MEMBERS
    }
    corrected = holm({name: test.p for name, test in tests.items()})

    criteria = {}
    for name, test in tests.items():
        items = grouped[name]
        scale = items[0].again[0].scale
        span, after = scale_width(scale), {item.exchange_id: item.after for item in items}
        gaps = [
            after[x.exchange_id] - x.human for x in labels if x.criterion == name and x.exchange_id in after
        ]
        criteria[name] = Shift(
            count=len(items),
            before=to_points(fmean(item.before.value or 0 for item in items), scale),
            after=to_points(fmean(after.values()), scale),
            change=Interval(span * test.change, span * test.low, span * test.high),
            changed=decide(test, corrected[name], TOLERANCE) in ("regression", "improvement"),
            self_agreement=_self_agreement(items),
            bias=span * fmean(gaps) if gaps else None,
        )
    reconfigured = any(
        (item.before.version, item.before.judge) != (item.again[0].version, item.again[0].judge)
        for item in everything
    )
    return Round(now, judge, len(members), reconfigured, _self_agreement(everything), criteria)
