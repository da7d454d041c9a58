"""A target or a retriever that is the user's own Python."""

import asyncio
import inspect
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import msgspec

from llmguard import formats
from llmguard.checks.catalog import load_function
from llmguard.errors import LlmguardError
from llmguard.evals.calls import NotMeasured
from llmguard.exchange import Choice, Exchange, ToolCall
from llmguard.text import digest

UserFunction = str | Callable[..., Any]

OFFERED = {
    "target": ("question", "messages", "context", "model", "case"),
    "retriever": ("question", "k", "top_k", "case"),
}


class Function:
    """Gets what its parameters name. A first parameter of any other name gets the question."""

    def __init__(self, role: str, given: UserFunction, timeout: float) -> None:
        self._call = call = load_function(given) if isinstance(given, str) else given
        self.name = (
            given if isinstance(given, str) else getattr(call, "__qualname__", type(call).__qualname__)
        )
        self._role, self._timeout = role, timeout
        self._positional: list[str] = []
        self._named: list[str] = []
        for index, parameter in enumerate(inspect.signature(call).parameters.values()):
            if parameter.name in OFFERED[role] and parameter.kind != parameter.POSITIONAL_ONLY:
                self._named.append(parameter.name)
            elif index == 0 and parameter.kind < parameter.KEYWORD_ONLY:
                self._positional.append(parameter.name if parameter.name in OFFERED[role] else "question")
            elif parameter.default is parameter.empty and str(parameter)[0] != "*":
                raise LlmguardError(
                    f"the {role} {self.name} needs `{parameter.name}`, "
                    f"but can be given only {', '.join(OFFERED[role])}"
                )
        self.takes = {*self._positional, *self._named}
        self.version = digest(self.name, _code_version(call))
        self._first_call: asyncio.Event | None = None

    async def __call__(self, **offered: Any) -> tuple[Any, float]:
        """What it returned, and the seconds that it took. Raises NotMeasured."""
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
            result = self._call(
                *(offered[n] for n in self._positional), **{n: offered[n] for n in self._named}
            )
            return list(result) if inspect.isgenerator(result) else result, time.perf_counter() - started

        try:
            async with asyncio.timeout(self._timeout) as deadline:
                result, seconds = (
                    call() if inspect.iscoroutinefunction(self._call) else await _in_thread(call)
                )
                if inspect.isawaitable(result):
                    started = time.perf_counter()
                    result, seconds = await result, seconds + time.perf_counter() - started
                return result, seconds
        except (Exception, SystemExit) as error:
            if deadline.expired():
                raise NotMeasured(f"the {self._role} did not answer in time; raise eval.timeout") from None
            detail = "".join(traceback.format_exception(error, limit=-3))
            raise NotMeasured(f"the {self._role} raised {type(error).__name__}", detail) from None


def _code_version(call: Callable[..., Any]) -> list[str]:
    """Of its own file and the project's loaded modules, so that no answer from before an edit is resumed."""
    here = f"{Path.cwd()}{os.sep}"
    loaded = [getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())]
    files = {file for file in loaded if str(file).startswith(here) and "site-packages" not in str(file)}
    with suppress(TypeError):
        files.add(inspect.getfile(inspect.unwrap(call)))
    return sorted(digest(path.read_bytes()) for file in files if (path := Path(str(file))).is_file())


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


class _Reply(msgspec.Struct):
    answer: str | None
    context: tuple[str, ...] | str = ()
    retrieved_doc_ids: tuple[str | int, ...] | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    model: str = ""
    cost: Annotated[float, msgspec.Meta(ge=0, le=1e6)] | None = None


def read_reply(result: Any, exchange: Exchange) -> tuple[str, ...] | None:
    """Fill in the exchange from what a target returned, and give the ids that it retrieved."""
    try:
        reply = (
            _Reply(result)
            if isinstance(result, str)
            else msgspec.convert(result, _Reply, from_attributes=True)
        )
    except msgspec.ValidationError as error:
        expected = "text, or a mapping with `answer`"
        raise NotMeasured(
            f"the target returned {type(result).__name__}, not {expected}", str(error)
        ) from None
    reply = formats.clean(reply)
    exchange.choices = [Choice(reply.answer or "", tool_calls=reply.tool_calls)]
    if reply.context:
        exchange.context = (reply.context,) if isinstance(reply.context, str) else reply.context
    exchange.model, exchange.cost = reply.model or exchange.model, reply.cost
    return None if reply.retrieved_doc_ids is None else tuple(map(str, reply.retrieved_doc_ids))


def read_documents(result: Any, k: int) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The first `k` ids that a retriever returned, and the texts that came with them."""
    if isinstance(result, str | bytes | Mapping | set) or not isinstance(result, Iterable):
        raise NotMeasured(f"the retriever returned {type(result).__name__}, not a ranked list")
    ids, texts = [], []
    for item in list(result)[:k]:
        if isinstance(item, tuple | list) and len(item) == 2 and not hasattr(item, "id"):
            item = {"id": item[0], "text": item[1]}
        name = item if isinstance(item, str) or hasattr(item, "__index__") else _field(item, "id", "doc_id")
        if not isinstance(name, str) and not hasattr(name, "__index__") and not hasattr(name, "hex"):
            raise NotMeasured(f"the retriever returned a list of {type(item).__name__} with no `id`")
        ids.append(str(name))
        if isinstance(text := _field(item, "text", "content", "page_content"), str):
            texts.append(text)
    return formats.clean(tuple(ids)), formats.clean(tuple(texts))


def _field(item: Any, *names: str) -> Any:
    found = (item.get(name) if isinstance(item, Mapping) else getattr(item, name, None) for name in names)
    return next((value for value in found if value is not None), None)
