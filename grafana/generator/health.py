"""Are the judge, the reviewers and llmguard itself keeping up?"""

from grafana_foundation_sdk.models.common import BigValueTextMode
from grafana_foundation_sdk.models.dashboard import Dashboard

from grafana.generator import queries as q
from grafana.generator.frame import assemble
from grafana.generator.panels import SPARSE, Column, Panel, graph, listing, number, stacked
from grafana.generator.queries import rate, series, store_wide, total


def dashboard() -> Dashboard:
    return assemble(
        "health",
        "judge, review and health",
        "Whether llmguard itself keeps up. The app and model filters do not apply to these panels.",
        {"Judge": _judge(), "Review and calibration": _review(), "llmguard": _health()},
    )


def _judge() -> list[list[Panel]]:
    # A replica whose own settings name no judge says `off`, even while a worker judges.
    on, any_state = (store_wide("judge_state", *only, by="state") for only in (['state!="off"'], []))
    state = number(
        "State",
        "`idle` and `working` are well, and `off` has no judge model. `llmguard status` explains the rest.",
        "none",
        f"{on} == 1 or on () {any_state} == 1",
        legend="{{state}}",
    )
    budget = number(
        "Budget used today",
        "It is spread over the day and renews at 00:00 UTC, so a busy app ends each day near 100%.",
        "percentunit",
        store_wide("judge_budget_used_ratio"),
    )
    cost = number(
        "Known cost",
        "Of the judge's calls on live traffic in this period.",
        "currencyUSD",
        total("judge_cost_dollars_total"),
        empty="Unknown",
    )
    known = number(
        "Calls whose cost is known",
        "The rest are missing from the cost. Add the judge's model under `prices`.",
        "percentunit",
        "1 - " + q.ratio(total("judge_unpriced_calls_total"), total("judge_calls_total")),
        colours={None: "orange", 0.95: "green"},
        empty="No calls",
    )
    waiting = number("Waiting", "Exchanges in the judge's queue.", "short", store_wide("judge_queue_size"))
    failed = number(
        "Given up",
        "Exchanges without a verdict. `llmguard judge retry` queues them again.",
        "short",
        store_wide("judge_failed_jobs"),
    )
    replies = stacked(
        "Replies an hour",
        "Requests for a verdict, by how they ended. Anything but `ok` gave no score.",
        "short",
        {"{{outcome}}": f"3600 * {rate('judge_replies_total', by='outcome')} > 0"},
    )
    wait = graph(
        "Longest wait",
        "How long the oldest exchange in the queue has waited, and so how late the judge's scores are.",
        "s",
        {"oldest": store_wide("judge_queue_age_seconds")},
    )
    return [[state.text_mode(BigValueTextMode.NAME), budget, cost, known, waiting, failed], [replies, wait]]


def _review() -> list[list[Panel]]:
    size = graph(
        "Waiting for review",
        "A group of near-duplicates is one item.",
        "short",
        {"items": store_wide("review_queue_size")},
    )
    oldest = graph(
        "Longest wait for review",
        "Items expire after `review.expire_days`.",
        "s",
        {"oldest": store_wide("review_queue_oldest_seconds")},
    )
    reviews = graph(
        "Reviews an hour",
        "Flagged items find faults. Audit items are drawn at random, and calibrate the judge.",
        "short",
        {"{{kind}}": "3600 * " + rate("reviews_total", by="kind")},
        points=SPARSE,
    )

    def column(title: str, unit: str, gauge: str, *only: str) -> Column:
        return Column(title, unit, store_wide(f"calibration_{gauge}", *only, 'criterion!=""', by="criterion"))

    agreement = listing(
        "The judge against reviewers",
        "Bias is the judge's score minus the reviewers', in rubric points. The human score (0 to 1) "
        "is the live score as they would have given it, with its 95% interval. See `llmguard calibrate`.",
        "criterion",
        [
            column("Labels", "short", "labels"),
            column("Same score", "percentunit", "exact_agreement_ratio"),
            column("Bias", "none", "bias_points"),
            column("Human score", "none", "human_score", 'stat="mean"'),
            column("Low", "none", "human_score", 'stat="low"'),
            column("High", "none", "human_score", 'stat="high"'),
            column("Warnings", "none", "warnings"),
        ],
    )
    return [[size, oldest, reviews], [agreement]]


def _health() -> list[list[Panel]]:
    replicas = graph(
        "Replicas up",
        "Processes that answer Prometheus, workers included.",
        "none",
        {"up": 'sum(up{job="llmguard", namespace=~"$namespace"})'},
    )
    cpu = graph(
        "CPU",
        "Of one core, by process. Add a replica before one nears 100%.",
        "percentunit",
        {"{{instance}}": rate("process_cpu_seconds_total", by="instance")},
    )
    memory = graph(
        "Memory",
        "Resident, by process.",
        "bytes",
        {"{{instance}}": f"sum by (instance) ({series('process_resident_memory_bytes')})"},
    )
    drops = graph(
        "Dropped",
        "Work given up. `review_cap`, `review_expired` and `judge_budget` are normal; the rest is loss.",
        "ops",
        {"{{reason}}": rate("dropped_total", by="reason")},
    )
    faults = graph(
        "Faults",
        "Errors in llmguard's own tasks. The log says where.",
        "ops",
        {"{{task}}": rate("faults_total", by="task")},
    )
    unread = graph(
        "Not inspected",
        "Requests that passed unread. `other_path` is whatever is not a generation, such as embeddings.",
        "reqps",
        {"{{reason}}": rate("uninspected_total", by="reason")},
    )
    stored = graph(
        "Stored",
        "Exchanges picked for the store, and written to it. The two lines should be one.",
        "ops",
        {"picked": rate("sampled_total"), "written": rate("stored_total")},
    )
    backlog = graph(
        "Waiting to be stored",
        "Exchanges in each process's memory. It grows while the store is locked, full or down.",
        "short",
        {"{{instance}}": f"sum by (instance) ({series('store_backlog')})"},
    )
    size = graph(
        "Store size",
        "Retention holds it to `retention.max_size`.",
        "decbytes",
        {"size": store_wide("store_bytes")},
    )
    return [[replicas.decimals(0), cpu, memory], [drops, faults, unread], [stored, backlog, size]]
