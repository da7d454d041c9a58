"""The alert rules and dashboards as tests read them, and Prometheus's own programs on loopback."""

import json
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx2
import yaml

from tests.support.needs import ROOT, program
from tests.support.servers import eventually, free_port

RULES = ROOT / "deploy/prometheus/rules.yml"
ALERTS = [rule for group in yaml.safe_load(RULES.read_bytes())["groups"] for rule in group["rules"]]
DASHBOARDS = {
    path.stem: json.loads(path.read_bytes()) for path in sorted(ROOT.glob("grafana/dashboards/*.json"))
}
PANELS = {
    (name, panel["id"], panel["title"]): panel
    for name, dashboard in DASHBOARDS.items()
    for panel in dashboard["panels"]
    if panel["type"] != "row"
}
ANNOTATIONS = {each["name"]: each for board in DASHBOARDS.values() for each in board["annotations"]["list"]}
VARIABLES = {each["name"]: each for board in DASHBOARDS.values() for each in board["templating"]["list"]}
QUERIES = [
    *(rule["expr"] for rule in ALERTS),
    *(target["expr"] for panel in PANELS.values() for target in panel["targets"]),
    *(annotation["expr"] for annotation in ANNOTATIONS.values()),
    *(variable["query"] for variable in VARIABLES.values()),
]


def filled(query, **chosen):
    """The query as Grafana sends it, with `All` for each variable that is not chosen."""
    values = {name: variable.get("allValue") for name, variable in VARIABLES.items()}
    values |= {"__rate_interval": "5m", "__range": "10m"} | chosen
    return re.sub(r"\$([a-z_]+)", lambda found: values[found[1]], query)


def promtool_test(series, expectations, rule_files=()):
    """`series` have a sample a minute. Each expectation is a query, a time and {labels: value}."""
    test = {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [
            {
                "expr": query,
                "eval_time": time,
                "exp_samples": [{"labels": labels, "value": value} for labels, value in samples.items()],
            }
            for query, time, samples in expectations
        ],
    }
    Path("test.yml").write_text(yaml.safe_dump({"rule_files": list(map(str, rule_files)), "tests": [test]}))
    promtool("test", "rules", "test.yml")


def promtool(*arguments):
    done = subprocess.run([program("promtool"), *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@contextmanager
def running(executable, folder, config, *flags):
    """Prometheus or Alertmanager. Gives its address."""
    folder.mkdir()
    (folder / "config.yml").write_text(yaml.safe_dump(config))
    address, log = f"127.0.0.1:{free_port()}", folder / "log"
    command = [executable, "--config.file=config.yml", f"--web.listen-address={address}", *flags]

    def ready():
        assert process.poll() is None, log.read_text()
        try:
            return httpx2.get(f"http://{address}/-/ready").is_success
        except httpx2.TransportError:
            return False

    with log.open("w") as output, subprocess.Popen(command, cwd=folder, stderr=output) as process:
        try:
            eventually(ready, 60)
            yield address
        finally:
            process.kill()
