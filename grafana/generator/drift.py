"""What fell, and which version brought it?"""

from grafana_foundation_sdk.models.dashboard import Dashboard

from grafana.generator import queries as q
from grafana.generator.frame import assemble
from grafana.generator.panels import SPARSE, Column, Panel, graph, listing, stacked
from grafana.generator.queries import APP, SLICE, rate, store_wide, total

SIGNAL = "app, signal, source"
VERSION = "app, model, prompt"
VERSION_LEGEND = "{{app}}: {{model}}, {{prompt}}"


def dashboard() -> Dashboard:
    sections = {"Drift": _drift(), "Versions side by side": _versions(), "What is watched": _watched()}
    return assemble(
        "drift", "drift and versions", "What fell, and which model or prompt brought it.", sections
    )


def _drift() -> list[list[Panel]]:
    by = f"{SIGNAL}, model, prompt"
    alarms = listing(
        "Alarms now",
        "Signals below their baseline, on any model. `model` and `prompt` are the suspects, if any. "
        "The console has the worst examples.",
        by,
        [Column("State", "none", f"{q.alarms(by=by)} == 1", {1: ("alarm", "red")})],
        empty="None",
    )
    baseline = store_wide("drift_baseline", APP, 'source="check"', by="app, signal")
    excess = graph(
        "Check failures above the baseline",
        "The share of answers that fail each check, minus the share that the detector holds it to. "
        "Zero is normal.",
        "percentunit",
        {
            "{{app}}: {{check}}": f"{q.check_failures(rate, by='app, check')} - on (app, check) "
            f'label_replace(1 - {baseline}, "check", "$1", "signal", "(.*)")'
        },
    )
    return [[alarms, excess]]


def _answers_by_version(over: q.Counting) -> str:
    """Only the checks' counters know the prompt, and some check sees every answer."""
    return f"max by ({VERSION}) ({over('checks_total', SLICE, by=f'{VERSION}, check')} > 0)"


def _versions() -> list[list[Panel]]:
    traffic = stacked(
        "Answers by version",
        "Which model snapshots and prompts serve the traffic.",
        "reqps",
        {VERSION_LEGEND: _answers_by_version(rate)},
    )
    failures = graph(
        "Failed checks per 100 answers",
        "By version. An answer that fails two checks counts twice.",
        "none",
        {VERSION_LEGEND: _failures_per_hundred(rate)},
    )
    scores = graph(
        "Judge score, of 5",
        "The overall score, estimated for all traffic. Compare only under one rubric version and judge.",
        "none",
        {f"{VERSION_LEGEND} ({q.INSTRUMENT_LEGEND})": q.overall_score(rate, by=VERSION)},
        points=SPARSE,
    )
    regenerations = q.ratio(total("regenerations_total", SLICE, by=VERSION), _answers_by_version(total))
    by_checks = listing(
        "By checks and users",
        "Each version in this period. Those that served other hours or users differ for that reason too.",
        VERSION,
        [
            Column("Answers", "short", f"round({_answers_by_version(total)})"),
            Column("Failed checks per 100", "none", _failures_per_hundred(total)),
            Column("Thumbs down", "percentunit", q.thumbs_down(total, by=VERSION)),
            Column("Regenerated", "percentunit", regenerations),
        ],
    )
    by_judge = listing(
        "By the judge",
        "Each version in this period, estimated for all traffic. Compare only rows with the same criterion, "
        "rubric version and judge.",
        f"{VERSION}, {q.INSTRUMENT}",
        [
            Column(
                "Failed", "percentunit", "1 - " + q.judged(total, "judge_weighted_passes_total", by=VERSION)
            ),
            Column("Mean, 0 to 1", "none", q.judged(total, "judge_weighted_score_total", by=VERSION)),
        ],
    )
    return [[traffic, failures, scores.min(1).max(5)], [by_checks], [by_judge]]


def _failures_per_hundred(over: q.Counting) -> str:
    failed = over("checks_total", 'result="fail"', SLICE, by=VERSION)
    return f"100 * {failed} / {_answers_by_version(over)}"


def _watched() -> list[list[Panel]]:
    state = f"2 * {q.alarms(by=SIGNAL)} > 0 or {store_wide('drift_learning', APP, by=SIGNAL)}"
    states = {0: ("watching", "green"), 1: ("learning", "blue"), 2: ("alarm", "red")}
    mix = "1000 * " + store_wide("drift_mix_change_timestamp_seconds", APP, by=SIGNAL)
    signals = listing(
        "Signals",
        "A signal that is learning cannot raise an alarm. A change of mix is when the overall level fell "
        "only because this harder app grew.",
        SIGNAL,
        [
            Column("State", "none", state, states),
            Column("Baseline, 0 to 1", "none", store_wide("drift_baseline", APP, by=SIGNAL)),
            Column("Change of mix", "dateTimeFromNow", mix, {0: ("never", "text")}),
        ],
    )
    versions = listing(
        "Versions",
        "When each model snapshot and prompt first appeared. The graphs mark these moments in blue.",
        "app, kind, version",
        [Column("First seen", "dateTimeAsIso", q.first_seen())],
    )
    return [[signals, versions]]
