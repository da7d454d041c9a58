"""Do agents finish their tasks?"""

from grafana_foundation_sdk.models.dashboard import Dashboard

from grafana.generator import queries as q
from grafana.generator.frame import assemble
from grafana.generator.panels import SPARSE, Column, Panel, graph, listing
from grafana.generator.queries import APP, SLICE, rate, total


def dashboard() -> Dashboard:
    sections = {"Outcomes": _outcomes(), "Tools": _tools(), "Each conversation": _totals()}
    return assemble("agents", "agents", "Whether agents finish their tasks, and at what cost.", sections)


def _outcomes() -> list[list[Panel]]:
    judged = q.judged(rate, "judge_weighted_passes_total", 'criterion="task_success"', by="app")
    success = graph(
        "Task success",
        "The share of all conversations that the judge would pass, estimated from the judged sample.",
        "percentunit",
        {"{{app}}: " + q.INSTRUMENT_LEGEND: judged},
        points=SPARSE,
    )
    positive = q.share(rate, "outcomes_total", 'rating="up"', SLICE, 'rating!="comment"', by="app, name")
    named = graph(
        "Outcomes that apps post",
        "The share of each named outcome that was positive.",
        "percentunit",
        {"{{name}} in {{app}}": positive},
        points=SPARSE,
    )
    loops = graph(
        "Tool loops",
        "The share of answers with tool calls that repeat a failing call or go round a cycle.",
        "percentunit",
        {"{{app}}": q.share(rate, "checks_total", 'result="fail"', SLICE, 'check="tool_loop"', by="app")},
    )
    return [[success.max(1), named.max(1), loops]]


def _tools() -> list[list[Panel]]:
    by = "app, tool"

    def errors(over: q.Counting) -> str:
        return q.share(over, "tool_results_total", 'result="error"', APP, by=by)

    over_time = graph(
        "Errors by tool",
        "The share of each tool's results that report an error, on all traffic.",
        "percentunit",
        {"{{tool}} in {{app}}": errors(rate)},
    )
    tools = listing(
        "Tools",
        "In this period. A share of few results says little.",
        by,
        [
            Column("Errors", "percentunit", errors(total)),
            Column("Results", "short", f"round({total('tool_results_total', APP, by=by)} > 0)"),
        ],
    )
    return [[over_time, tools]]


def _totals() -> list[list[Panel]]:
    def spread(title: str, unit: str, histogram: str) -> Panel:
        lines = {
            f"{{{{app}}}} {name}": q.quantile(rate, fraction, f"conversation_{histogram}", "app", APP)
            for name, fraction in (("median", 0.5), ("p95", 0.95))
        }
        description = "For each conversation of two or more calls, counted once it has gone quiet."
        return graph(title, description, unit, lines, points=SPARSE)

    return [
        [
            spread("Calls", "short", "calls"),
            spread("Cost", "currencyUSD", "cost_dollars"),
            spread("Duration", "s", "duration_seconds"),
        ]
    ]
