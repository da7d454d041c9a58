"""What `llmguard calibrate` prints."""

from collections.abc import Callable, Mapping
from textwrap import indent
from typing import TYPE_CHECKING

from llmguard import display
from llmguard.calibration.agreement import ENOUGH_LABELS, Criterion, Interval, matrix
from llmguard.calibration.from_file import FileReport
from llmguard.text import printable, table

if TYPE_CHECKING:  # a file's report needs neither the store nor the judge
    from llmguard.calibration.from_store import LiveReport
    from llmguard.calibration.judge_shift import Round

SHOWN_DISAGREEMENTS = 5


def _points(value: float | None) -> str:
    return display.number(value, 2)


def _interval(found: Interval, show: Callable[[float | None], str] = _points) -> str:
    return f"{show(found.mean)} ({show(found.low)} to {show(found.high)})"


def _kappas(plain: float | None, weighted: float | None, exact: float | None) -> str:
    if plain is None:
        return "kappa is undefined, as everyone gave the same score"
    return f"kappa {plain:.3f}, weighted {weighted:.3f}, exact agreement {display.percent(exact)}"


def _criterion(name: str, found: Criterion) -> str:
    title = f"{name} ({found.scale[0]:g} to {found.scale[1]:g}): {found.judged:,} judged"
    if not found.labelled:
        return f"{title}, with a mean of {_points(found.judge_mean)}; no human labels yet"
    among = found.reviewers
    facts = [("the judge's mean", _points(found.judge_mean))]
    if found.estimate_labels:
        facts.append(("as humans would score", f"{_interval(found.estimate)} at 95%"))
    facts.append(("judge and humans", _kappas(found.kappa, found.weighted_kappa, found.exact)))
    if among.pairs:
        facts.append(("among humans", _kappas(among.kappa, among.weighted_kappa, among.exact)))
    facts.append(("bias", f"{display.signed(found.bias)} (the judge minus humans)"))
    if found.length_bias.mean is not None:
        facts.append(("length bias", f"{_interval(found.length_bias, display.signed)} for each doubling"))
    parts = [table(facts)]
    if counts := matrix(found):
        rows = [(f"{level:g}", *row) for level, row in counts.items()]
        parts.append(table([("judge \\ human", *(row[0] for row in rows)), *rows]))
    if furthest := found.disagreements[:SHOWN_DISAGREEMENTS]:
        rows = [(d.id, f"{d.judge:g}", ", ".join(f"{human:g}" for human in d.humans)) for d in furthest]
        parts.append(table([("largest disagreements", "judge", "humans"), *rows]))
    if found.labelled < ENOUGH_LABELS:
        parts.append(
            f"These figures are rough, and are not assessed, until there are {ENOUGH_LABELS} labels."
        )
    parts += [f"Warning: {warning}" for warning in found.warnings]
    return f"{title}, {found.labelled:,} labelled\n" + indent("\n\n".join(parts), "  ")


def _criteria(criteria: Mapping[str, Criterion]) -> list[str]:
    return [_criterion(name, found) for name, found in criteria.items()]


def of_file(report: FileReport) -> str:
    left_out = [f"Rows left out for having no judge score: {report.unjudged:,}."] if report.unjudged else []
    return printable("\n\n".join(_criteria(report.criteria) + left_out))


def _round(last: "Round") -> str:
    rows = [
        (
            name,
            _points(s.before),
            _points(s.after),
            _interval(s.change, display.signed),
            "changed" if s.changed else "",
        )
        for name, s in last.criteria.items()
    ]
    return (
        f"The frozen set of {last.exchanges} was judged again on {display.date(last.time)}. "
        f"The judge's agreement with itself: {display.percent(last.self_agreement)}.\n"
    ) + indent(table([("criterion", "before", "after", "change", ""), *rows]), "  ")


def of_store(report: "LiveReport") -> str:
    if not report.criteria:
        return "Nothing has been judged yet. Start `llmguard serve` with --judge-model, or give a FILE."
    parts = [f"Scores of the last {report.days:g} days", *_criteria(report.criteria)]
    if not any(found.labelled for found in report.criteria.values()):
        parts.append("Labels come from the audit items of `llmguard review`.")
    if rows := [
        (
            name,
            f"{_points(found.liked_mean)} ({found.liked:,})",
            f"{_points(found.disliked_mean)} ({found.disliked:,})",
            display.percent(found.concordance),
        )
        for name, found in report.feedback.items()
    ]:
        parts.append(table([("the judge on feedback", "liked", "disliked", "puts liked first"), *rows]))
    parts += map(_round, report.rounds[:1])
    if report.remaining is not None:
        parts.append(f"The frozen set is being judged again, with {report.remaining} to go.")
    return printable("\n\n".join(parts + [f"Warning: {warning}" for warning in report.warnings]))
