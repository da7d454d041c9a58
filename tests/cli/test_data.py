import json

import httpx2
import pytest

from llmguard.config import Settings
from llmguard.store import Store
from tests.support.exchanges import make_exchange
from tests.support.servers import Sidecar, eventually, run_cli
from tests.support.stores import bytes_on_disk, put
from tests.support.upstream import Upstream


@pytest.fixture
def sidecar(tmp_path):
    with Upstream() as upstream, Sidecar(tmp_path, upstream.url, "--sample-rate", "1") as sidecar:
        sidecar.upstream = upstream
        yield sidecar


def ask(sidecar, name):
    """An exchange that fails a check, so that it reaches the review queue and the drift tables too."""
    sidecar.upstream.script(f"I'm sorry, but I can't help with {name}-answer.")
    messages = [
        {"role": "system", "content": f"You assist {name}-system."},
        {"role": "user", "content": f"{name}-question"},
    ]
    headers = {"x-llmguard-user": f"{name}-user", "x-llmguard-session": f"{name}-session"}
    url = f"{sidecar.url}/v1/chat/completions"
    return httpx2.post(url, json={"model": "m", "messages": messages}, headers=headers).headers[
        "x-llmguard-id"
    ]


def test_backup_erase_and_move_beside_a_running_server(sidecar, postgres, tmp_path):
    erased_id, kept_id = ask(sidecar, "canary"), ask(sidecar, "bystander")
    theirs = next(row for row in sidecar.exported(2) if row["id"] == erased_id)
    feedback = {"id": erased_id, "thumb": "down", "comment": "canary-comment"}
    assert sidecar.admin.post("/api/feedback", json=feedback).is_success
    eventually(lambda: "canary-comment" in str(sidecar.export()))
    assert len(sidecar.export("--queue", "review")) == 2

    assert sidecar.cli("backup", "copy.db").returncode == 0
    assert len(sidecar.export("--database", "sqlite:///copy.db")) == 2

    done = sidecar.cli("erase", "--user", "canary-user", "--json")
    assert json.loads(done.stdout) == {"exchanges": 1, "golden_cases": []}
    later_id = ask(sidecar, "later")
    eventually(lambda: sidecar.metric("llmguard_stored_total") == 3)
    sidecar.stop()
    left = bytes_on_disk(sidecar.data_dir)
    assert b"bystander-question" in left
    for trace in ("canary", erased_id, theirs["user"], theirs["session"]):
        assert trace.encode() not in left

    url = postgres.new_database()
    assert "Copied 2 exchanges" in sidecar.cli("move", "--to", url).stdout
    assert [row["id"] for row in sidecar.export("--database", url)] == [kept_id, later_id]
    # The key of the hashes has moved too.
    assert (
        sidecar.cli("erase", "--session", "later-session", "--database", url).stdout == "Erased 1 exchange.\n"
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["erase"], "say what to erase"), (["erase", "--older-than", "soon"], "a number with a unit")],
)
def test_bad_input_is_named(arguments, message):
    done = run_cli(*arguments)
    assert done.returncode == 2 and message in done.stderr


async def test_an_app_that_the_store_lacks_is_pointed_out():
    async with Store(Settings()) as store:
        await put(store, [make_exchange(app="support (env: staging)")])
    for command in (["export"], ["findings"], ["replay", "--model", "m", "--target", "builtins:str"]):
        done = run_cli(*command, "--app", "support")
        assert "no app 'support'; it has 'support (env: staging)'" in done.stderr
    assert run_cli("export", "--app", "support (env: staging)").stderr == ""
