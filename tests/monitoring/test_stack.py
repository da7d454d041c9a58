"""`llmguard demo`, scraped by a real Prometheus that alerts through a real Alertmanager."""

import math
import re
import time
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import httpx2
import pytest
import yaml
from starlette.requests import Request
from starlette.responses import Response

from tests.support.monitoring import ANNOTATIONS, PANELS, QUERIES, RULES, VARIABLES, filled, running
from tests.support.needs import ROOT, program
from tests.support.servers import Sidecar, eventually, serving

pytestmark = pytest.mark.timeout(400)
SUPPORT, OLD_SNAPSHOT, NEW_SNAPSHOT = "support-chat", "simulated-large-1", "simulated-large-2"
AGENT = "refund-agent"
PATIENCE = 150  # seconds, for a busy machine


def alertmanager_config(webhook_url):
    route = yaml.safe_load((ROOT / "deploy/compose/alertmanager.yml").read_bytes())["route"]
    return {
        "route": route | {"group_wait": "0s", "group_interval": "1s"},
        "receivers": [{"name": route["receiver"], "webhook_configs": [{"url": webhook_url}]}],
    }


def prometheus_config(alertmanager, target):
    return {
        "global": {"scrape_interval": "2s", "evaluation_interval": "1s"},
        "rule_files": [str(RULES)],
        "alerting": {"alertmanagers": [{"static_configs": [{"targets": [alertmanager]}]}]},
        "scrape_configs": [{"job_name": "llmguard", "static_configs": [{"targets": [target]}]}],
    }


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    """From the moment that the first alert has reached the webhook."""
    prometheus, alertmanager = program("prometheus"), program("prometheus-alertmanager", "alertmanager")
    folder, alerts = tmp_path_factory.mktemp("stack"), []

    async def webhook(scope, receive, send):
        alerts.extend((await Request(scope, receive).json())["alerts"])
        await Response()(scope, receive, send)

    with ExitStack() as started:
        enter = started.enter_context
        demo = Sidecar(folder / "demo", command="demo")
        config = alertmanager_config(enter(serving(webhook)))
        alone = "--cluster.listen-address="
        address = enter(running(alertmanager, folder / "alertmanager", config, "--storage.path=data", alone))
        config = prometheus_config(address, f"127.0.0.1:{demo.admin_port}")
        address = enter(running(prometheus, folder / "prometheus", config, "--storage.tsdb.path=data"))
        api = enter(httpx2.Client(base_url=f"http://{address}/api/v1", timeout=30))
        enter(demo)
        eventually(lambda: alerts, PATIENCE)
        yield SimpleNamespace(demo=demo, api=api, alerts=alerts, deadline=time.monotonic() + PATIENCE)


def ask(stack, path, **parameters):
    return stack.api.get(path, params=parameters).raise_for_status().json()["data"]


def results(stack, query, instant=False, **chosen):
    """The labels of each series that has a finite value."""
    now = time.time()
    span = {} if instant else {"start": now - 60, "end": now, "step": 15}
    found = ask(stack, "/query" if instant else "/query_range", query=filled(query, **chosen), **span)
    return [
        series["metric"]
        for series in found["result"]
        if any(math.isfinite(float(value)) for _, value in series.get("values") or [series["value"]])
    ]


def soon_none(stack, problems):
    """Some series come only once the judge and the reviewers have caught up."""
    with suppress(AssertionError):
        eventually(lambda: not problems(), stack.deadline - time.monotonic())
    left = problems()
    assert not left, "\n".join(map(str, left))


def test_the_model_change_reaches_the_webhook_as_drift_and_names_the_model(stack):
    alert = eventually(
        lambda: next((a for a in stack.alerts if a["labels"].get("signal") == "refusal"), None)
    )
    assert alert["status"] == "firing"
    assert alert["labels"] == {
        "alertname": "LlmguardDrift",
        "severity": "warning",
        "source": "check",
        "signal": "refusal",
        "app": SUPPORT,
        "model": NEW_SNAPSHOT,
    }
    assert (
        alert["annotations"]["summary"] == f"Quality fell on refusal in {SUPPORT}, with model {NEW_SNAPSHOT}"
    )


def test_every_rule_evaluates(stack):
    rules = [rule for group in ask(stack, "/rules")["groups"] for rule in group["rules"]]
    assert {(rule["health"], rule.get("lastError")) for rule in rules} == {("ok", None)}


def test_the_demo_exports_every_metric_that_is_named(stack):
    named = set(re.findall(r"llmguard_\w+", " ".join(QUERIES)))
    soon_none(stack, lambda: sorted(named - {sample.name for sample in stack.demo.samples()}))


def test_no_label_collides_with_prometheus_own(stack):
    assert [label for label in ask(stack, "/labels") if label.startswith("exported_")] == []


@pytest.mark.parametrize("chosen", [{}, {"app": SUPPORT, "model": NEW_SNAPSHOT}], ids=["all", "one model"])
def test_every_panel_has_data_with_the_labels_that_it_shows(stack, chosen):
    def works(dashboard, panel, target):
        # Only the agent has tasks and outcomes.
        variables = {"app": AGENT} if chosen and dashboard == "agents" else chosen
        found = results(stack, target["expr"], target.get("instant"), **variables)
        if panel["type"] == "table":  # its queries are joined on these, and any other would be a stray column
            columns = panel["transformations"][-1]["options"]["indexByName"].keys()
            return found and all(labels.keys() <= columns for labels in found)
        legend = set(re.findall(r"{{(\w+)}}", target["legendFormat"]))
        return found and all(labels.keys() == legend for labels in found)

    waiting = [(key, panel, target) for key, panel in PANELS.items() for target in panel["targets"]]

    def problems():
        waiting[:] = [
            (key, panel, target) for key, panel, target in waiting if not works(key[0], panel, target)
        ]
        return [(key, target["refId"]) for key, _, target in waiting]

    soon_none(stack, problems)


def test_the_annotations_mark_the_new_model_and_the_alarm(stack):
    found = {name: results(stack, annotation["expr"]) for name, annotation in ANNOTATIONS.items()}
    assert found.keys() == {"New versions", "Drift alarms"}
    assert {"app": SUPPORT, "kind": "model", "version": NEW_SNAPSHOT} in found["New versions"]
    assert {"app": SUPPORT, "model": NEW_SNAPSHOT} in found["Drift alarms"]


def test_the_variables_offer_the_apps_and_their_models(stack):
    def options(name, **chosen):
        selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", VARIABLES[name]["query"]).groups()
        return ask(stack, f"/label/{label}/values", **{"match[]": filled(selector, **chosen)})

    assert SUPPORT in options("app")
    assert {OLD_SNAPSHOT, NEW_SNAPSHOT} <= set(options("model", app=SUPPORT)) < set(options("model"))
