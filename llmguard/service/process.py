"""What every process that is llmguard's alone sets up. The middleware, which is a guest, does none of it."""

import asyncio
import ctypes
import gc
import resource
import sys
from collections.abc import Coroutine
from contextlib import suppress

from llmguard.capture.memory import return_freed_memory
from llmguard.config import Settings
from llmguard.telemetry.logs import configure_logging
from llmguard_proxy.server import new_event_loop

M_ARENA_MAX = -8
TRIM_SECONDS = 2


def run_process(settings: Settings, main: Coroutine[None, None, None]) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)  # so that threads fill each other's holes
    configure_logging(settings.log_level)
    with asyncio.Runner(loop_factory=new_event_loop) as runner:
        runner.run(main)


def tune_process() -> None:
    """Call it once start-up is over."""
    gc.collect()
    gc.freeze()  # what start-up made lives for ever, and need not be walked again
    gc.set_threshold(10_000, 10, 10)
    sys.setswitchinterval(0.0005)  # how long the background thread may keep the proxy waiting
    _keep_trimming()
    with suppress(ValueError):  # a stream takes two descriptors, and the usual limit is 1,024
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def _keep_trimming() -> None:
    return_freed_memory()
    asyncio.get_running_loop().call_later(TRIM_SECONDS, _keep_trimming)
