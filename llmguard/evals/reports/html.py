"""One page that needs no network and runs no script."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from importlib.resources import files

from markupsafe import Markup
from msgspec import Struct, json

from llmguard import display
from llmguard.evals.compare import MetricChange
from llmguard.evals.outcome import Outcome
from llmguard.evals.reports import page, tables, words
from llmguard.evals.run import Metric, Run, Summary
from llmguard.judge import split_at_quotes

MOST_FAILURES = 200
MOST_RUNS = 30
ASIDE = ("retrieval_latency", "judge_cost")  # too minor for a trend


class Whisker(Struct):
    """Positions from 0 to 100."""

    point: float
    low: float
    high: float
    line: float | None  # the floor, or no change
    danger: float  # left of here is under the floor, or beyond the tolerance


class Trend(Struct):
    name: str
    points: list[tuple[float, Whisker, str]]  # x, the mean with its interval, a caption
    bottom: str
    top: str
    first: str
    last: str


def html(outcome: Outcome, history: Sequence[Summary]) -> str:
    run = outcome.run
    headline = [name for name in ("pass_rate", "overall", "recall", "ndcg") if name in run.metrics]
    plots: dict[str, Callable[[str], Whisker | None]] = {"metrics": partial(_level, run)}
    if comparison := outcome.comparison:
        plots["changes"] = lambda name: _shift(comparison.metrics[name])
    runs = [*history[1 - MOST_RUNS :], run]
    trending = [name for name, metric in run.metrics.items() if metric.kind != "check" and name not in ASIDE]
    return _render(
        "report.html",
        outcome=outcome,
        run=run,
        label=tables.label,
        why=tables.why,
        headline=headline,
        changed_cases=changed_cases(outcome),
        cases_style=Markup(cases_style()),
        tables=tables.tables(outcome),
        plots=plots,
        spreads={
            name: _spread(run, name, metric.scale) for name, metric in run.metrics.items() if metric.scale
        },
        trends=[trend for name in trending if (trend := _trend(name, runs))],
        failing=tables.failing_cases(outcome),
        unmeasured=tables.unmeasured_cases(outcome),
        most_failures=MOST_FAILURES,
    )


def changed_cases(outcome: Outcome, link: str = "") -> Markup:
    """The cases of a comparison, as part of a page that has `cases_style`. `link` goes before a case's id."""
    return Markup(_render("cases.html", outcome=outcome, link=link))


def cases_style() -> str:
    return files(__package__).joinpath("cases.css").read_text("utf-8")


def _render(template: str, **context: object) -> str:
    helpers = {"words": words, "display": display, "shift": tables.shift, "highlighted": _highlighted}
    return page.render(__package__, template, as_json=_as_json, **helpers, **context)


def _highlighted(text: str, quotes: Sequence[str]) -> Markup:
    pieces = split_at_quotes(text, quotes)
    return Markup().join(Markup("<mark>%s</mark>") % piece if quoted else piece for piece, quoted in pieces)


def _as_json(arguments: object) -> str:
    return arguments if isinstance(arguments, str) else json.encode(arguments).decode()


def _place(value: float, bottom: float, top: float) -> float:
    return round(min(max((value - bottom) / (top - bottom), 0), 1) * 100, 1) if top > bottom else 50


def _ends(metric: Metric) -> tuple[float, float]:
    return (
        metric.mean if metric.low is None else metric.low,
        metric.mean if metric.high is None else metric.high,
    )


def _whisker(metric: Metric, bottom: float, top: float, floor: float | None = None) -> Whisker:
    point, low, high = (_place(value, bottom, top) for value in (metric.mean, *_ends(metric)))
    line = None if floor is None else _place(floor, bottom, top)
    return Whisker(point, low, high, line, line or 0)


def _level(run: Run, name: str) -> Whisker | None:
    metric = run.metrics[name]
    if metric.kind in ("seconds", "dollars"):
        return None
    bottom, top = metric.scale or (0, 1)
    return _whisker(
        metric, bottom, top, next((gate.limit for gate in run.gates if gate.metric == name), None)
    )


def _shift(change: MetricChange) -> Whisker | None:
    if change.tolerance is None:
        return None
    # Five tolerances each way puts every metric's tolerance at the same place, unless it moved further.
    reach = max(5 * change.tolerance, -change.low, change.high)
    point, low, high, danger = (
        _place(value, -reach, reach) for value in (change.change, change.low, change.high, -change.tolerance)
    )
    return Whisker(point, low, high, 50, danger)


def _spread(run: Run, name: str, scale: tuple[int, int]) -> dict[int, int]:
    """How many cases are nearest to each level, with at most eleven levels."""
    bottom, top = scale
    step = -((bottom - top) // 10)
    counts = Counter(int((c.values[name] - bottom) / step + 0.5) for c in run.cases if name in c.values)
    return {min(bottom + index * step, top): counts[index] for index in range(1 - (bottom - top) // step)}


def _trend(name: str, runs: Sequence[Summary]) -> Trend | None:
    series = [(run, run.metrics[name]) for run in runs if name in run.metrics]
    if len(series) < 2:
        return None
    kind = series[-1][1].kind
    ends = [end for _, metric in series for end in _ends(metric)]
    bottom, top = min(ends), max(ends)
    points = []
    for index, (run, metric) in enumerate(series):
        about = [words.value(metric.mean, kind), display.when(run.time), words.cases(metric.n)]
        about += [*run.models, *(f"{key}={label}" for key, label in run.labels.items())]
        points.append((_place(index, 0, len(series) - 1), _whisker(metric, bottom, top), " · ".join(about)))
    first, last = (display.date(run.time) for run, _ in (series[0], series[-1]))
    return Trend(name, points, words.value(bottom, kind), words.value(top, kind), first, last)
