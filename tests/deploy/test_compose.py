import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml

from llmguard.config import load_settings
from tests.support.needs import ROOT, program

FOLDER = ROOT / "deploy/compose"
EXAMPLE = (FOLDER / ".env.example").read_text()


def compose_config(variables):
    Path("env").write_text(variables)
    line = [program("docker-compose"), "-f", FOLDER / "compose.yaml", "--env-file", "env", "config"]
    environment = {name: value for name, value in os.environ.items() if name != "GRAFANA_PASSWORD"}
    return subprocess.run([*line, "--format", "json"], capture_output=True, text=True, env=environment)


@pytest.fixture
def services():
    done = compose_config(EXAMPLE.replace("=\n", "=secret\n"))
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["services"]


def test_the_stack_has_no_default_password():
    done = compose_config(EXAMPLE)
    assert done.returncode != 0 and "set it in .env" in done.stderr


def test_every_port_is_on_loopback(services):
    assert services.keys() == {"llmguard", "prometheus", "alertmanager", "grafana"}
    assert {port["host_ip"] for service in services.values() for port in service["ports"]} == {"127.0.0.1"}


def test_every_mounted_file_exists(services):
    mounts = [
        mount for service in services.values() for mount in service["volumes"] if mount["type"] == "bind"
    ]
    build = services["llmguard"]["build"]
    paths = [Path(build["context"], build["dockerfile"]), *(Path(mount["source"]) for mount in mounts)]
    assert [path for path in paths if not path.exists()] == []


def test_llmguard_takes_its_variables_and_has_time_to_drain(services, monkeypatch):
    for name, value in services["llmguard"]["environment"].items():
        monkeypatch.setenv(name, value)
    settings = load_settings()
    assert {port["target"] for port in services["llmguard"]["ports"]} == {settings.port, settings.admin_port}
    assert int(services["llmguard"]["stop_grace_period"].removesuffix("s")) > settings.proxy.drain_timeout + 5


def test_prometheus_and_alertmanager_accept_their_configs(services):
    config = (FOLDER / "prometheus.yml").read_text()
    for mount in services["prometheus"]["volumes"]:
        if mount["type"] == "bind":
            config = config.replace(mount["target"], mount["source"])
    Path("prometheus.yml").write_text(config)
    subprocess.run([program("promtool"), "check", "config", "prometheus.yml"], check=True)
    subprocess.run([program("amtool"), "check-config", FOLDER / "alertmanager.yml"], check=True)

    parsed = yaml.safe_load(config)
    jobs = [*parsed["scrape_configs"], *parsed["alerting"]["alertmanagers"]]
    targets = {target for job in jobs for target in job["static_configs"][0]["targets"]}
    assert targets <= {
        f"{name}:{port['target']}" for name, each in services.items() for port in each["ports"]
    }
