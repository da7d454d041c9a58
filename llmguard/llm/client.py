"""The one client through which llmguard calls a model. The openai SDK is imported only when one opens."""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar
from urllib.parse import urlsplit

import msgspec
from msgspec.structs import replace
from pydantic import SecretStr

from llmguard import formats
from llmguard.config import Settings
from llmguard.exchange import Exchange
from llmguard.llm.address import key_for, public_url, request_headers, without_secrets
from llmguard.llm.concurrency import ConcurrencyLimit
from llmguard.llm.embeddings import read_embeddings
from llmguard.llm.errors import ContextFull, ModelError, ModelUnavailable, RequestRejected, Wording, classify
from llmguard.llm.prices import Prices
from llmguard.llm.spend import Charge, Meter
from llmguard.llm.tokens import tokens_in
from llmguard.tls import trusting

if TYPE_CHECKING:
    from openai import AsyncOpenAI

T = TypeVar("T")

retry_log = logging.getLogger("llmguard.retries")

EXPECTED_OUTPUT_TOKENS = 1000  # reserved before a call, until its usage is known
FIRST_PAUSE = 0.5
LONGEST_PAUSE = 60
LONGEST_DETAIL = 2000
PLAIN_HEADERS = {"accept", "content-type", "user-agent"}


class ModelClient:
    """Use it in an `async with` block. `url` is the whole address of an API whose format we read.

    Every attempt goes through the caller's meter. Leave `retries` at 0 if a queue tries again for you.
    """

    def __init__(
        self,
        settings: Settings,
        url: str,
        key: SecretStr | None,
        wording: Wording,
        *,
        timeout: float,
        concurrency: int,
        retries: int = 0,
    ) -> None:
        self.name = public_url(url)
        self._url, self._path = url, urlsplit(url).path
        self.format = formats.detect(self._path) or formats.FORMATS["openai-chat"]
        self.concurrency = ConcurrencyLimit(concurrency)
        self._key = key_for(url, key, wording.key)
        self._headers = request_headers(url, self.format.name, self._key)
        self._wording, self._timeout, self._retries = wording, timeout, retries
        self._connect_timeout = settings.proxy.connect_timeout
        # A bad file is an error at start. Without one, loading the system's CAs can wait.
        self._trusted = trusting(settings.proxy.ca_file) if settings.proxy.ca_file else None
        self._prices = Prices(settings, url)
        # A pool's bookkeeping grows with the square of its connections, so each call in flight has its own.
        self._idle: list[AsyncOpenAI] = []

    async def __aenter__(self) -> Self:
        self._idle.append(await asyncio.to_thread(self._connect))  # importing the SDK takes half a second
        return self

    async def __aexit__(self, *_error: object) -> None:
        while self._idle:
            await self._idle.pop().close()

    def estimate(self, model: str, input_tokens: int) -> float | None:
        """The likely cost of a call in dollars, if the model's price is known."""
        usual = Exchange(
            model=model, time=time.time(), input_tokens=input_tokens, output_tokens=EXPECTED_OUTPUT_TOKENS
        )
        return self._prices.cost(usual)

    async def answer(
        self,
        request: Exchange,
        meter: Meter,
        *,
        body: bytes | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Exchange:
        """A copy of the request with its answer, usage, latency and cost. Raises a ModelError.

        The request is written in the API's format, unless `body` gives the bytes to send.
        """
        request = replace(request, format=self.format.name, path=self._path, model=request.requested_model)
        body = body or self.format.write_request(request)[1]
        return await self._retrying(partial(self._when_there_is_room, request, body, headers or {}, meter))

    async def embed(
        self, model: str, texts: list[str], meter: Meter, headers: Mapping[str, str]
    ) -> list[list[float]]:
        """A vector for each text, where `url` is that of an embeddings API. Raises a ModelError."""
        body = msgspec.json.encode({"model": model, "input": texts})

        def cost(tokens: int) -> float | None:
            return self._prices.cost(
                Exchange(model=model, time=time.time(), input_tokens=tokens, output_tokens=0)
            )

        async def call() -> list[list[float]]:
            async with (
                self.concurrency.slot(),
                meter.charge(model, cost(tokens_in("".join(texts)))) as charge,
            ):
                try:
                    vectors, tokens = read_embeddings(await self._post(body, headers, charge), len(texts))
                except ValueError:
                    name, url = self._wording.name, self._wording.url
                    raise RequestRejected(
                        f"{name}'s reply has no vector for each text; check {url}"
                    ) from None
                charge.cost = None if tokens is None else cost(tokens)
                return vectors

        return await self._retrying(call)

    async def _retrying(self, call: Callable[[], Awaitable[T]]) -> T:
        retries = 0
        while True:
            try:
                return await call()
            except ModelError as error:
                error.detail = without_secrets(error.detail, self._url, self._key)[:LONGEST_DETAIL]
                if not isinstance(error, ModelUnavailable) or error.lasting or retries >= self._retries:
                    raise
                pause = max(error.retry_after, FIRST_PAUSE * 2**retries * random.uniform(0.5, 1))
                retry_log.warning("%s. Trying again (%d of %d).", error, retries + 1, self._retries)
            retries += 1
            await asyncio.sleep(min(pause, LONGEST_PAUSE))

    async def _when_there_is_room(
        self, request: Exchange, body: bytes, headers: Mapping[str, str], meter: Meter
    ) -> Exchange:
        """A server that has no room for our calls gets fewer at once, down to one. That uses up no retry."""
        estimate = self.estimate(request.model, tokens_in(body.decode()))
        while True:
            async with self.concurrency.slot() as limit, meter.charge(request.model, estimate) as charge:
                try:
                    reply = await self._call(request, body, headers, charge)
                except ContextFull:
                    if limit == 1:
                        raise
                    charge.failed = True
                    self.concurrency.lower(limit)
                else:
                    self.concurrency.succeeded()
                    return reply

    async def _call(
        self, request: Exchange, body: bytes, headers: Mapping[str, str], charge: Charge
    ) -> Exchange:
        reply = replace(request, time=time.time(), outcome="answered", detail="", choices=[])
        started = time.perf_counter()
        content = await self._post(body, headers, charge)
        reply.latency = time.perf_counter() - started
        try:
            self.format.read_response(reply, content)
        except formats.FormatError:
            name, url = self._wording.name, self._wording.url
            raise RequestRejected(
                f"{name}'s reply is not in the format {self.format.name}; check {url}"
            ) from None
        reply.cost = charge.cost = self._prices.cost(reply)
        if reply.outcome != "answered":
            if reply.output_tokens is None and not reply.choices:
                charge.cost = 0.0
            raise classify(502, content.decode(errors="replace"), {}, self._wording)
        return reply

    async def _post(self, body: bytes, headers: Mapping[str, str], charge: Charge) -> bytes:
        """An error reply is free. A call that timed out or lost its connection may still be billed."""
        import httpx2
        import openai

        sdk = self._idle.pop() if self._idle else self._connect()
        # The SDK fills headers from OPENAI_* variables, which are not meant for any other server.
        unwanted = {"authorization", *map(str.lower, sdk.default_headers)} - PLAIN_HEADERS
        sent: dict[str, Any] = {**dict.fromkeys(unwanted, openai.omit), **self._headers, **headers}
        try:
            async with asyncio.timeout(self._timeout):
                return await sdk.post(self._url, content=body, cast_to=bytes, options={"headers": sent})
        except openai.APIStatusError as error:
            charge.cost, response = 0.0, error.response
            raise classify(response.status_code, response.text, response.headers, self._wording) from None
        except openai.APIConnectionError as error:
            if isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout):
                charge.cost = 0.0
            reason, detail = "unreachable", str(error.__cause__ or "")
        except TimeoutError:
            reason, detail = "timeout", ""
        finally:
            self._idle.append(sdk)
        raise ModelUnavailable(reason, self._wording.advice(reason), detail)

    def _connect(self) -> "AsyncOpenAI":
        import httpx2
        import openai

        self._trusted = self._trusted or trusting(None)
        return openai.AsyncOpenAI(
            base_url=self.name,  # otherwise OPENAI_BASE_URL, which may point at our own proxy
            api_key="unused",  # the headers of each call carry the key
            max_retries=0,
            timeout=httpx2.Timeout(None, connect=self._connect_timeout),
            http_client=httpx2.AsyncClient(verify=self._trusted, limits=httpx2.Limits(keepalive_expiry=4)),
        )
