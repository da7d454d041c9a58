"""A target that is an LLM API."""

import asyncio
import random
import time
from urllib.parse import parse_qsl, urlsplit

import httpx2

from llmguard import formats
from llmguard.config import Settings
from llmguard.config.proxy import http_url
from llmguard.errors import LlmguardError
from llmguard.evals.purse import NotMeasured
from llmguard.exchange import Exchange
from llmguard.judge import JudgeUnavailable, credentials, public_url
from llmguard.judge.address import openai_root
from llmguard.judge.faults import classify
from llmguard.llm.prices import Prices
from llmguard.tls import trusting

FIRST_PAUSE = 0.5
LONGEST_PAUSE = 60

_CAUSES = {
    "unreachable": "cannot be reached",
    "timeout": "did not answer in time; raise eval.timeout or lower --concurrency",
    "rate_limited": "is limiting our rate; lower --concurrency",
    "server_error": "answers with server errors",
    "bad_key": "rejects the key, or there is none; set LLMGUARD_EVAL_API_KEY",
    "no_credit": "is out of credit",
    "not_found": "has no such model or path; check --model and --target",
}
_KEY_HEADERS = {"anthropic-messages": "x-api-key", "gemini": "x-goog-api-key"}


class Endpoint:
    """The URL is a base URL of OpenAI's chat API, or the whole address of any API that we read."""

    def __init__(self, url: str, settings: Settings) -> None:
        try:
            parts = urlsplit(http_url(url))
        except ValueError as error:
            raise LlmguardError(f"--target {error}") from None
        if not (form := formats.detect(parts.path)):
            parts = urlsplit(openai_root(url))
            parts, form = (
                parts._replace(path=f"{parts.path}/chat/completions"),
                formats.FORMATS["openai-chat"],
            )
        self._url, self._path, self._format = parts.geturl(), parts.path, form
        self.name = public_url(self._url)
        self.names_model = form.name == "gemini"
        self._settings = settings.eval
        self._prices = Prices(settings, url)
        self._headers = {"content-type": "application/json"} | credentials(url, settings.eval.api_key)
        key = self._headers.get("Authorization", "").removeprefix("Bearer ")
        if key and form.name in _KEY_HEADERS:
            del self._headers["Authorization"]
            self._headers[_KEY_HEADERS[form.name]] = key
        if form.name == "anthropic-messages":
            self._headers["anthropic-version"] = "2023-06-01"
        self._secrets = list(filter(None, (key, parts.password, *dict(parse_qsl(parts.query)).values())))
        self._trust = trusting(settings.proxy.ca_file)
        self._idle: list[httpx2.AsyncClient] = []

    async def close(self) -> None:
        for client in self._idle:
            await client.aclose()

    async def answer(self, exchange: Exchange) -> None:
        """Fill in the answer to the exchange's request. Raises NotMeasured."""
        exchange.format, exchange.path = self._format.name, self._path
        _, body = self._format.write_request(exchange)
        tries = 0
        while True:
            try:
                return await self._try(exchange, body)
            except JudgeUnavailable as fault:  # an API fails in the same ways whether it judges or answers
                if fault.lasting or tries == self._settings.retries:
                    lasting = fault.lasting or fault.reason == "unreachable"
                    message = f"the target {_CAUSES[fault.reason]}"
                    raise NotMeasured(message, self._without_keys(fault.detail), lasting=lasting) from None
                pause = max(fault.retry_after, FIRST_PAUSE * 2**tries * random.uniform(0.5, 1))
            tries += 1
            await asyncio.sleep(min(pause, LONGEST_PAUSE))

    async def _try(self, exchange: Exchange, body: bytes) -> None:
        # A pool's bookkeeping grows with the square of its connections, so each call in flight has its own.
        client = self._idle.pop() if self._idle else httpx2.AsyncClient(verify=self._trust, timeout=None)
        exchange.time, started = time.time(), time.perf_counter()
        try:
            async with asyncio.timeout(self._settings.timeout):
                response = await client.post(self._url, content=body, headers=self._headers)
        except TimeoutError:
            raise JudgeUnavailable("timeout") from None
        except httpx2.RequestError as error:
            raise JudgeUnavailable("unreachable", detail=str(error)) from None
        finally:
            self._idle.append(client)
        exchange.latency = time.perf_counter() - started
        if not response.is_success:
            if isinstance(
                fault := classify(response.status_code, response.text, response.headers), JudgeUnavailable
            ):
                raise fault
            message = f"the target rejected the request with status {response.status_code}"
            raise NotMeasured(message, self._without_keys(fault.detail))
        exchange.outcome, exchange.detail = "answered", ""
        try:
            self._format.read_response(exchange, response.content)
        except formats.FormatError:
            raise NotMeasured(f"the target's reply is not in the format {self._format.name}") from None
        if exchange.outcome != "answered":
            raise JudgeUnavailable("server_error", detail=response.text[:2000])
        exchange.cost = self._prices.cost(exchange)

    def _without_keys(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "…")
        return text
