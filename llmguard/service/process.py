"""What every process that is llmguard's alone sets up. The middleware, which is a guest, does none of it."""

import asyncio
import gc
import resource
import sys
from collections.abc import Coroutine
from contextlib import suppress

from llmguard.config import Settings
from llmguard.telemetry.logs import configure_logging
from llmguard_proxy.server import new_event_loop


def run_process(settings: Settings, main: Coroutine[None, None, None]) -> None:
    configure_logging(settings.log_level)
    with asyncio.Runner(loop_factory=new_event_loop) as runner:
        runner.run(main)


def tune_process() -> None:
    """Call it once start-up is over."""
    gc.freeze()  # what start-up made lives for ever, and need not be walked again
    gc.set_threshold(10_000, 10, 10)
    sys.setswitchinterval(0.0005)  # how long the background thread may keep the proxy waiting
    with suppress(ValueError):  # a stream takes two descriptors, and the usual limit is 1,024
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
