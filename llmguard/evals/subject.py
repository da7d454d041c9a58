"""What is under test: the retriever, the prompt and the target, or else the file's own answers."""

from functools import partial

from msgspec.structs import replace

from llmguard import formats, privacy
from llmguard.checks import Checker
from llmguard.config import Settings
from llmguard.datasets import Case
from llmguard.errors import LlmguardError
from llmguard.evals.functions import Function, UserFunction, read_documents, read_reply
from llmguard.evals.purse import Bought, Purse, spend_of
from llmguard.evals.run import Attempt, Spend
from llmguard.evals.template import Template
from llmguard.exchange import Exchange
from llmguard.text import digest

Documents = tuple[tuple[str, ...], tuple[str, ...], float]  # ids, texts, seconds


class Subject:
    def __init__(
        self,
        settings: Settings,
        target: UserFunction | None,
        retriever: UserFunction | None,
        prompt: str | None,
    ) -> None:
        self._settings = options = settings.eval
        self._redact = settings.redact
        self.checker = Checker(settings.checks)
        self.template = Template(prompt, settings.judge.context_markers)
        target, retriever = target or options.target, retriever or options.retriever
        if not target and (options.model or prompt is not None):
            target = settings.upstream
            if not target:
                raise LlmguardError("--model and --system-prompt need a --target to send the cases to")
        self.retriever = Function("retriever", retriever, options.timeout) if retriever else None
        self.function = self.endpoint = None
        if isinstance(target, str) and (
            "://" in target or ":" not in target or target.split(":")[1][:1].isdigit()
        ):
            from llmguard.evals.endpoint import Endpoint  # only this kind of target needs an HTTP client

            self.endpoint = Endpoint(target, settings)
        elif target:
            self.function = Function("target", target, options.timeout)
            for flag, given, needed in (
                ("--system-prompt", prompt, "messages"),
                ("--model", options.model, "model"),
            ):
                if given and needed not in self.function.takes:
                    raise LlmguardError(
                        f"{flag} would have no effect: {self.function.name} has no `{needed}` parameter"
                    )
        answerer = self.endpoint or self.function
        self.target = answerer.name if answerer else None
        self.version = digest(
            *(self.target, options.model, prompt, options.k, self.checker.versions, settings.redact),
            [function.version for function in (self.function, self.retriever) if function],
        )

    async def attempt(self, case: Case, key: str, purse: Purse) -> Attempt:
        """Retrieve, answer and check. As in production, redaction follows the checks. Raises NotMeasured."""
        attempt = Attempt(case.to_exchange(), case.retrieved_doc_ids)
        context = case.context
        if self.retriever:
            call = partial(self._retrieve, self.retriever, case)
            found = await purse.buy("retriever", f"retrieved-{key}", Bought[Documents], call)
            attempt.retrieved, texts, attempt.retrieval_latency = found.value
            # A retriever that gives bare ids leaves the case's own context; one that finds nothing, none.
            context = texts if texts or not attempt.retrieved else context
        if not self.target:
            return self._checked(attempt)
        answer = partial(self._answer, case, context, attempt)
        return (await purse.buy("target", f"answered-{key}", Bought[Attempt], answer)).value

    async def _retrieve(self, retriever: Function, case: Case) -> Bought[Documents]:
        k = self._settings.k
        result, seconds = await retriever(question=case.question, k=k, top_k=k, case=case)
        return Bought((*read_documents(result, k), seconds), Spend())

    async def _answer(self, case: Case, context: tuple[str, ...], attempt: Attempt) -> Bought[Attempt]:
        model = self._settings.model or (case.model if self.endpoint else "")
        exchange: Exchange = replace(attempt.exchange, choices=[], citations=(), latency=None, cost=None)
        exchange.requested_model = exchange.model = model
        exchange.context, exchange.messages = context, self.template.to_send(case, context)
        retrieved = None
        if self.endpoint:
            await self.endpoint.answer(exchange)
        elif self.function:
            messages = (
                formats.write_messages(exchange.messages) if "messages" in self.function.takes else None
            )
            result, exchange.latency = await self.function(
                question=case.question, messages=messages, context=list(context), model=model, case=case
            )
            retrieved = read_reply(result, exchange)
        if retrieved is not None and not self.retriever:
            attempt.retrieved = retrieved
        exchange.messages = self.template.to_score(case)
        attempt.exchange = exchange
        return Bought(self._checked(attempt), spend_of(exchange.cost))

    def _checked(self, attempt: Attempt) -> Attempt:
        if attempt.exchange.choices:
            attempt.exchange.scores = self.checker.run(attempt.exchange)
        if self._redact:
            attempt.exchange = privacy.redact(attempt.exchange)
        return attempt
