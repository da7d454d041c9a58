"""PromQL that is right over several replicas and restarts. Metrics are named without `llmguard_`."""

from typing import Protocol

APP = 'app=~"$app"'
SLICE = f'{APP}, model=~"$model"'
# Scores from another rubric version or another judge model are on another scale.
INSTRUMENT = "criterion, version, judge"
INSTRUMENT_LEGEND = "{{criterion}} {{version}} by {{judge}}"


class Counting(Protocol):
    """`rate` or `total`."""

    def __call__(self, counter: str, *only: str, by: str = "") -> str: ...


def series(metric: str, *only: str) -> str:
    matchers = ", ".join(['namespace=~"$namespace"', *only])
    return f"llmguard_{metric}{{{matchers}}}"


def _over_replicas(operator: str, by: str, inner: str) -> str:
    return f"{operator} by ({by}) ({inner})" if by else f"{operator}({inner})"


def rate(counter: str, *only: str, by: str = "") -> str:
    """A second, at each moment."""
    return _over_replicas("sum", by, f"rate({series(counter, *only)}[$__rate_interval])")


def total(counter: str, *only: str, by: str = "") -> str:
    """Over the dashboard's whole period."""
    return _over_replicas("sum", by, f"increase({series(counter, *only)}[$__range])")


def store_wide(gauge: str, *only: str, by: str = "") -> str:
    """A gauge that describes the store, and so is the same on every replica."""
    return _over_replicas("max", by, series(gauge, *only))


def ratio(part: str, whole: str) -> str:
    """No value where the whole is nothing, and zero where only the part has no series yet."""
    return f"({part} or 0 * {whole}) / ({whole} > 0)"


def share(over: Counting, counter: str, part: str, *only: str, by: str = "") -> str:
    return ratio(over(counter, part, *only, by=by), over(counter, *only, by=by))


def judged(over: Counting, counter: str, *only: str, by: str = "") -> str:
    """A mean over all traffic. The score histogram would not do: the sample favours failures."""
    by = f"{INSTRUMENT}, {by}" if by else INSTRUMENT
    return f"{over(counter, SLICE, *only, by=by)} / ({over('judge_weight_total', SLICE, *only, by=by)} > 0)"


def quantile(over: Counting, fraction: float, histogram: str, by: str = "", only: str = SLICE) -> str:
    buckets = over(f"{histogram}_bucket", only, by=f"le, {by}" if by else "le")
    return f"histogram_quantile({fraction}, {buckets}) >= 0"


def overall_score(over: Counting, by: str = "") -> str:
    """On its own scale of 1 to 5."""
    return "1 + 4 * " + judged(over, "judge_weighted_score_total", 'criterion="overall"', by=by)


def check_failures(over: Counting, by: str) -> str:
    return share(over, "checks_total", 'result="fail"', SLICE, by=by)


def thumbs_down(over: Counting, by: str = "") -> str:
    return share(over, "feedback_total", 'rating="down"', SLICE, 'rating!="comment"', by=by)


def upstream_failures(over: Counting, by: str = "") -> str:
    """Of every model, since an error names no snapshot and a model filter would hide it."""
    return share(over, "requests_total", 'outcome=~"upstream_error|broken"', APP, by=by)


def answers(over: Counting, by: str = "") -> str:
    return over("request_duration_seconds_count", SLICE, by=by)


def alarms(by: str) -> str:
    return store_wide("drift_alarm", APP, by=by)


def first_seen() -> str:
    """In milliseconds, as Grafana takes a time."""
    return "1000 * " + store_wide("version_first_seen_timestamp_seconds", APP, by="app, kind, version")
