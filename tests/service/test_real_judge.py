"""A small real model as the judge, which planted faults must show up. Opt in by naming the server:

llama-server -m SmolLM2-135M-Instruct.gguf -np 1 -c 8192 --port 9300
REAL_JUDGE_URL=http://127.0.0.1:9300/v1 scripts/test tests/service/test_real_judge.py -n0 -s
"""

import asyncio
import json
import os

import pytest
import yaml

from llmguard.config import Settings
from llmguard.store import Store, exchanges
from tests.support import help_centre
from tests.support.servers import run_cli

URL = os.environ.get("REAL_JUDGE_URL")


@pytest.mark.skipif(not URL, reason="set REAL_JUDGE_URL to a llama.cpp server with a small model")
@pytest.mark.timeout(3600)
def test_a_small_real_judge_gives_scores_and_is_marked_unreliable(tmp_path):
    async def fill():
        async with Store(Settings(data_dir=tmp_path / ".llmguard")) as store, store.write() as connection:
            await exchanges.add(connection, help_centre.traffic()[:3])

    asyncio.run(fill())
    judge = {"model": "smollm2", "url": URL, "concurrency": 1, "timeout": 600}
    judge |= {"criteria": ["relevance"], "parameters": {"max_tokens": 250}}
    (tmp_path / "llmguard.yaml").write_text(yaml.safe_dump({"judge": judge}))

    backfilled = run_cli("judge", "backfill", "--json", cwd=tmp_path)
    print(backfilled.stdout)
    assert json.loads(backfilled.stdout)["scored"] >= 3
    tested = run_cli("judge", "test", "--json", cwd=tmp_path)
    print(tested.stdout)
    assert any(found["reliable"] is False for found in json.loads(tested.stdout)["criteria"].values())
    assert "UNRELIABLE" in run_cli("status", cwd=tmp_path).stdout
