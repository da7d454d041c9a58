"""One model at one OpenAI-compatible endpoint, and what it has been found not to accept."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, Protocol
from urllib.parse import parse_qsl, urlsplit

from msgspec import Struct
from pydantic import SecretStr

from llmguard import formats
from llmguard.config import Settings
from llmguard.exchange import Exchange
from llmguard.judge.address import credentials, public_url
from llmguard.judge.faults import JudgeUnavailable, Rejected, classify
from llmguard.judge.marks import MARK_HEADER, current_mark
from llmguard.judge.prompt import Prompt
from llmguard.judge.reply import BadReply
from llmguard.judge.transcript import tokens_in
from llmguard.llm.prices import Prices
from llmguard.tls import trusting

if TYPE_CHECKING:
    from openai import AsyncOpenAI

REPLY_TOKENS = 1000  # set aside before a call, until its usage is known
PLAIN_HEADERS = {"accept", "content-type", "user-agent"}
# What can be left out of a request, in the order tried, and how a rejection names it.
OPTIONAL = {
    "temperature": re.compile(r"temperature"),
    "json_schema": re.compile(r"response.format|json.schema|structured.output|grammar|guided"),
    "json_object": re.compile(r"response.format|json.object|json mode"),
    "system": re.compile(r"system.{0,40}(role|message|support)|role.{0,60}system|developer instruction"),
}

Settle = Callable[[float | None], Awaitable[None]]


class Meter(Protocol):
    async def reserve(self, dollars: float | None) -> Settle:
        """Called before every attempt with its likely cost, and raises to prevent it.

        What it returns is then called with the real cost. None is unknown.
        """


class Bill(Struct):
    """The calls made for one verdict."""

    calls: int = 0
    cost: float | None = 0.0

    def add(self, cost: float | None) -> None:
        self.calls += 1
        self.cost = None if cost is None or self.cost is None else self.cost + cost


class Endpoint:
    def __init__(self, settings: Settings, model: str, url: str, key: SecretStr | None) -> None:
        self.model = model
        self.url = url
        self.name = f"{model} at {public_url(url)}"
        self.refuses: set[str] = set()  # keys of OPTIONAL
        self._settings = settings
        self._credentials = credentials(url, key)
        # A bad file is an error at start. Without one, loading the system's CAs can wait.
        self._trusted = trusting(settings.proxy.ca_file) if settings.proxy.ca_file else None
        self._prices = Prices(settings, url)
        self._client: AsyncOpenAI

    async def open(self) -> None:
        self._client = await asyncio.to_thread(self._connect)

    async def close(self) -> None:
        await self._client.close()

    def without_key(self, text: str) -> str:
        key = self._credentials.get("Authorization", "").removeprefix("Bearer ")
        return text.replace(key, "[key]") if key else text

    def price(self, input_tokens: int) -> float | None:
        """The likely cost of a call."""
        return self._prices.cost(
            Exchange(
                model=self.model, time=time.time(), input_tokens=input_tokens, output_tokens=REPLY_TOKENS
            )
        )

    async def ask(self, prompt: Prompt, bill: Bill, meter: Meter | None) -> Exchange:
        """The reply. Whatever the endpoint rejects is left out, and for good once that has helped."""
        left_out = set(self.refuses)
        while True:
            try:
                reply = await self._attempt(prompt, left_out, bill, meter)
            except Rejected as error:
                said = error.detail.lower()
                blamed = [
                    name for name, words in OPTIONAL.items() if name not in left_out and words.search(said)
                ]
                if not blamed:
                    raise
                left_out.add(blamed[0])
            else:
                self.refuses |= left_out
                return reply

    async def _attempt(self, prompt: Prompt, left_out: set[str], bill: Bill, meter: Meter | None) -> Exchange:
        likely = self.price(tokens_in(prompt.instructions) + tokens_in(prompt.record))
        settle = await meter.reserve(likely) if meter else None
        cost = None
        try:
            reply = _read(await self._post(self._request(prompt, left_out)), self.model)
            cost = self._prices.cost(reply)
        except (JudgeUnavailable, Rejected) as error:
            # An error is free, but a call that we gave up on may still be billed.
            cost = None if isinstance(error, JudgeUnavailable) and error.reason == "timeout" else 0.0
            raise
        finally:
            bill.add(cost)
            if settle:
                await settle(cost)
        return reply

    def _request(self, prompt: Prompt, left_out: set[str]) -> dict[str, Any]:
        messages = [
            {"role": "system", "content": prompt.instructions},
            {"role": "user", "content": prompt.record},
        ]
        if "system" in left_out:
            messages = [{"role": "user", "content": f"{prompt.instructions}\n\n{prompt.record}"}]
        request: dict[str, Any] = {"temperature": 0} | self._settings.judge.parameters
        if "temperature" in left_out:
            del request["temperature"]
        if "json_schema" not in left_out:
            schema = {"name": "verdict", "strict": True, "schema": prompt.schema}
            request["response_format"] = {"type": "json_schema", "json_schema": schema}
        elif "json_object" not in left_out:
            request["response_format"] = {"type": "json_object"}
        return request | {"model": self.model, "messages": messages}

    def _connect(self) -> "AsyncOpenAI":
        """Runs in a thread: importing the SDK takes half a second."""
        import httpx2
        import openai

        url = urlsplit(self.url)
        path = url.path.rstrip("/").removesuffix("/chat/completions")
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=None, keepalive_expiry=4)
        return openai.AsyncOpenAI(
            base_url=url._replace(path=path, query="").geturl(),
            default_query=dict(parse_qsl(url.query)),
            api_key="unused",  # the headers of each call carry the key
            max_retries=0,
            timeout=httpx2.Timeout(None, connect=self._settings.proxy.connect_timeout),
            http_client=httpx2.AsyncClient(verify=self._trusted or trusting(None), limits=limits),
        )

    async def _post(self, request: dict[str, Any]) -> bytes:
        import openai

        # The SDK fills headers from OPENAI_* variables, which are not meant for whoever the judge is.
        unwanted = {"authorization", *map(str.lower, self._client.default_headers)} - PLAIN_HEADERS
        headers: dict[str, Any] = dict.fromkeys(unwanted, openai.omit)
        headers |= self._credentials | {MARK_HEADER: current_mark()}
        try:
            async with asyncio.timeout(self._settings.judge.timeout):
                return await self._client.post(
                    "/chat/completions", body=request, cast_to=bytes, options={"headers": headers}
                )
        except openai.APIStatusError as error:
            raise classify(error.status_code, error.response.text, error.response.headers) from None
        except openai.APIConnectionError as error:
            raise JudgeUnavailable("unreachable", detail=str(error.__cause__ or "")) from None
        except TimeoutError:
            raise JudgeUnavailable("timeout") from None


def _read(body: bytes, model: str) -> Exchange:
    reply = Exchange(format="openai-chat", time=time.time(), requested_model=model, model=model)
    try:
        formats.FORMATS[reply.format].read_response(reply, body)
    except formats.FormatError:
        raise BadReply("the judge's reply was not a chat completion; check judge.url") from None
    if reply.outcome != "answered":
        raise classify(502, body.decode(errors="replace"), {})
    return reply
