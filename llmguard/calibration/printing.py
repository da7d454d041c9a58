"""What `llmguard calibrate` prints."""

import time
from collections.abc import Mapping
from textwrap import indent
from typing import TYPE_CHECKING

from llmguard.calibration.agreement import ENOUGH_LABELS, Criterion, Interval, matrix
from llmguard.calibration.from_file import FileReport
from llmguard.text import printable, table

if TYPE_CHECKING:  # a file's report needs neither the store nor the judge
    from llmguard.calibration.from_store import LiveReport
    from llmguard.calibration.judge_shift import Round

SHOWN_DISAGREEMENTS = 5


def _number(value: float | None, form: str = ".2f") -> str:
    return "-" if value is None else format(value, form)


def _interval(found: Interval, form: str = ".2f") -> str:
    return f"{_number(found.mean, form)} ({_number(found.low, form)} to {_number(found.high, form)})"


def _kappas(plain: float | None, weighted: float | None, exact: float | None) -> str:
    if plain is None:
        return "kappa is undefined, as everyone gave the same score"
    return f"kappa {plain:.3f}, weighted {weighted:.3f}, exact agreement {exact:.0%}"


def _criterion(name: str, found: Criterion) -> str:
    title = f"{name} ({found.scale[0]:g} to {found.scale[1]:g}): {found.judged:,} judged"
    if not found.labelled:
        return f"{title}, with a mean of {_number(found.judge_mean)}; no human labels yet"
    among = found.reviewers
    facts = [("the judge's mean", _number(found.judge_mean))]
    if found.estimate_labels:
        facts.append(("as humans would score", f"{_interval(found.estimate)} at 95%"))
    facts.append(("judge and humans", _kappas(found.kappa, found.weighted_kappa, found.exact)))
    if among.pairs:
        facts.append(("among humans", _kappas(among.kappa, among.weighted_kappa, among.exact)))
    facts.append(("bias", f"{found.bias:+z.2f} (the judge minus humans)"))
    if found.length_bias.mean is not None:
        facts.append(("length bias", f"{_interval(found.length_bias, '+z.2f')} for each doubling"))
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
            f"{s.before:.2f}",
            f"{s.after:.2f}",
            _interval(s.change, "+z.2f"),
            "changed" if s.changed else "",
        )
        for name, s in last.criteria.items()
    ]
    day = time.strftime("%Y-%m-%d", time.gmtime(last.time))
    return (
        f"The frozen set of {last.exchanges} was judged again on {day}. "
        f"The judge's agreement with itself: {_number(last.self_agreement, '.0%')}.\n"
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
            f"{_number(found.liked_mean)} ({found.liked:,})",
            f"{_number(found.disliked_mean)} ({found.disliked:,})",
            _number(found.concordance, ".0%"),
        )
        for name, found in report.feedback.items()
    ]:
        parts.append(table([("the judge on feedback", "liked", "disliked", "puts liked first"), *rows]))
    parts += map(_round, report.rounds[:1])
    if report.remaining is not None:
        parts.append(f"The frozen set is being judged again, with {report.remaining} to go.")
    return printable("\n\n".join(parts + [f"Warning: {warning}" for warning in report.warnings]))
