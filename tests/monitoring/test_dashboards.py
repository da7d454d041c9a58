import re
from itertools import product

import pytest
import yaml

from grafana.generator.__main__ import FOLDER, render
from tests.support.monitoring import DASHBOARDS, PANELS, QUERIES, filled, promtool_test
from tests.support.needs import ROOT

STORE_WIDE = r"llmguard_(?:drift|version|review_q|calibration|store_bytes|judge_(?:queue|fail|budget|state))"


def test_the_committed_dashboards_are_what_the_generator_makes():
    committed = {path.name: path.read_text() for path in FOLDER.iterdir()}
    assert committed == render(), "run `python -m grafana.generator`"


def test_every_panel_has_a_description_a_unit_and_the_chosen_data_source():
    for key, panel in PANELS.items():
        fields = panel["fieldConfig"]
        columns = [{each["id"]: each["value"] for each in o["properties"]} for o in fields["overrides"]]
        assert panel["description"], key
        assert all(field.get("unit") for field in columns or [fields["defaults"]]), key
        assert {each["datasource"]["uid"] for each in [panel, *panel["targets"]]} == {"${datasource}"}, key


@pytest.mark.parametrize("name", DASHBOARDS)
def test_panels_fill_the_grid_without_overlap(name):
    places = [panel["gridPos"] for panel in DASHBOARDS[name]["panels"]]
    cells = [
        cell
        for at in places
        for cell in product(range(at["x"], at["x"] + at["w"]), range(at["y"], at["y"] + at["h"]))
    ]
    assert sorted(cells) == list(product(range(24), range(len(cells) // 24)))


def test_provisioning_fits_the_compose_stack():
    def read(path):
        return yaml.safe_load((ROOT / path).read_bytes())

    mounts = read("deploy/compose/compose.yaml")["services"]["grafana"]["volumes"]
    [provider] = read("grafana/provisioning/dashboards/llmguard.yml")["providers"]
    [source] = read("grafana/provisioning/datasources/prometheus.yml")["datasources"]
    scraping = read("deploy/compose/prometheus.yml")["global"]
    assert f"../../grafana/dashboards:{provider['options']['path']}:ro" in mounts
    assert source["jsonData"]["timeInterval"] == scraping["scrape_interval"]


def test_store_wide_gauges_take_the_max_over_replicas():
    before = [text for query in QUERIES for text in re.split(STORE_WIDE, query)[:-1]]
    # Matching with `on` picks series and adds nothing up.
    allowed = r"(max|on)( ?(by )?\([\w, ]*\))? ?(label_replace)?\(?\s*(max_over_time\(\s*)?$"
    assert before and [text for text in before if not re.search(allowed, text)] == []


def query(dashboard, title, **chosen):
    panel = next(panel for (name, _, shown), panel in PANELS.items() if (name, shown) == (dashboard, title))
    return f"round({filled(panel['targets'][0]['expr'], **chosen)}, 0.01)"


def test_judge_scores_undo_the_sampling_and_keep_versions_apart():
    def judged(instance, version, weight, score):
        labels = f'{{instance="{instance}",criterion="overall",version="{version}",judge="j"}}'
        return {
            f"llmguard_judge_weight_total{labels}": f"0+{weight}x20",
            f"llmguard_judge_weighted_score_total{labels}": f"0+{weight * score}x20",
        }

    series = judged("a", "1", 90, 1) | judged("b", "1", 10, 0) | judged("a", "2", 10, 0.5)
    old, new = (f'{{criterion="overall",version="{version}",judge="j"}}' for version in "12")
    promtool_test(
        series,
        [
            (query("quality", "Mean score by criterion"), "20m", {old: 0.9, new: 0.5}),
            (query("quality", "Judge score, of 5"), "20m", {old: 4.6, new: 3}),
        ],
    )


def test_shares_hold_over_replicas_restarts_and_filters():
    series = {
        'llmguard_costed_total{instance="a",model="m",known="true"}': "0+30x15 30+30x5",
        'llmguard_costed_total{instance="b",model="own",known="false"}': "0+10x20",
        'llmguard_cost_dollars_total{instance="a",model="m"}': "0+0.06x15 0.06+0.06x5",
        'llmguard_requests_total{model="m",outcome="answered"}': "0+80x20",
        'llmguard_requests_total{model="other",outcome="upstream_error"}': "0+20x20",
        'llmguard_feedback_total{model="m",rating="up"}': "0+1x20",
        'llmguard_feedback_total{model="m",rating="comment"}': "0+1x20",
        'llmguard_drift_alarm{instance="a",signal="refusal",model="m"}': "1x20",
        'llmguard_drift_alarm{instance="b",signal="refusal",model="m"}': "1x20",
        'llmguard_judge_state{instance="a",state="off"}': "1x20",
        'llmguard_judge_state{instance="b",state="working"}': "1x20",
    }
    promtool_test(
        series,
        [
            (query("traffic", "Answers whose cost is known"), "20m", {"{}": 0.75}),
            (query("traffic", "Cost of 1,000 answers"), "20m", {"{}": 2}),
            (query("traffic", "Known cost", model="own"), "20m", {}),  # unknown, which is not free
            (query("traffic", "Answers whose cost is known", model="own"), "20m", {"{}": 0}),
            (query("quality", "Upstream failures", model="m"), "20m", {"{}": 0.2}),
            (query("quality", "Thumbs down"), "20m", {"{}": 0}),
            (query("quality", "Drift alarms"), "20m", {"{}": 1}),
            (query("health", "State"), "20m", {'{state="working"}': 1}),
        ],
    )
