"""Are the answers good?"""

from grafana_foundation_sdk.models.dashboard import Dashboard

from grafana.generator import queries as q
from grafana.generator.frame import assemble
from grafana.generator.panels import SPARSE, Column, Panel, graph, listing, number
from grafana.generator.queries import SLICE, rate, total


def dashboard() -> Dashboard:
    sections = {"At a glance": _glance(), "Checks": _checks(), "Judge": _judge(), "Users": _users()}
    return assemble(
        "quality", "quality", "Whether the answers are good, by checks, judge and users.", sections
    )


def _glance() -> list[list[Panel]]:
    alarms = number(
        "Drift alarms",
        "Signals that are below their baseline now, on any model. The drift dashboard names them.",
        "none",
        f"sum({q.alarms(by='namespace, source, signal, app')})",
        colours={None: "green", 1: "red"},
    )
    score = number(
        "Judge score, of 5",
        "The overall score in this period, estimated for all traffic. One for each rubric version and judge.",
        "none",
        q.overall_score(total),
        legend=q.INSTRUMENT_LEGEND,
        empty="Nothing judged",
    )
    worst = number(
        "Worst check",
        "The highest share of answers that one check failed in this period.",
        "percentunit",
        f"max({q.check_failures(total, by='check')})",
        empty="No answers",
    )
    thumbs = number(
        "Thumbs down",
        "The share of users' ratings in this period that were negative.",
        "percentunit",
        q.thumbs_down(total),
        empty="No ratings",
    )
    errors = number(
        "Upstream failures",
        "The share of requests in this period that the LLM API failed or cut off, on any model.",
        "percentunit",
        q.upstream_failures(total),
        colours={None: "green", 0.05: "orange", 0.25: "red"},
        empty="No requests",
    )
    answers = number(
        "Answers", "Answers that were checked in this period.", "short", f"round({q.answers(total)})"
    )
    return [[alarms, score.decimals(2), worst, thumbs, errors, answers]]


def _checks() -> list[list[Panel]]:
    over_time = graph(
        "Failures by check",
        "The share of answers that failed each check, of those that it applied to. Checks see all traffic.",
        "percentunit",
        {"{{check}}": q.check_failures(rate, by="check")},
    )
    by = "app, check"
    by_app = listing(
        "Failures by app",
        "In this period. A share of few answers says little.",
        by,
        [
            Column("Failed", "percentunit", q.check_failures(total, by=by)),
            Column("Checked", "short", f"round({total('checks_total', SLICE, by=by)} > 0)"),
        ],
    )
    return [[over_time, by_app]]


def _judge() -> list[list[Panel]]:
    scores = graph(
        "Mean score by criterion",
        "From 0, the rubric's lowest level, to 1, its highest. Weighted to stand for all traffic. "
        "The console gives the intervals.",
        "none",
        {q.INSTRUMENT_LEGEND: q.judged(rate, "judge_weighted_score_total")},
        points=SPARSE,
    )
    passes = graph(
        "Pass rate by criterion",
        "The share of all answers that would reach the rubric's pass line, estimated from the judged sample.",
        "percentunit",
        {q.INSTRUMENT_LEGEND: q.judged(rate, "judge_weighted_passes_total")},
        points=SPARSE,
    )
    sample = graph(
        "Answers judged an hour",
        "The sample behind these scores, over all apps and models. The fewer, the more the scores wobble.",
        "short",
        {"{{criterion}}": "3600 * " + rate("judge_results_total", 'result=~"pass|fail"', by="criterion")},
        points=SPARSE,
    )
    return [[scores.max(1), passes.max(1), sample]]


def _users() -> list[list[Panel]]:
    thumbs = graph(
        "Thumbs down",
        "The share of ratings that were negative. People who rate are not typical, so watch its changes.",
        "percentunit",
        {"{{app}}": q.thumbs_down(rate, by="app")},
        points=SPARSE,
    )
    regenerations = graph(
        "Regenerations",
        "Requests that repeated an answered one of the same session, as a share of answers.",
        "percentunit",
        {"{{app}}": q.ratio(rate("regenerations_total", SLICE, by="app"), q.answers(rate, by="app"))},
        points=SPARSE,
    )
    abandoned = graph(
        "Abandoned conversations",
        "The share of sessions that ended right after a failed answer. Needs the x-llmguard-session header.",
        "percentunit",
        {"{{app}}": q.share(rate, "conversations_total", 'ending="abandoned"', SLICE, by="app")},
        points=SPARSE,
    )
    return [[thumbs, regenerations, abandoned]]
