"""Calls a user's own Python function, plain or async, with a time limit."""

import asyncio
import inspect
import threading
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from typing import Any

from llmguard.checks.catalog import load_function
from llmguard.errors import LlmguardError

UserFunction = str | Callable[..., Any]


class FunctionFailed(Exception):
    """The message is ours and may be stored. `detail` is the user's traceback, which can hold any text."""

    def __init__(self, message: str, detail: str = "") -> None:
        super().__init__(message)
        self.detail = detail


class Caller:
    """Gives a function what its parameters name. A first parameter of any other name gets `offered[0]`."""

    def __init__(
        self, role: str, given: UserFunction, offered: Sequence[str], timeout: float, timeout_setting: str
    ) -> None:
        self.function = call = load_function(given) if isinstance(given, str) else given
        self.name = (
            given if isinstance(given, str) else getattr(call, "__qualname__", type(call).__qualname__)
        )
        self._role, self._timeout, self._timeout_setting = role, timeout, timeout_setting
        self._positional: list[str] = []
        self._named: list[str] = []
        for index, parameter in enumerate(inspect.signature(call).parameters.values()):
            if parameter.name in offered and parameter.kind != parameter.POSITIONAL_ONLY:
                self._named.append(parameter.name)
            elif index == 0 and parameter.kind < parameter.KEYWORD_ONLY:
                self._positional.append(parameter.name if parameter.name in offered else offered[0])
            elif parameter.default is parameter.empty and str(parameter)[0] != "*":
                raise LlmguardError(
                    f"the {role} {self.name} needs `{parameter.name}`, "
                    f"but can be given only {', '.join(offered)}"
                )
        self.takes = {*self._positional, *self._named}
        self._first_call: asyncio.Event | None = None

    async def __call__(self, **offered: Any) -> tuple[Any, float]:
        """What it returned, and the seconds that it took. Raises FunctionFailed."""
        if self._first_call:
            await self._first_call.wait()
        else:  # the first call runs alone, since it often loads a model or an index
            self._first_call = asyncio.Event()
        try:
            return await self._run(offered)
        finally:
            self._first_call.set()

    async def _run(self, offered: Mapping[str, Any]) -> tuple[Any, float]:
        def call() -> tuple[Any, float]:
            started = time.perf_counter()
            result = self.function(
                *(offered[n] for n in self._positional), **{n: offered[n] for n in self._named}
            )
            return list(result) if inspect.isgenerator(result) else result, time.perf_counter() - started

        try:
            async with asyncio.timeout(self._timeout) as deadline:
                result, seconds = (
                    call() if inspect.iscoroutinefunction(self.function) else await _in_thread(call)
                )
                if inspect.isawaitable(result):
                    started = time.perf_counter()
                    result, seconds = await result, seconds + time.perf_counter() - started
                return result, seconds
        except (Exception, SystemExit) as error:
            if deadline.expired():
                message = f"the {self._role} did not answer in time; raise {self._timeout_setting}"
                raise FunctionFailed(message) from None
            detail = "".join(traceback.format_exception(error, limit=-3))
            raise FunctionFailed(f"the {self._role} raised {type(error).__name__}", detail) from None


async def _in_thread(call: Callable[[], tuple[Any, float]]) -> tuple[Any, float]:
    """A daemon thread, since a pool's would keep the process alive for a function that hangs."""
    future = Future[tuple[Any, float]]()

    def run() -> None:
        try:
            future.set_result(call())
        except (Exception, SystemExit) as error:
            # Neither of these may cross into a task: one ends the loop, the other hangs it.
            unsafe = isinstance(error, SystemExit | StopIteration)
            future.set_exception(RuntimeError(f"it raised {error!r}") if unsafe else error)

    future.set_running_or_notify_cancel()
    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(future)
