"""A target or a retriever that is the user's own Python."""

import inspect
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import msgspec

from llmguard import formats
from llmguard.evals.calls import NotMeasured
from llmguard.exchange import Choice, Exchange, ToolCall
from llmguard.text import digest
from llmguard.user_function import Caller, FunctionFailed, UserFunction

OFFERED = {
    "target": ("question", "messages", "context", "model", "case"),
    "retriever": ("question", "k", "top_k", "case"),
}


class Function(Caller):
    def __init__(self, role: str, given: UserFunction, timeout: float) -> None:
        super().__init__(role, given, OFFERED[role], timeout, "eval.timeout")
        self.version = digest(self.name, _code_version(self.function))

    async def __call__(self, **offered: Any) -> tuple[Any, float]:
        """Raises NotMeasured."""
        try:
            return await super().__call__(**offered)
        except FunctionFailed as error:
            raise NotMeasured(str(error), error.detail) from None


def _code_version(call: Callable[..., Any]) -> list[str]:
    """Of its own file and the project's loaded modules, so that no answer from before an edit is resumed."""
    here = f"{Path.cwd()}{os.sep}"
    loaded = [getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())]
    files = {file for file in loaded if str(file).startswith(here) and "site-packages" not in str(file)}
    with suppress(TypeError):
        files.add(inspect.getfile(inspect.unwrap(call)))
    return sorted(digest(path.read_bytes()) for file in files if (path := Path(str(file))).is_file())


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
