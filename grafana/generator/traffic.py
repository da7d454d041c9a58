"""How much, how fast and at what cost?"""

from grafana_foundation_sdk.models.dashboard import Dashboard

from grafana.generator import queries as q
from grafana.generator.frame import assemble
from grafana.generator.panels import Column, Panel, graph, listing, number, stacked
from grafana.generator.queries import APP, SLICE, rate, total

MODEL = "app, model"
MODEL_LEGEND = "{{app}}: {{model}}"


def dashboard() -> Dashboard:
    sections = {"Traffic": _traffic(), "Latency": _latency(), "Cost": _cost()}
    return assemble("traffic", "traffic, latency and cost", "What passes through to the LLM API.", sections)


def _traffic() -> list[list[Panel]]:
    outcomes = stacked(
        "Requests by outcome",
        "On any model. `broken`: the upstream cut the stream off. `cancelled`: the client left first.",
        "reqps",
        {"{{outcome}}": rate("requests_total", APP, by="outcome")},
    )
    models = stacked(
        "Answers by model",
        "By the snapshot that the response names.",
        "reqps",
        {MODEL_LEGEND: q.answers(rate, by=MODEL) + " > 0"},
    )
    failures = graph(
        "Upstream failures",
        "The share of requests that the LLM API failed or cut off, on any model.",
        "percentunit",
        {"{{app}}": q.upstream_failures(rate, by="app")},
    )
    causes = stacked(
        "Upstream errors by cause",
        "On any model. The cause `status` means that the API itself sent this status.",
        "reqps",
        {"{{status}} {{cause}}": rate("upstream_errors_total", APP, by="status, cause")},
    )
    enforced = graph(
        "Blocked and retried",
        "Answers that a rule kept from the app.",
        "reqps",
        {"{{app}}: {{action}}": rate("enforced_total", SLICE, by="app, action")},
    )
    return [[outcomes, models], [failures, causes, enforced]]


def _percentiles(histogram: str) -> dict[str, str]:
    return {f"{MODEL_LEGEND} p{n}": q.quantile(rate, n / 100, histogram, by=MODEL) for n in (50, 95)}


def _latency() -> list[list[Panel]]:
    whole = graph(
        "Time to the whole answer",
        "From the request's arrival to the answer's end, errors left out. Estimated from buckets.",
        "s",
        _percentiles("request_duration_seconds"),
    )
    first = graph(
        "Time to the first token",
        "Of streamed answers only. Estimated from buckets.",
        "s",
        _percentiles("first_token_seconds"),
    )
    return [[whole, first]]


def _known(by: str = "") -> str:
    return q.share(total, "costed_total", 'known="true"', SLICE, by=by)


def _per_thousand(by: str = "") -> str:
    priced = total("costed_total", 'known="true"', SLICE, by=by)
    return f"1000 * {total('cost_dollars_total', SLICE, by=by)} / ({priced} > 0)"


def _cost() -> list[list[Panel]]:
    cost = number(
        "Known cost",
        "Of this period's answers that have a price and a token count. The judge's cost is apart.",
        "currencyUSD",
        total("cost_dollars_total", SLICE),
        empty="Unknown",
    )
    known = number(
        "Answers whose cost is known",
        "The rest are in no cost here. Add the model under `prices`, or have streams report usage.",
        "percentunit",
        _known(),
        colours={None: "orange", 0.95: "green"},
        empty="No answers",
    )
    each = number(
        "Cost of 1,000 answers",
        "Among those whose cost is known.",
        "currencyUSD",
        _per_thousand(),
        empty="Unknown",
    )
    hourly = stacked(
        "Known cost an hour",
        "Of the answers that have a price and a token count.",
        "currencyUSD",
        {MODEL_LEGEND: "3600 * " + rate("cost_dollars_total", SLICE, by=MODEL)},
    )
    tokens = graph(
        "Tokens a second",
        "Where the upstream reported them.",
        "short",
        {"{{app}}: {{direction}}": rate("tokens_total", SLICE, by="app, direction")},
    )
    models = listing(
        "Models side by side",
        "In this period.",
        MODEL,
        [
            Column("Answers", "short", f"round({q.answers(total, by=MODEL)} > 0)"),
            Column("p95", "s", q.quantile(total, 0.95, "request_duration_seconds", by=MODEL)),
            Column("Known cost", "currencyUSD", total("cost_dollars_total", SLICE, by=MODEL) + " > 0"),
            Column("Cost of 1,000", "currencyUSD", _per_thousand(by=MODEL)),
            Column("Cost known for", "percentunit", _known(by=MODEL)),
        ],
    )
    return [[cost, known, each], [hourly, tokens], [models]]
