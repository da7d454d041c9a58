import asyncio
import json
import time
from email.utils import formatdate

import pytest
from pydantic import SecretStr
from starlette.requests import Request
from starlette.responses import Response

from llmguard import formats
from llmguard.config import Settings
from llmguard.exchange import Exchange, Message
from llmguard.llm.address import api_url, key_for, request_headers
from llmguard.llm.client import ModelClient
from llmguard.llm.concurrency import SUCCESSES_TO_RAISE, ConcurrencyLimit
from llmguard.llm.errors import BudgetSpent, ContextFull, ModelError, ModelUnavailable, Wording, classify
from llmguard.llm.spend import Meter, Spend
from tests.support.exchanges import make_exchange
from tests.support.judge import MockJudge, error, never
from tests.support.servers import eventually, free_port, serving

WORDING = Wording("the model", "URL", "MODEL", "KEY", "TIMEOUT", "CONCURRENCY", "SIZE")
REQUEST = Exchange(requested_model="gpt-4o-mini", messages=[Message("user", "Hello?")])
CONTEXT_FULL = error(500, "Context size has been exceeded.", type="server_error")


@pytest.fixture
def mock():
    with MockJudge(reply=lambda call: "Hello.") as mock:
        yield mock


def client(url, key=None, timeout=30, concurrency=4, retries=0):
    limits = {"timeout": timeout, "concurrency": concurrency, "retries": retries}
    return ModelClient(Settings(), api_url(url), key and SecretStr(key), WORDING, **limits)


@pytest.mark.parametrize(
    ("path", "header"),
    [
        ("/v1/chat/completions", "authorization"),
        ("/v1/responses", "authorization"),
        ("/v1/messages", "x-api-key"),
        ("/v1beta/models/m:generateContent", "x-goog-api-key"),
        ("/api/chat", "authorization"),
        ("/openai/deployments/d/chat/completions", "api-key"),
    ],
)
async def test_each_wire_format_is_spoken_with_the_key_in_one_header(path, header):
    wire_format, seen = formats.detect(path), []

    async def provider(scope, receive, send):
        request, asked = Request(scope, receive), Exchange(path=path)
        wire_format.read_request(asked, await request.body())
        seen.append((request, asked.question))
        body = wire_format.write_response(make_exchange("Hello.", format=wire_format.name))
        await Response(b"".join(body[1]), media_type="application/json")(scope, receive, send)

    with serving(provider, interface="asgi3") as root:
        async with client(f"{root}{path}?version=1", key="the-key") as model:
            reply = await model.answer(REQUEST, Meter())
    ((request, question),) = seen
    assert (reply.answer, question, REQUEST.choices) == ("Hello.", "Hello?", [])
    assert (request.url.path, request.url.query) == (path, "version=1")
    assert request.headers["content-type"] == "application/json"
    assert [name for name, value in request.headers.items() if "the-key" in value] == [header]


def test_an_entra_token_is_a_bearer_token():
    url = "https://me.openai.azure.com/openai/deployments/d/chat/completions"
    assert request_headers(url, "openai-chat", "eyJa.b.c") == {"Authorization": "Bearer eyJa.b.c"}


def test_openais_key_goes_only_to_openai(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-theirs")
    assert key_for("https://api.openai.com/v1", None, "KEY") == "sk-theirs"
    for url in ("http://api.openai.com", "https://api.openai.com.x.test", "https://api.openai.com@x.test"):
        assert key_for(url, None, "KEY") == ""


async def test_every_attempt_is_on_record_before_it_is_made(mock):
    run = Meter()
    case, during = Meter(run), []
    mock.reply = lambda call: during.append(run.spent) or (error(503) if len(during) == 1 else "Hello.")
    async with client(mock.url, retries=1) as model:
        reply = await model.answer(REQUEST, case)
    assert [(spend.calls, spend.unpriced, spend.estimated > 0) for spend in during] == [(1, 1, 1), (2, 1, 1)]
    assert run.spent == case.spent == Spend(reply.cost, calls=2)
    assert reply.cost == pytest.approx((0.15 + 100 * 0.6) / 1e6)


async def test_a_call_that_may_have_been_billed_keeps_its_estimate(mock):
    mock.gate, timed_out, cancelled, refused = never, Meter(), Meter(), Meter()
    async with client(mock.url, timeout=1) as model:
        with pytest.raises(ModelUnavailable, match="raise TIMEOUT"):
            await model.answer(REQUEST, timed_out)
    async with client(mock.url) as model:
        before, call = len(mock.calls), asyncio.create_task(model.answer(REQUEST, cancelled))
        await asyncio.to_thread(eventually, lambda: len(mock.calls) > before)
        call.cancel()
        with pytest.raises(asyncio.CancelledError):
            await call
    async with client(f"http://127.0.0.1:{free_port()}") as model:
        with pytest.raises(ModelUnavailable, match="cannot be reached"):
            await model.answer(REQUEST, refused)
    assert timed_out.spent == cancelled.spent
    assert (timed_out.spent.cost, timed_out.spent.charged) == (None, pytest.approx(0.0006, abs=1e-5))
    assert refused.spent == Spend(0, calls=1)


async def test_a_call_that_a_budget_refuses_is_not_made_or_counted(mock):
    class Empty(Meter):
        async def reserve(self, charge):
            raise BudgetSpent("no money")

    meter = Meter(Empty())
    async with client(mock.url, retries=3) as model:
        with pytest.raises(BudgetSpent):
            await model.answer(REQUEST, meter)
    assert (mock.calls, meter.spent) == ([], Spend())


async def test_no_secret_is_left_in_the_servers_words(mock):
    mock.reply = lambda call: error(401, f"No max: {call.headers['authorization']} {call.query['key']}")
    async with client(f"{mock.url}?key=in-the-query", key="x") as model:
        with pytest.raises(ModelError) as raised:
            await model.answer(REQUEST, Meter())
    assert json.loads(raised.value.detail)["error"]["message"] == "No max: Bearer [key] [key]"


async def test_a_server_whose_slots_share_a_context_gets_fewer_calls_at_once(mock):
    mock.delay = 0.02

    def reply(call):
        crowded, mock.peak = mock.peak > 1, mock.peak if mock.in_flight else 0
        return CONTEXT_FULL if crowded else "Hello."

    mock.reply = reply
    async with client(mock.url) as model:
        replies = await asyncio.gather(*(model.answer(REQUEST, Meter()) for _ in range(20)))
    assert [reply.answer for reply in replies] == ["Hello."] * 20
    assert 20 < len(mock.calls) <= 20 + 4 + 2


async def test_a_context_that_is_full_with_one_call_is_an_outage(mock):
    mock.reply = lambda call: CONTEXT_FULL
    async with client(mock.url) as model:
        with pytest.raises(ContextFull, match="lower SIZE") as raised:
            await model.answer(REQUEST, Meter())
    assert (raised.value.lasting, len(mock.calls)) == (False, 3)


async def test_a_lowered_limit_recovers_and_cancelled_waiters_leak_no_slot():
    limit = ConcurrencyLimit(2)
    limit.lower(2)
    async with limit.slot():
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.01), limit.slot():
                pass
    for _ in range(3 * SUCCESSES_TO_RAISE):
        limit.succeeded()
    async with asyncio.timeout(5), limit.slot(), limit.slot() as in_force:
        assert in_force == 2


@pytest.mark.parametrize(
    ("status", "words", "reason"),
    [
        (403, "Project `p` does not have access to model `gpt-9`", "not_found"),
        (403, "Model gpt-9 is unknown", "not_found"),
        (401, "key not allowed to access model", "not_found"),
        (400, "Unknown model: gpt-9", "not_found"),
        (403, "Forbidden", "bad_key"),
        (403, "Invalid API key for this model", "bad_key"),
    ],
)
def test_an_unknown_model_is_told_from_a_bad_key(status, words, reason):
    assert classify(status, words, {}, WORDING).reason == reason


def test_retry_after_in_each_spelling():
    def wait(**headers):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        return classify(429, "", named, WORDING).retry_after

    assert wait(retry_after="7") == 7
    assert wait(retry_after="7", retry_after_ms="6500") == 6.5
    assert wait(retry_after=formatdate(time.time() + 600, usegmt=True)) == pytest.approx(600, abs=30)
    assert [wait(retry_after=junk) for junk in ("soon", "nan", "-3", "1e99")] == [0, 0, 0, 3600]
