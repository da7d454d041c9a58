"""An outcome as tables of plain text, which every format draws in its own way."""

from collections.abc import Iterator

from msgspec import Struct

from llmguard import display
from llmguard.evals.changes import CaseChange
from llmguard.evals.compare import Comparison
from llmguard.evals.outcome import Outcome
from llmguard.evals.replay.result import ReplayResult
from llmguard.evals.reports import replay_words, words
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
    found = [_sides(outcome.replay, outcome.baseline, run)] if outcome.replay and outcome.baseline else []
    found += [_changes(comparison)] if comparison else []
    found += [_metrics(run), *_categories(run)] if outcome.gated else []
    return [table for table in found if table.rows]


def failing_cases(outcome: Outcome) -> list[CaseResult]:
    """Those that a comparison has not already listed, the lowest scores first."""
    listed = {change.id for change in outcome.comparison.cases} if outcome.comparison else set()
    failing = [case for case in outcome.run.cases if case.failures and case.id not in listed]
    return sorted(failing, key=lambda case: case.values.get("overall", 0))


def unmeasured_cases(outcome: Outcome) -> list[CaseResult]:
    """They never ran, or lack a score, which says nothing about their quality."""
    return [case for case in outcome.run.cases if (case.error or case.unscored) and not case.failures]


def why(case: CaseResult) -> list[str]:
    found = [_with_quotes(failure.name, failure.reason, failure.quotes) for failure in case.failures]
    return found + [f"not measured: {cause}" for cause in (case.error, case.unscored) if cause]


def case_tables(outcome: Outcome, most: int) -> list[Table]:
    """For formats with no room for whole answers. Changed cases get five times `most` rows."""
    found = []
    if comparison := outcome.comparison:
        columns = ["Case", "Question", "Change", "Why", ""]
        for title, changes, room in (
            ("Cases that changed", comparison.moved, 5 * most),
            ("Cases that still fail as they did", comparison.still_failing, most),
        ):
            rows = [_change_row(change, outcome.run) for change in changes[:room]]
            found.append(
                Table("moves", title, columns, rows, footnote=_more(len(changes) - room, "--html and --json"))
            )
    for title, cases in (
        ("Failing cases", failing_cases(outcome)),
        ("Cases not measured", unmeasured_cases(outcome)),
    ):
        rows = [
            Row([case.id, excerpt(case.asked or case.question, 80), excerpt("; ".join(why(case)), 200)])
            for case in cases[:most]
        ]
        more = _more(len(cases) - most, "the run file")
        found.append(Table("failures", title, ["Case", "Question", "Why"], rows, footnote=more))
    return [table for table in found if table.rows]


def shift(change: CaseChange, run: Run) -> str:
    if change.base == change.new:
        return ""
    kind = run.metrics[change.metric].kind
    if kind in ("rate", "check") and {change.base, change.new} == {0, 1}:
        return f"{change.metric} {'passes' if change.new else 'fails'}"
    return f"{change.metric} {words.value(change.base, kind)} → {words.value(change.new, kind)}"


def _more(number: int, where: str) -> str:
    return f"And {number:,} more in {where}." if number > 0 else ""


def _with_quotes(name: str, reason: str | None, quotes: tuple[str, ...]) -> str:
    return " ".join([f"{name}:", *(f"“{quote}”" for quote in quotes), reason or ""])


def _change_row(change: CaseChange, run: Run) -> Row:
    scores = change.new_answer.scores if change.new_answer else []
    telling = [score for score in scores if score.passed is False or score.name == change.metric]
    reasons = "; ".join(_with_quotes(score.name, score.reason, score.quotes) for score in telling)
    status = words.status_name(change.status) + (": retrieval" if change.fault == "retrieval" else "")
    cells = [change.id, excerpt(change.asked, 60), shift(change, run), excerpt(reasons, 120), status]
    return Row(cells, words.STATUS_TONES[change.status])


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


def _cell(metric: Metric | None, percentile: str = "p95") -> str:
    if metric is None:
        return "–"
    point, low, high = (
        metric.percentiles[percentile] if metric.percentiles else (metric.mean, metric.low, metric.high)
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
        cells = [
            name,
            words.value(change.base, kind),
            words.value(change.new, kind),
            words.signed(change.change, kind),
        ]
        chances = ["–" if p is None else f"{p:.3g}" for p in (change.p, change.p_corrected)]
        verdict = "inconclusive" if name in comparison.unreliable else change.verdict or ""
        rows.append(
            Row([*cells, words.interval(change), *chances, verdict], words.TONES.get(verdict, ""), name)
        )
    return Table(
        "changes",
        f"Against the baseline, on {words.cases(comparison.shared)}",
        ["Metric", "Baseline", "New", "Change", "95% interval", "p", "Corrected", "Verdict"],
        rows,
        range(1, 7),
        f"No case changed on these checks: {', '.join(still)}." if still else "",
    )


def _sides(replay: ReplayResult, base: Run, new: Run) -> Table:
    rows = [
        Row([label(name, new.metrics[name], new), *(_cell(run.metrics.get(name)) for run in (base, new))])
        for name in ("pass_rate", "overall")
        if name in new.metrics
    ]
    if replay.cases:
        costs = [
            display.dollars(cost) if cost is not None else "unknown" for cost in replay.monthly_cost.values()
        ]
        rows.append(Row(["cost a month", *costs]))
        for percentile in ("p50", "p95"):
            cells = (_cell(run.metrics.get("latency"), percentile) for run in (base, new))
            rows.append(Row([f"latency {percentile}", *cells]))
    title = f"Replay with {replay.candidate} ({replay.scope})"
    return Table("sides", title, ["", "Today", "Candidate"], rows, range(1, 3), replay_words.basis(replay))
