import os
import sys
import threading

import pytest

from llmguard.config import Settings
from llmguard.store import Store


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
async def test_only_sqlites_readers_give_way():
    usual, before = os.nice(0), set(threading.enumerate())
    async with Store(Settings()) as store, store.write():
        started = set(threading.enumerate()) - before
        priorities = sorted(os.getpriority(os.PRIO_PROCESS, thread.native_id) for thread in started)
    assert [os.nice(0), *priorities] == [usual, usual, min(usual + 10, 19)]
