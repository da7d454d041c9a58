"""A store of every format opens whole. Never remake the saved store of a format that has been released."""

import gzip
import json

import pytest

from tests.store.formats.make import HERE, config_for, readings
from tests.support.judge import MockJudge
from tests.support.servers import Sidecar, eventually
from tests.support.upstream import Upstream, request_for


def within(saved, read):
    """`read` without the fields that later releases have added."""
    if isinstance(saved, dict):
        return {name: within(value, read[name]) for name, value in saved.items()}
    if isinstance(saved, list):
        return [within(*pair) for pair in zip(saved, read, strict=True)]
    return read


@pytest.fixture(params=sorted(path.stem for path in HERE.glob("*.json")))
def saved(request, tmp_path):
    (tmp_path / ".llmguard").mkdir()
    stored = gzip.decompress((HERE / f"{request.param}.db.gz").read_bytes())
    (tmp_path / ".llmguard/llmguard.db").write_bytes(stored)
    return json.loads((HERE / f"{request.param}.json").read_text())


def test_it_reads_as_it_did(saved, tmp_path):
    config = {"worker": False, "retention": {"days": 36_500}}
    with Upstream() as upstream, Sidecar(tmp_path, upstream.url, config=config) as sidecar:
        assert all(saved.values())
        assert within(saved, readings(sidecar)) == saved
        for page in ("/", "/?period=90d", "/exchanges", "/calibration", "/golden"):
            assert sidecar.admin.get(page).status_code == 200, page


def test_work_goes_on_from_it(saved, tmp_path):
    earlier = saved["exchanges"][0]
    with (
        Upstream() as upstream,
        MockJudge() as judge,
        Sidecar(tmp_path, upstream.url, config=config_for(judge)) as sidecar,
    ):
        path, body = request_for(system=earlier["messages"][0]["content"])
        headers = {"x-llmguard-tags": "keep", "x-llmguard-user": "user 1"}
        sidecar.admin.post(sidecar.url + path, content=body, headers=headers).raise_for_status()
        eventually(lambda: sidecar.metric("llmguard_judge_results_total"))
        latest = sidecar.exported(1)[-1]
        assert sidecar.cli("status").returncode == 0
        assert sidecar.metric("llmguard_faults_total") == 0
    assert latest["id"] not in {exchange["id"] for exchange in saved["exchanges"]}
    assert (latest["prompt"], latest["user"]) == (earlier["prompt"], earlier["user"])
