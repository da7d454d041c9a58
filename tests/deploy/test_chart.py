import base64
import json
import subprocess
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from llmguard.config import load_settings
from llmguard.config.proxy import ProxySettings
from tests.support.needs import ROOT, program

CHART = ROOT / "deploy/helm/llmguard"
LEAST = {"image": {"repository": "registry.test/llmguard"}, "config": {"upstream": "http://llm.test/v1"}}
MONITORING = {name: {"enabled": True} for name in ("serviceMonitor", "prometheusRule", "dashboards")}
FLEET = {
    "database": {"url": "postgresql://user:hunter2@db.test/llmguard"},
    "worker": {"replicas": 2},
    "autoscaling": {"enabled": True},
    "secrets": {"LLMGUARD_JUDGE_API_KEY": "judge-key"},
    "config": LEAST["config"] | {"proxy": {"drain_timeout": 90.5}, "retention": {"max_size": 5 * 10**9}},
    "files": {"rubric.yaml": "name: {{ kept }}\n"},
    "podLabels": {"team": "ml"},
    "env": [{"name": "OTEL_SERVICE_NAME", "value": "guard"}],
} | MONITORING


@pytest.fixture
def helm():
    def run(command, *arguments, values):
        Path("values.json").write_text(json.dumps(LEAST | values))
        line = [program("helm"), command, *arguments, "--values", "values.json"]
        return subprocess.run(line, capture_output=True, text=True)

    return run


@pytest.fixture
def render(helm):
    def run(values, release="prod"):
        done = helm("template", release, CHART, values=values)
        assert done.returncode == 0, done.stderr
        objects = [found for found in yaml.safe_load_all(done.stdout) if found]
        for found in objects:
            if "coreos" not in found["apiVersion"]:
                assert_valid(found)
        return {(found["kind"], found["metadata"]["name"].removeprefix("prod-")): found for found in objects}

    return run


def assert_valid(manifest):
    kubernetes_validate.validate(manifest, kubernetes_validate.latest_version(), strict=True)


def pod_of(objects, role):
    return objects["Deployment", f"llmguard-{role}"]["spec"]["template"]


def settings_of(objects, role, monkeypatch):
    """What llmguard makes of the files and variables that the pod is given."""
    Path("llmguard.yaml").write_text(objects["ConfigMap", "llmguard"]["data"]["llmguard.yaml"])
    [container] = pod_of(objects, role)["spec"]["containers"]
    for source in container["envFrom"]:
        for name, value in objects["Secret", source["secretRef"]["name"].removeprefix("prod-")][
            "data"
        ].items():
            monkeypatch.setenv(name, base64.b64decode(value).decode())
    for variable in container["env"]:
        monkeypatch.setenv(variable["name"], variable["value"])
    return load_settings()


def test_the_chart_passes_lint(helm):
    done = helm("lint", CHART, "--strict", values=FLEET)
    assert done.returncode == 0, done.stdout


def test_the_default_is_one_pod_on_a_volume_that_outlives_it(render, monkeypatch):
    objects = render({})
    deployment, pod = objects["Deployment", "llmguard-proxy"]["spec"], pod_of(objects, "proxy")["spec"]
    claim = objects["PersistentVolumeClaim", "llmguard"]["metadata"]
    assert (deployment["replicas"], deployment["strategy"]["type"]) == (1, "Recreate")
    assert {"name": "data", "persistentVolumeClaim": {"claimName": claim["name"]}} in pod["volumes"]
    assert claim["annotations"] == {"helm.sh/resource-policy": "keep"}
    assert pod["enableServiceLinks"] is False
    assert pod["terminationGracePeriodSeconds"] == 5 + ProxySettings().drain_timeout + 10
    settings = settings_of(objects, "proxy", monkeypatch)
    assert settings.worker and settings.upstream == "http://llm.test/v1"
    assert len(settings.admin_token.get_secret_value()) == 40


def test_a_fleet_scales_proxies_and_workers_apart(render, monkeypatch):
    objects = render(FLEET)
    proxy, worker = (settings_of(objects, role, monkeypatch) for role in ("proxy", "worker"))
    assert (proxy.worker, worker.worker) == (False, True)
    assert worker.database.get_secret_value() == FLEET["database"]["url"]
    assert (worker.judge.api_key.get_secret_value(), worker.retention.max_size) == ("judge-key", 5 * 10**9)
    assert pod_of(objects, "worker")["spec"]["containers"][0]["args"] == ["worker"]
    assert pod_of(objects, "proxy")["spec"]["terminationGracePeriodSeconds"] == 5 + 91 + 10
    assert "replicas" not in objects["Deployment", "llmguard-proxy"]["spec"]
    assert {"HorizontalPodAutoscaler", "PodDisruptionBudget"} <= {kind for kind, _ in objects}
    assert ("PersistentVolumeClaim", "llmguard") not in objects
    assert objects["ConfigMap", "llmguard"]["data"]["rubric.yaml"] == FLEET["files"]["rubric.yaml"]
    assert "hunter2" not in str(objects)

    def reached(service):
        selector = objects["Service", service]["spec"]["selector"].items()
        return [
            role
            for role in ("proxy", "worker")
            if selector <= pod_of(objects, role)["metadata"]["labels"].items()
        ]

    assert (reached("llmguard"), reached("llmguard-admin")) == (["proxy"], ["proxy", "worker"])


def test_monitoring_ships_the_repositorys_own_rules_and_dashboards(render):
    objects = render(MONITORING)
    rules = yaml.safe_load((ROOT / "deploy/prometheus/rules.yml").read_bytes())
    assert objects["PrometheusRule", "llmguard"]["spec"] == rules
    shipped = [
        text for (_, name), found in objects.items() if "dashboard" in name for text in found["data"].values()
    ]
    assert shipped and sorted(shipped) == sorted(
        path.read_text() for path in ROOT.glob("grafana/dashboards/*.json")
    )
    watched = objects["ServiceMonitor", "llmguard"]["spec"]["selector"]["matchLabels"]
    assert watched.items() <= objects["Service", "llmguard-admin"]["metadata"]["labels"].items()


def test_secrets_of_ones_own_leave_none_in_the_release(render):
    objects = render(
        {"existingSecret": "mine", "database": {"existingSecret": "pg"}, "proxy": {"replicas": 3}}
    )
    [container] = pod_of(objects, "proxy")["spec"]["containers"]
    assert "Secret" not in {kind for kind, _ in objects}
    assert container["envFrom"] == [{"secretRef": {"name": "mine"}}]
    assert container["env"][-1]["valueFrom"] == {"secretKeyRef": {"name": "pg", "key": "uri"}}


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"proxy": {"replicas": 2}}, "a second pod needs PostgreSQL"),
        ({"worker": {"replicas": 1}}, "a second pod needs PostgreSQL"),
        ({"autoscaling": {"enabled": True}}, "a second pod needs PostgreSQL"),
        ({"database": {"url": "sqlite:///x.db"}}, "must start with postgresql://"),
        ({"config": LEAST["config"] | {"database": "postgresql://x"}}, "give PostgreSQL as database.url"),
        ({"config": {}}, "set config.upstream"),
        ({"image": {}}, "set image.repository"),
        ({"replicaCount": 2}, "replicaCount"),
    ],
)
def test_values_that_would_not_work_are_refused(helm, values, message):
    done = helm("template", "prod", CHART, values=values)
    assert done.returncode != 0 and message in done.stderr


def test_the_sidecar_example_is_valid_and_keeps_the_proxy_to_its_pod(monkeypatch):
    deployment = yaml.safe_load((ROOT / "deploy/kubernetes/sidecar.yaml").read_bytes())
    assert_valid(deployment)
    pod = deployment["spec"]["template"]["spec"]
    [sidecar], [app] = pod["initContainers"], pod["containers"]
    for variable in sidecar["env"]:
        monkeypatch.setenv(variable["name"], variable["value"])
    settings = load_settings()
    assert (sidecar["restartPolicy"], pod["enableServiceLinks"]) == ("Always", False)
    assert app["env"][0]["value"] == f"http://{settings.host}:{settings.port}/v1"
    assert (settings.admin_host, settings.admin_port) == (
        "0.0.0.0",
        sidecar["startupProbe"]["httpGet"]["port"],
    )
