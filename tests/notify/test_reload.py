import signal

import yaml

from tests.support.incidents import make_alarm, raise_alarms, receiving
from tests.support.servers import Sidecar, eventually


async def test_sighup_swaps_the_targets(store, database, tmp_path):
    with receiving() as receiver:
        old, new = (
            {"database": database, "notify": {"targets": [{"url": receiver.url + path}]}}
            for path in ("/old", "/new")
        )
        with Sidecar(tmp_path, config=old, command="worker") as worker:
            (tmp_path / "llmguard.yaml").write_text(yaml.safe_dump(new))
            worker.process.send_signal(signal.SIGHUP)
            eventually(lambda: "reloaded" in worker.output)
            await raise_alarms(store, make_alarm(age=30))
            assert eventually(lambda: receiver.paths) == ["/new"]
