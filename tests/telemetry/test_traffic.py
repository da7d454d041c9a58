from prometheus_client import CollectorRegistry, Counter

from llmguard.score import Score
from llmguard.telemetry.increments import Received
from llmguard.telemetry.labels import Labels
from llmguard.telemetry.traffic import TrafficMetrics
from tests.support.exchanges import make_exchange


def samples(metrics, name):
    return [sample for family in metrics.collect() for sample in family.samples if sample.name == name]


def total(metrics, name, **labels):
    return sum(s.value for s in samples(metrics, name) if labels.items() <= s.labels.items())


def test_junk_labels_are_bounded_and_a_real_newcomer_still_gets_in():
    metrics = TrafficMetrics(Labels())
    for n in range(10_000):
        junk = make_exchange(app=f"a{n}", model=f"m{n}", prompt=f"p{n}")
        metrics.add([junk, make_exchange(app="real", model="new")] if n > 5_000 and n % 20 == 0 else [junk])
    assert len(samples(metrics, "llmguard_requests_total")) < 200
    assert total(metrics, "llmguard_requests_total") == 10_249
    assert total(metrics, "llmguard_requests_total", app="real", model="new") > 200


def test_a_model_gets_a_label_only_after_a_success():
    metrics = TrafficMetrics(Labels())
    metrics.add([make_exchange(model="typo", status=404, outcome="upstream_error", detail="status")])
    assert [s.labels["model"] for s in samples(metrics, "llmguard_upstream_errors_total")] == ["other"]


def test_only_scored_checks_enter_the_pass_rate_and_unknown_cost_is_not_zero():
    scores = [
        Score("empty", "check", "scored", 1.0, True, None),
        Score("json", "check", "skipped", None, None, None),
    ]
    metrics = TrafficMetrics(Labels())
    metrics.add([make_exchange(scores=scores, latency=0.3, cost=0.5), make_exchange(latency=1.0)])
    checks = {
        (s.labels["check"], s.labels["result"]): s.value for s in samples(metrics, "llmguard_checks_total")
    }
    assert checks == {("empty", "pass"): 1, ("empty", "fail"): 0}
    assert total(metrics, "llmguard_checks_unscored_total", check="json", status="skipped") == 1
    assert total(metrics, "llmguard_costed_total", known="false") == 1
    assert total(metrics, "llmguard_cost_dollars_total") == 0.5
    buckets = [
        total(metrics, "llmguard_request_duration_seconds_bucket", le=le) for le in ("0.25", "0.5", "1.0")
    ]
    assert buckets == [0, 1, 2]


def test_increments_add_up_in_the_receiver():
    registries = [CollectorRegistry(), CollectorRegistry()]
    sender, receiver = (Counter("things", "Things.", ["kind"], registry=each) for each in registries)
    sent, received = Received(), Received()
    receiver.labels("a").inc(10)
    for kind in "aab":
        sender.labels(kind).inc()
        increments = sent.missing_from(registries[0].collect())
        sent.add(increments)
        received.add(increments)
    assert sent.missing_from(registries[0].collect()) == []
    (merged,) = received.added_to(registries[1].collect())
    assert {s.labels["kind"]: s.value for s in merged.samples if s.name == "things_total"} == {
        "a": 12,
        "b": 1,
    }
