"""What `llmguard calibrate` prints."""

from collections.abc import Callable, Mapping
from textwrap import indent
from typing import TYPE_CHECKING

from llmguard import display
from llmguard.calibration.agreement import ENOUGH_LABELS, Criterion, Interval, matrix
from llmguard.calibration.from_file import FileReport
from llmguard.calibration.wording import planted_fault_warnings
from llmguard.text import printable, table

if TYPE_CHECKING:  # a file's report needs neither the store nor the judge
    from llmguard.calibration.draft import Change, DraftReport
    from llmguard.calibration.from_store import LiveReport
    from llmguard.calibration.judge_shift import Round
    from llmguard.judge.reliability import CriterionResult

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
    facts.append(("bias", f"{display.signed(found.bias)} (the judge minus humans, on the labelled answers)"))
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


def spend(calls: int, cost: float | None) -> str:
    return f"in {display.count(calls, 'call')}" + (f", for {display.dollars(cost)}" if cost else "")


def _change(found: "Change") -> str:
    facts = [
        ("mean", f"{_points(found.before)} to {_points(found.after)}"),
        ("change", _interval(found.change, display.signed)),
        ("verdicts", f"{found.now_failing:,} now fail, and {found.now_passing:,} now pass"),
    ]
    if found.weighted_kappa_before is not None:
        facts.append(("its weighted kappa", f"{found.weighted_kappa_before:.3f} with the same labels"))
    title = f"From the version in force ({found.version}), on {display.count(found.count, 'exchange')}"
    return f"{title}\n{indent(table(facts), '  ')}"


def of_draft(report: "DraftReport") -> str:
    total = sum(report.distribution.values())
    shares = [(level, count, count / (total or 1)) for level, count in report.distribution.items()]
    bars = [
        (level, f"{count:,}", display.percent(share), "#" * round(30 * share))
        for level, count, share in shares
    ]
    parts = [
        f"The draft ({report.version}) scored {display.count(total, 'exchange')} "
        f"{spend(report.calls, report.cost)}. Nothing was stored.\n" + indent(table(bars), "  "),
        *_criteria(report.criteria),
        _change(report.change) if report.change else "No version in force has scored these exchanges.",
    ]
    notes = {
        "Labels left out, since the rubric uses them as examples": report.examples_left_out,
        "Labels with no stored exchange to which the rubric applies": report.unmatched_labels,
        f"Not scored, most often because {report.unjudged_reason}": report.unjudged,
    }
    parts += [f"{note}: {count:,}." for note, count in notes.items() if count]
    return printable("\n\n".join(parts + ([f"Stopped early: {report.stopped}."] if report.stopped else [])))


def _planted_faults(results: Mapping[str, "CriterionResult"]) -> list[str]:
    verdicts = {True: "reliable", False: "UNRELIABLE", None: "too few to tell"}
    rows = [
        (
            name,
            found.fault,
            f"{found.caught} of {found.planted}",
            f"{display.percent(found.low)} to {display.percent(found.high)}",
            f"{found.padding_moved} of {found.padded}" if found.padded else display.UNKNOWN,
            verdicts[found.reliable],
        )
        for name, found in results.items()
    ]
    head = ("criterion", "planted fault", "caught", "95% interval", "moved by padding", "")
    return [table([head, *rows])] if rows else []


def of_planted_faults(results: Mapping[str, "CriterionResult"]) -> list[str]:
    return [
        *_planted_faults(results),
        *(f"Warning: {warning}" for warning in planted_fault_warnings(results)),
    ]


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
    by = f", by {report.judge}" if report.judge else ""
    parts = [report.summary, f"Scores of the last {report.days:g} days{by}", *_criteria(report.criteria)]
    parts += [*report.notes, *_planted_faults(report.planted_faults)]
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
