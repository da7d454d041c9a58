"""What is under test: the retriever, the prompt and the model, or else the file's own answers."""

from contextlib import AsyncExitStack
from functools import partial
from typing import Self

from msgspec.structs import replace

from llmguard import formats, privacy
from llmguard.checks import Checker
from llmguard.config import Settings
from llmguard.config.proxy import http_url
from llmguard.datasets import Case
from llmguard.errors import LlmguardError
from llmguard.evals.calls import CallResult, Calls
from llmguard.evals.functions import Function, read_documents, read_reply
from llmguard.evals.judging import without_media
from llmguard.evals.run import Attempt
from llmguard.evals.stand_ins import with_stand_ins
from llmguard.evals.template import Template
from llmguard.llm.address import api_url
from llmguard.llm.client import ModelClient
from llmguard.llm.errors import Wording
from llmguard.llm.spend import Meter
from llmguard.text import digest
from llmguard.user_function import UserFunction

Documents = tuple[tuple[str, ...], tuple[str, ...], float]  # ids, texts, seconds

_WORDING = Wording(
    name="the target",
    url="--target",
    model="--model",
    key="LLMGUARD_EVAL_API_KEY",
    timeout="eval.timeout",
    concurrency="--concurrency",
    prompt_size="the length of the case",
)


class Target:
    """Use it in an `async with` block. `answerer` and `retriever` default to those in the settings."""

    def __init__(
        self,
        settings: Settings,
        answerer: UserFunction | None = None,
        retriever: UserFunction | None = None,
        prompt: str | None = None,
        *,
        scope_as_stored: bool = False,
    ) -> None:
        """With `scope_as_stored`, an answer meets the rules and rubrics of the model that its case names."""
        self._scope_as_stored = scope_as_stored
        options = settings.eval
        self.model, self._k, self._redact = options.model, options.k, settings.redact
        self.checker = Checker(settings.checks)
        self.template = Template(prompt, settings.judge.context_markers)
        answerer, retriever = answerer or options.target, retriever or options.retriever
        if not answerer and (options.model or prompt is not None):
            answerer = settings.upstream
            if not answerer:
                raise LlmguardError("--model and --system-prompt need a --target to send the cases to")
        self.retriever = Function("retriever", retriever, options.timeout) if retriever else None
        self.function = self.client = None
        if isinstance(answerer, str) and _is_address(answerer):
            self.client = _client(answerer, settings)
        elif answerer:
            self.function = Function("target", answerer, options.timeout)
            self._require_parameters(self.function)
        source = self.client or self.function
        self.name = source.name if source else None
        self.version = digest(
            *(self.name, options.model, prompt, options.k, self.checker.versions, settings.redact),
            [function.version for function in (self.function, self.retriever) if function],
        )
        self._stack = AsyncExitStack()

    async def __aenter__(self) -> Self:
        if self.client:
            await self._stack.enter_async_context(self.client)
        return self

    async def __aexit__(self, *_error: object) -> None:
        await self._stack.aclose()

    @property
    def needs_model(self) -> bool:
        """Whether each case must name one. Gemini's address names it."""
        return bool(self.client and self.client.format.name != "gemini" and not self.model)

    async def attempt(self, case: Case, key: str, calls: Calls) -> Attempt:
        """Retrieve, answer and check. As in production, redaction follows the checks. Raises NotMeasured."""
        case = with_stand_ins(case)
        attempt = Attempt(case.to_exchange(), case.retrieved_doc_ids)
        context = self.template.context_of(case)
        if self.retriever:
            retrieve = partial(self._retrieve, self.retriever, case)
            found = await calls.make("retriever", key, CallResult[Documents], retrieve)
            attempt.retrieved, texts, attempt.retrieval_latency = found.value
            # A retriever that gives bare ids leaves the case's own context; one that finds nothing, none.
            context = texts if texts or not attempt.retrieved else context
        if not self.name:
            return self._checked(attempt)
        answer = partial(self._answer, case, context, attempt)
        return (await calls.make("target", key, CallResult[Attempt], answer)).value

    def _require_parameters(self, function: Function) -> None:
        for flag, given, needed in (
            ("--system-prompt", self.template.text, "messages"),
            ("--model", self.model, "model"),
        ):
            if given and needed not in function.takes:
                raise LlmguardError(
                    f"{flag} would have no effect: {function.name} has no `{needed}` parameter"
                )

    async def _retrieve(self, retriever: Function, case: Case, _meter: Meter) -> CallResult[Documents]:
        result, seconds = await retriever(question=case.question, k=self._k, top_k=self._k, case=case)
        return CallResult((*read_documents(result, self._k), seconds))

    async def _answer(
        self, case: Case, context: tuple[str, ...], attempt: Attempt, meter: Meter
    ) -> CallResult[Attempt]:
        model = self.model or (case.model if self.client else "")
        exchange = replace(attempt.exchange, choices=[], citations=(), latency=None, cost=None)
        exchange.outcome, exchange.detail = "answered", ""
        exchange.requested_model = exchange.model = model
        exchange.context, exchange.messages = context, self.template.to_send(case, context)
        if self.client:
            exchange = await self.client.answer(exchange, meter)
        elif function := self.function:
            messages = formats.write_messages(exchange.messages) if "messages" in function.takes else None
            async with meter.charge(function.name) as charge:
                result, exchange.latency = await function(
                    question=case.question, messages=messages, context=list(context), model=model, case=case
                )
                retrieved = read_reply(result, exchange)
                charge.cost = exchange.cost
            if retrieved is not None and not self.retriever:
                attempt.retrieved = retrieved
        exchange.messages = self.template.to_score(case)
        if self.client:
            exchange = without_media(exchange)  # the model got only the text, as the judge will
        if self._scope_as_stored:
            exchange.requested_model = case.model
        attempt.exchange = exchange
        return CallResult(self._checked(attempt), exchange.cost)

    def _checked(self, attempt: Attempt) -> Attempt:
        if attempt.exchange.choices:
            attempt.exchange.scores = self.checker.run(attempt.exchange)
        if self._redact:
            attempt.exchange = privacy.redact(attempt.exchange)
        return attempt


def _is_address(target: str) -> bool:
    """As opposed to `module:function`. A URL that lacks its scheme counts, so that the error says so."""
    return "://" in target or ":" not in target or target.split(":")[1][:1].isdigit()


def _client(url: str, settings: Settings) -> ModelClient:
    try:
        address = api_url(http_url(url))
    except ValueError as error:
        raise LlmguardError(f"--target {error}") from None
    options = settings.eval
    return ModelClient(
        settings,
        address,
        options.api_key,
        _WORDING,
        timeout=options.timeout,
        concurrency=options.concurrency,
        retries=options.retries,
    )
