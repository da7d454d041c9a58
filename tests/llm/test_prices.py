import json
import random
import time
from contextlib import suppress
from datetime import UTC, datetime

import genai_prices
import pytest
from genai_prices.data import providers

from llmguard.config import Settings
from llmguard.llm.prices import Prices
from llmguard.llm.prices.table import table
from tests.support.exchanges import make_exchange
from tests.support.needs import shared
from tests.support.wire import events, read

MILLION = {"input_tokens": 1_000_000, "output_tokens": 1_000_000}
STATED = {"mine-*": {"input": 2, "output": 10, "cache_read": 0.5}}
OTHER = {"other": {"input": 100, "output": 100}}


def cost(model, settings=None, **fields):
    return Prices(Settings(**settings or {})).cost(make_exchange(model=model, **fields))


@pytest.mark.parametrize(
    ("provider_id", "url"),
    [
        ("openai", "https://api.openai.com/v1"),
        ("anthropic", "https://api.anthropic.com"),
        ("google", "https://generativelanguage.googleapis.com"),
        ("azure", "https://mine.openai.azure.com"),
        ("deepseek", "https://api.deepseek.com"),
        ("openrouter", "https://openrouter.ai/api/v1"),
    ],
)
def test_costs_agree_with_the_library_that_the_table_comes_from(provider_id, url):
    if f" {genai_prices.__version__}," not in table().source:
        pytest.skip("the table comes from another release of genai-prices; run scripts/update-prices")
    rng, prices, compared = random.Random(1), Prices(Settings(upstream=url)), 0
    for model in next(provider for provider in providers if provider.id == provider_id).models[:150]:
        usage = {"input_tokens": rng.choice([900, 400_000]), "cache_read_tokens": 300, "output_tokens": 70}
        moment = rng.uniform(1.75e9, 1.8e9)
        try:
            expected = genai_prices.calc_price(
                genai_prices.Usage(**usage),
                model.id,
                provider_id=provider_id,
                genai_request_timestamp=datetime.fromtimestamp(moment, UTC),
            )
        except LookupError:
            continue
        if expected.model_price.input_mtok is not None and expected.model_price.output_mtok is not None:
            ours = prices.cost(make_exchange(model=model.id, time=moment, **usage))
            assert ours == pytest.approx(float(expected.total_price)), model.id
            compared += 1
    assert compared >= 3


def test_a_closed_model_has_its_list_price_behind_any_gateway():
    assert cost("gpt-4o-mini-2024-07-18", {"upstream": "http://127.0.0.1:4000"}, **MILLION) == 0.75


@pytest.mark.parametrize(
    "model",
    [
        "gpt-oss-20b",
        "openai/gpt-oss-20b",
        "moonshotai/Kimi-K2-Instruct",
        "mistral-7b",
        "llama3.2",
        "never-heard-of",
        "gpt-4o" * 199,
    ],
)
def test_a_model_on_your_own_server_has_no_known_price(model):
    assert cost(model, {"upstream": "http://127.0.0.1:8000"}, **MILLION) is None


def test_missing_usage_is_unknown():
    assert cost("gpt-4o-mini", input_tokens=10) is None


def test_a_stated_price_goes_first_and_covers_the_snapshot():
    prices = {"prices": {"gpt-4o": {"input": 1, "output": 1}}}
    assert cost("gpt-4o-2024-08-06", prices, requested_model="gpt-4o", **MILLION) == 2


@pytest.mark.parametrize(
    "model", ["openai/gpt-4o", "azure/gpt-4o", "openrouter/openai/gpt-4o", "prod/GPT-4o"]
)
def test_a_gateways_route_does_not_hide_the_model(model):
    assert cost(model, {"upstream": "http://127.0.0.1:4000"}, **MILLION) == 12.5


def test_a_stated_price_follows_the_requested_name_of_each_call():
    prices = Prices(Settings(prices={"cheap": {"input": 1, "output": 1}}))
    calls = [make_exchange(model="gpt-4o", requested_model=name, **MILLION) for name in ("cheap", "gpt-4o")]
    assert list(map(prices.cost, calls)) == [2, 12.5]


def dollars(path, response, model="mine-1", settings=STATED):
    request = {"model": model, "messages": [], "contents": [], "input": ""}
    exchange = read(path, request, response)
    return Prices(Settings(prices=settings)).cost(exchange), exchange


def test_thinking_that_only_the_total_shows_is_paid_for():
    usage = {"prompt_tokens": 2000, "completion_tokens": 200, "total_tokens": 4200}
    paid, exchange = dollars("/chat/completions", {"choices": [], "usage": usage}, "gemini-2.5-flash")
    assert (paid, exchange.output_tokens) == (pytest.approx(0.0061), 200)


def test_gemini_bills_thoughts_and_the_results_of_its_tools():
    usage = {
        "promptTokenCount": 1000,
        "cachedContentTokenCount": 400,
        "toolUsePromptTokenCount": 3000,
        "thoughtsTokenCount": 100,
    }
    paid, exchange = dollars("/v1beta/models/mine-1:generateContent", {"usageMetadata": usage})
    assert (paid, exchange.output_tokens) == (pytest.approx((3600 * 2 + 400 * 0.5 + 100 * 10) / 1e6), None)


def test_anthropic_bills_one_hour_cache_writes_and_searches():
    start = {
        "input_tokens": 1000,
        "output_tokens": 1,
        "cache_creation_input_tokens": 3000,
        "cache_creation": {"ephemeral_5m_input_tokens": 1000, "ephemeral_1h_input_tokens": 2000},
    }
    end = {
        "output_tokens": 100,
        "cache_creation_input_tokens": 3000,
        "server_tool_use": {"web_search_requests": 2},
    }
    stream = events({"message": {"usage": start}}, {"delta": {"stop_reason": "end_turn"}, "usage": end})
    paid, _ = dollars("/v1/messages", stream, "claude-sonnet-4-5")
    assert paid == pytest.approx((1000 * 3 + 1000 * 3.75 + 2000 * 6 + 100 * 15) / 1e6 + 0.02)


@pytest.mark.parametrize(("advisor", "expected"), [("other", 0.003 + 0.21 + 0.11), ("unpriced", None)])
def test_each_iteration_is_billed_at_its_own_models_price(advisor, expected):
    answer = {"input_tokens": 1000, "output_tokens": 100}
    iterations = [
        {"type": "compaction", "input_tokens": 100_000, "output_tokens": 1000},
        {"type": "advisor_message", "model": advisor} | answer,
        {"type": "message", "model": "snapshot"} | answer,
    ]
    response = {"model": "snapshot", "content": [], "usage": answer | {"iterations": iterations}}
    paid, exchange = dollars("/v1/messages", response, settings=STATED | OTHER)
    assert (paid, exchange.output_tokens) == (pytest.approx(expected), 100)


@pytest.mark.parametrize("itemised", [False, True])
def test_a_fallback_is_credited_to_the_model_that_answered(itemised):
    block = {"type": "fallback", "from": {"model": "mine-1"}, "to": {"model": "other"}}
    usage = {"input_tokens": 1000, "output_tokens": 100}
    if itemised:
        usage["iterations"] = [
            {"type": "message"} | usage,
            {"type": "fallback_message", "model": "other"} | usage,
        ]
    stream = events(
        {"message": {"model": "mine-1"}},
        {"content_block": block},
        {"delta": {"stop_reason": "end_turn"}, "usage": usage},
    )
    for response in (stream, {"model": "other", "content": [block], "usage": usage}):
        paid, exchange = dollars("/v1/messages", response, settings=STATED | OTHER)
        assert (paid, exchange.model) == (pytest.approx(0.11 + 0.003 * itemised), "other")


# Each recorded provider's name in genai-prices, and its address.
HOSTS = {
    "openai": ("openai", "https://api.openai.com"),
    "azure": ("azure", "https://mine.openai.azure.com"),
    "anthropic": ("anthropic", "https://api.anthropic.com"),
    "google": ("google", "https://generativelanguage.googleapis.com"),
    "vertex": ("google", "https://aiplatform.googleapis.com"),
    "openrouter": ("openrouter", "https://openrouter.ai/api"),
    "mistral": ("mistral", "https://api.mistral.ai"),
    "groq": ("groq", "https://api.groq.com"),
    "perplexity": ("perplexity", "https://api.perplexity.ai"),
    "together": ("together", "https://api.together.xyz"),
    "deepseek": ("deepseek", "https://api.deepseek.com"),
    "cerebras": ("cerebras", "https://api.cerebras.ai"),
    "baseten": ("baseten", "https://inference.baseten.co"),
    "doubleword": ("doubleword", "https://api.doubleword.ai"),
    "xai": ("x-ai", "https://api.x.ai"),
    "zai": ("zai", "https://api.z.ai"),
}
FLAVOURS = {"openai-chat": "chat", "openai-completions": "chat", "openai-responses": "responses"}


def reported_usage(body):
    """The usage of a body or of a stream's events, read without llmguard."""
    lines = [line[5:] for line in body.splitlines() if line.startswith("data:") and "[DONE]" not in line]
    documents = list(map(json.loads, lines)) or json.loads(body)
    usage = {}
    for document in documents if isinstance(documents, list) else [documents]:
        holder = document.get("response") or document.get("message") or document
        usage |= holder.get("usage") or holder.get("usageMetadata") or {}
    return usage


def library_cost(row, model, usage):
    """None where genai-prices cannot read the usage or has no price."""
    provider = HOSTS[row["provider"]][0]
    if row["provider"] == "google" and row["format"] == "openai-chat":
        # The library misses the thinking that this endpoint reports only in the total.
        usage |= {"completion_tokens": usage["total_tokens"] - usage["prompt_tokens"]}
    if "totalTokenCount" in usage:  # and likewise a prompt, when Gemini does not count it apart
        output = usage.get("candidatesTokenCount", 0) + usage.get("thoughtsTokenCount", 0)
        usage.setdefault("promptTokenCount", usage["totalTokenCount"] - output)
    body = {"model": model, "modelVersion": model, "usage": usage, "usageMetadata": usage}
    for flavour in (FLAVOURS.get(row["format"], "anthropic"), "default"):
        with suppress(ValueError, LookupError):
            counts = genai_prices.extract_usage(body, provider_id=provider, api_flavor=flavour).usage
            price = genai_prices.calc_price(counts, model, provider_id=provider)
            return None if price.model_price.input_mtok is None else float(price.total_price)
    return None


def test_every_recording_costs_what_genai_prices_says():
    rows = map(json.loads, shared("data/wire/exchanges.jsonl").read_bytes().splitlines())
    ours, theirs = {}, {}
    for row in rows:
        if row["expect"] and row["provider"] in HOSTS:
            request, body = row["request"], row["response"]["body"]
            exchange = read(request["path"].partition("?")[0], request["body"].encode(), body.encode())
            exchange.time = time.time()
            usage, prices = reported_usage(body), Prices(Settings(upstream=HOSTS[row["provider"]][1]))
            if usage and (price := library_cost(row, exchange.model, usage)) is not None:
                ours[row["id"]], theirs[row["id"]] = prices.cost(exchange), price
    assert len(theirs) >= 120
    assert ours == pytest.approx(theirs)
