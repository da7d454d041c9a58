import random
from datetime import UTC, datetime

import genai_prices
import pytest
from genai_prices.data import providers

from llmguard.config import Settings
from llmguard.llm.prices import Prices
from llmguard.llm.prices.table import table
from tests.support.exchanges import make_exchange

MILLION = {"input_tokens": 1_000_000, "output_tokens": 1_000_000}
STATED = {"mine-*": {"input": 2, "output": 10, "cache_read": 0.5}}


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
        time = rng.uniform(1.75e9, 1.8e9)
        try:
            expected = genai_prices.calc_price(
                genai_prices.Usage(**usage),
                model.id,
                provider_id=provider_id,
                genai_request_timestamp=datetime.fromtimestamp(time, UTC),
            )
        except LookupError:
            continue
        if expected.model_price.input_mtok is not None and expected.model_price.output_mtok is not None:
            ours = prices.cost(make_exchange(model=model.id, time=time, **usage))
            assert ours == pytest.approx(float(expected.total_price)), model.id
            compared += 1
    assert compared >= 3


def test_a_closed_model_has_its_list_price_behind_any_gateway():
    assert cost("gpt-4o-mini-2024-07-18", {"upstream": "http://127.0.0.1:4000"}, **MILLION) == 0.75


@pytest.mark.parametrize("model", ["gpt-oss-20b", "mistral-7b", "llama3.2", "never-heard-of", "gpt-4o" * 99])
def test_a_model_on_your_own_server_has_no_known_price(model):
    assert cost(model, {"upstream": "http://127.0.0.1:8000"}, **MILLION) is None


def test_missing_usage_is_unknown():
    assert cost("gpt-4o-mini", input_tokens=10) is None


def test_a_stated_price_goes_first_and_covers_the_snapshot():
    prices = {"prices": {"gpt-4o": {"input": 1, "output": 1}}}
    assert cost("gpt-4o-2024-08-06", prices, requested_model="gpt-4o", **MILLION) == 2


@pytest.mark.parametrize(
    ("wire_format", "dollars"), [("openai-chat", 11.25), ("anthropic-messages", 12.25), ("gemini", 12.25)]
)
def test_each_format_counts_cached_and_reasoning_tokens_its_own_way(wire_format, dollars):
    usage = MILLION | {"cache_read_tokens": 500_000, "reasoning_tokens": 100_000}
    assert cost("mine-1", {"prices": STATED}, format=wire_format, **usage) == pytest.approx(dollars)
