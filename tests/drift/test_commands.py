import json
import random
from datetime import UTC, datetime

import httpx2
import pytest

from llmguard.config import load_settings
from llmguard.drift.backtest import read_history
from llmguard.errors import LlmguardError
from tests.support.servers import Sidecar, eventually, run_cli
from tests.support.upstream import Reply, Upstream

ROWS = [
    {
        "time": 1.8e9 + 10 * n,
        "signal": "refusal",
        "value": int(n < 1_000),
        "model": "new" if n >= 1_000 else "old",
    }
    for n in range(1_050)
]


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def test_backtest_gives_a_line_a_file_however_the_file_was_saved(tmp_path):
    lines = [
        f"{datetime.fromtimestamp(row['time'], UTC):%Y-%m-%d %H:%M:%S};refusal;{row['value']};{row['model']}"
        for row in ROWS
    ]
    random.Random(1).shuffle(lines)
    lines[:500] = [line.replace("refusal", "Refusal") for line in lines[:500]]
    sheet = tmp_path / "sheet.csv"
    sheet.write_text("\n".join(["Timestamp;Check;Score;Model", "2027-01-01;refusal;;old", *lines]))
    files = [
        write(tmp_path / "a.jsonl", ROWS),
        sheet,
        tmp_path / "absent",
        write(tmp_path / "b.jsonl", ROWS[:900]),
    ]
    done = run_cli("drift", "backtest", *files, "--json")
    clean, saved, absent, quiet = map(json.loads, done.stdout.splitlines())
    (alarm,) = clean["alarms"]
    assert (alarm["kind"], alarm["signal"], alarm["cause"]) == ("quality", "refusal", {"model": "new"})
    assert alarm["since"] == ROWS[1_000]["time"] < alarm["time"] <= ROWS[1_005]["time"]
    assert saved["alarms"] == [alarm]
    assert quiet["alarms"] == []
    assert "cannot read" in absent["error"]
    assert done.returncode == 2


def test_backtest_tells_people_on_their_own_scale(tmp_path):
    rows = [row | {"value": 1 + 3 * row["value"], "model": row["model"] + "\x1b[2J"} for row in ROWS]
    done = run_cli("drift", "backtest", write(tmp_path / "a.jsonl", rows), "--scale", 1, 5)
    assert done.returncode == 0
    assert "refusal in default: the mean fell from 4.00 to 1.00 of 5 with model new [2J" in done.stdout


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"value": 4}, "line 2: `value` 4 is not from 0 to 1"),
        ({"weight": 0}, "line 2: `weight` 0"),
        ({"time": None}, "line 2: `time` is empty"),
        ({"time": 1e300}, "line 2: `time`"),
        ({"signal": " "}, "line 2: `signal` is empty"),
    ],
)
def test_a_bad_row_is_named(tmp_path, change, message):
    with pytest.raises(LlmguardError, match=message):
        read_history(write(tmp_path / "a.jsonl", [ROWS[0], ROWS[1] | change]), {}, None)


def test_a_bad_webhook_url_is_refused_without_being_shown():
    with pytest.raises(LlmguardError, match=r"drift\.webhook") as raised:
        load_settings(drift={"webhook": "hooks.example/CANARY"})
    assert "CANARY" not in str(raised.value)


def test_serve_names_a_bad_model_and_accept_ends_the_alarm(tmp_path):
    def chat(questions):
        with httpx2.Client(base_url=sidecar.url) as client:
            for n in questions:
                system = {
                    "role": "system",
                    "content": f"You are a shop's assistant. You are talking to U{n}.",
                }
                body = {
                    "model": "alias",
                    "messages": [system, {"role": "user", "content": f"Where is order {n}?"}],
                }
                client.post("/v1/chat/completions", json=body).raise_for_status()

    config = {"drift": {"bucket_seconds": 0.2}}
    with Upstream() as upstream, Sidecar(tmp_path, upstream.url, config=config) as sidecar:
        upstream.default = Reply("It ships tomorrow.", model="model-1")
        chat(range(350))
        upstream.default = Reply("", model="model-2")
        chat(range(350, 380))
        eventually(lambda: sidecar.metric("llmguard_drift_alarm", signal="empty", model="model-2"))
        alarm = next(
            a
            for a in json.loads(sidecar.cli("drift", "list", "--json").stdout)["alarms"]
            if a["signal"] == "empty"
        )
        assert alarm["app"].startswith("app-")
        assert alarm["cause"] == {"model": "model-2"}
        assert sidecar.cli("drift", "accept", "nothing").returncode == 2
        assert "Accepted empty" in sidecar.cli("drift", "accept", "--all").stdout
        eventually(lambda: not sidecar.metric("llmguard_drift_alarm"))
        assert f"{alarm['id']}  ended  {alarm['summary']}" in sidecar.cli("drift", "list").stdout
        assert sidecar.metric("llmguard_faults_total") == 0
