"""An outcome as tables of plain text, which every format draws in its own way."""

from collections.abc import Iterator

from msgspec import Struct

from llmguard.evals.compare import Comparison
from llmguard.evals.outcome import Outcome
from llmguard.evals.reports import words
from llmguard.evals.run import CaseResult, Metric, Run

MOST_CATEGORIES = 30


class Row(Struct):
    cells: list[str]
    tone: str = ""  # of the last cell
    metric: str = ""  # the one that the row shows, for a plot beside it


class Table(Struct):
    name: str
    title: str
    columns: list[str]
    rows: list[Row]
    numbers: range = range(0)  # the columns that align right
    footnote: str = ""


def tables(outcome: Outcome) -> list[Table]:
    run, comparison = outcome.run, outcome.comparison
    found = [_changes(comparison), _moves(comparison, run)] if comparison else []
    found += [_metrics(run), *_categories(run)] if outcome.gated else []
    return [table for table in found if table.rows]


def failing_cases(outcome: Outcome) -> list[CaseResult]:
    """Repeated failures first, then the cases that could not be run, then the lowest scores."""
    repeated_failures = set(outcome.comparison.repeated_failures if outcome.comparison else ())
    failing = [case for case in outcome.run.cases if case.failures or case.error or case.unscored]
    return sorted(
        failing,
        key=lambda case: (case.id not in repeated_failures, not case.error, case.values.get("overall", 0)),
    )


def why(case: CaseResult) -> list[str]:
    found = [f"{failure.name}: {failure.reason}" for failure in case.failures]
    return found + [f"not measured: {cause}" for cause in (case.error, case.unscored) if cause]


def failures_table(outcome: Outcome, most: int) -> list[Table]:
    failing = failing_cases(outcome) if outcome.gated or outcome.exit_code else []
    rows = [
        Row([case.id, excerpt(case.question, 80), excerpt("; ".join(why(case)), 200)])
        for case in failing[:most]
    ]
    more = f"And {len(failing) - most:,} more in the run file." if len(failing) > most else ""
    return (
        [Table("failures", "Failing cases", ["Case", "Question", "Why"], rows, footnote=more)] if rows else []
    )


def excerpt(text: str, length: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= length else text[: length - 1] + "…"


def _metrics(run: Run) -> Table:
    gates = {(gate.metric, gate.bound): gate for gate in run.gates}
    rows, clean = [], []
    for name, metric in run.metrics.items():
        if metric.kind == "check" and metric.mean == 1 and (name, "floor") not in gates:
            clean.append(name)
            continue
        for label, mean, low, high in _estimates(name, metric, run):
            cells = [
                label,
                words.value(mean, metric.kind),
                words.span(low, high, metric.kind),
                f"{metric.n:,}",
            ]
            gate = gates.get((name, "ceiling" if label.endswith(" p95") else "floor"))
            verdict = "" if not gate or run.problems else "pass" if gate.passed else "fail"
            limit = gate and f"{'≥' if gate.bound == 'floor' else '≤'} {words.value(gate.limit, metric.kind)}"
            rows.append(Row([*cells, limit or "", verdict], words.TONES.get(verdict, ""), name))
    footnote = f"No case failed these checks: {', '.join(clean)}." if clean else ""
    return Table(
        "metrics",
        "Metrics",
        ["Metric", "Value", "95% interval", "Cases", "Gate", ""],
        rows,
        range(1, 5),
        footnote,
    )


def _estimates(
    name: str, metric: Metric, run: Run
) -> Iterator[tuple[str, float, float | None, float | None]]:
    if metric.percentiles:
        for percentile, (point, low, high) in metric.percentiles.items():
            yield f"{name} {percentile}", point, low, high
    else:
        yield label(name, metric, run), metric.mean, metric.low, metric.high


def label(name: str, metric: Metric, run: Run) -> str:
    if metric.scale:
        return f"{name} ({metric.scale[0]}–{metric.scale[1]})"
    return name + {"retrieval": f"@{run.scoring.k}", "check": " check", "dollars": " a case"}.get(
        metric.kind, ""
    )


def _categories(run: Run) -> Iterator[Table]:
    """A few metrics to a table, so that each fits a terminal."""
    largest = sorted(run.categories, key=lambda name: -max(m.n for m in run.categories[name].values()))
    shown = sorted(largest[:MOST_CATEGORIES])
    more = (
        f"And {len(largest) - len(shown):,} smaller ones in the run file."
        if len(largest) > len(shown)
        else ""
    )
    for title, kinds in (
        ("Quality", ("rate", "criterion")),
        ("Retrieval", ("retrieval",)),
        ("Latency and cost", ("seconds", "dollars")),
    ):
        names = [name for name, metric in run.metrics.items() if metric.kind in kinds]
        rows = [
            Row([category, f"{max(m.n for m in present):,}", *(_cell(metrics.get(name)) for name in names)])
            for category in shown
            if (metrics := run.categories[category])
            and (present := [metrics[n] for n in names if n in metrics])
        ]
        heads = [f"{name} p95" if run.metrics[name].percentiles else name for name in names]
        yield Table(
            "categories", f"{title} by category", ["Category", "Cases", *heads], rows, range(1, 99), more
        )


def _cell(metric: Metric | None) -> str:
    if metric is None:
        return "–"
    point, low, high = (
        metric.percentiles["p95"] if metric.percentiles else (metric.mean, metric.low, metric.high)
    )
    interval = "" if low is None or high is None else f"\n{words.span(low, high, metric.kind)}"
    return words.value(point, metric.kind) + interval


def _changes(comparison: Comparison) -> Table:
    rows, still = [], []
    for name, change in comparison.metrics.items():
        kind = change.kind
        if name == "judge_cost":
            continue
        if kind == "check" and change.test == "none":
            still.append(name)
            continue
        interval = (
            f"{words.signed(change.low, kind).removesuffix(' pts')} to {words.signed(change.high, kind)}"
        )
        cells = [
            name,
            words.value(change.base, kind),
            words.value(change.new, kind),
            words.signed(change.change, kind),
        ]
        chances = ["–" if p is None else f"{p:.3g}" for p in (change.p, change.p_corrected)]
        verdict = change.verdict or ""
        rows.append(Row([*cells, interval, *chances, verdict], words.TONES.get(verdict, ""), name))
    return Table(
        "changes",
        f"Against the baseline, on {words.cases(comparison.shared)}",
        ["Metric", "Baseline", "New", "Change", "95% interval", "p", "Corrected", "Verdict"],
        rows,
        range(1, 7),
        f"No case changed on these checks: {', '.join(still)}." if still else "",
    )


def _moves(comparison: Comparison, run: Run) -> Table:
    rows = []
    for move in comparison.moved:
        kind = run.metrics[move.metric].kind
        shift = f"{words.value(move.base, kind)} → {words.value(move.new, kind)}"
        how = "better" if not move.fault else "worse" if move.fault == "unknown" else f"worse: {move.fault}"
        rows.append(
            Row(
                [move.id, excerpt(move.question, 60), move.metric, shift, how],
                "bad" if move.fault else "good",
            )
        )
    return Table(
        "moves", "Cases that moved most", ["Case", "Question", "Metric", "Change", ""], rows, range(3, 4)
    )
