import subprocess
import sys
from functools import partial

import pytest
import trustme

from llmguard.config import Settings
from llmguard.errors import LlmguardError
from llmguard.judge import MARK_HEADER, Judge, base_url, own_call
from llmguard.judge.model import OUTPUT_CAP, REASONING_OUTPUT_CAP
from llmguard.llm.errors import ModelUnavailable
from tests.support import dialects
from tests.support.exchanges import make_exchange
from tests.support.judge import MockJudge, completion, error, judge_once, never
from tests.support.servers import free_port


@pytest.mark.parametrize(
    ("dialect", "path", "refuses"),
    [
        (dialects.openai, "/v1", set()),
        (dialects.openai_reasoning, "/v1", {"temperature", "max_tokens"}),
        (
            dialects.openai_early_reasoning,
            "/v1",
            {"system", "json_schema", "json_object", "temperature", "max_tokens"},
        ),
        (dialects.azure_deployment, "/openai/deployments/d?api-version=2024-10-21", set()),
        (
            dialects.azure_deployment,
            "/openai/deployments/d/chat/completions?api-version=2024-02-01",
            {"json_schema"},
        ),
        (dialects.anthropic, "/v1/", {"temperature"}),
        (dialects.vllm, "/v1", {"system"}),
        (dialects.vllm_small_context, "/v1", {"max_tokens", "max_completion_tokens"}),
        (dialects.gemini, "/v1", {"json_schema"}),
        (dialects.gateway, "/v1", {"json_schema"}),
        (dialects.ollama, "/v1", set()),
        (dialects.llama_cpp, "/v1", {"system"}),
        (dialects.unknown_fields, "/v1", {"json_schema", "json_object"}),
    ],
)
async def test_each_dialect_judges_and_what_it_rejects_is_sent_once(mock, dialect, path, refuses):
    mock.reply = partial(dialect, mock)
    async with Judge(mock.settings(url=mock.root + path, api_key="key")) as judge:
        first, second = (
            await judge_once(judge, make_exchange("One.")),
            await judge_once(judge, make_exchange("Two.")),
        )
    assert {score.value for score in first.scores + second.scores} == {0.75}
    assert judge.models[0].unsupported == refuses
    assert (first.calls, second.calls) == (1 + len(refuses), 1)


async def test_the_output_is_capped_unless_the_user_sets_a_cap(mock, judged):
    await judged()
    await judged(parameters={"max_completion_tokens": 300})
    mock.reply = partial(dialects.openai_reasoning, mock)
    await judged()
    ours, theirs, *_, reasoning = ({k: v for k, v in c.body.items() if "tokens" in k} for c in mock.calls)
    assert (ours, theirs) == ({"max_tokens": OUTPUT_CAP}, {"max_completion_tokens": 300})
    assert reasoning == {"max_completion_tokens": OUTPUT_CAP}


async def test_a_model_that_reasons_past_the_cap_gets_a_higher_one_from_then_on(mock):
    mock.reply = lambda call: (
        completion(call, "<think>Let me see", finish="length") if call.body["max_tokens"] < 9000 else None
    )
    async with Judge(mock.settings()) as judge:
        results = [await judge_once(judge, make_exchange(answer)) for answer in ("One.", "Two.")]
    assert [(result.scores[0].points, result.calls) for result in results] == [(4, 2), (4, 1)]
    assert mock.calls[-1].body["max_tokens"] == REASONING_OUTPUT_CAP


async def test_an_error_that_quotes_the_users_words_drops_nothing_for_good(mock):
    mock.reply = lambda call: (
        error(400, f"Bad input: {call.answer}") if "temperature" in call.answer else None
    )
    async with Judge(mock.settings()) as judge:
        await judge_once(judge, make_exchange("The temperature is 20."))
        await judge_once(judge, make_exchange())
    assert mock.calls[-1].body["temperature"] == 0


@pytest.mark.parametrize(
    ("reply", "reason", "lasting"),
    [
        (error(429, "You exceeded your current quota.", type="insufficient_quota"), "no_credit", True),
        (error(400, "Your credit balance is too low to access the Anthropic API."), "no_credit", True),
        (error(402, "Insufficient credits."), "no_credit", True),
        (error(401, "Incorrect API key provided."), "bad_key", True),
        (error(400, "API key not valid. Please pass a valid API key."), "bad_key", True),
        (error(404, 'model "m" not found, try pulling it first'), "not_found", True),
        (error(403, "Project `p` does not have access to model `m`"), "not_found", True),
        (error(307, headers={"location": "/v1/chat/completions"}), "not_found", True),
        (error(429, "Rate limit reached for requests."), "rate_limited", False),
        (error(503, "Loading model"), "server_error", False),
        (error(529, "Overloaded"), "server_error", False),
        (error(200, "The provider failed.", code=502), "server_error", False),
    ],
)
async def test_an_outage_is_told_from_a_bad_reply_and_tried_once(mock, judged, reply, reason, lasting):
    mock.reply = lambda call: reply
    with pytest.raises(ModelUnavailable) as raised:
        await judged()
    assert (raised.value.reason, raised.value.lasting, len(mock.calls)) == (reason, lasting, 1)


async def test_silence_and_a_closed_port_are_outages(mock, judged):
    mock.gate = never
    with pytest.raises(ModelUnavailable, match="in time"):
        await judged(timeout=1)
    with pytest.raises(ModelUnavailable, match="cannot be reached"):
        await judged(url=f"http://127.0.0.1:{free_port()}/v1")


@pytest.mark.parametrize(
    ("upstream", "url"),
    [
        ("http://127.0.0.1:8000", "http://127.0.0.1:8000/v1"),
        ("http://127.0.0.1:8000/v1/", "http://127.0.0.1:8000/v1"),
        ("https://openrouter.ai/api", "https://openrouter.ai/api/v1"),
        ("https://me.openai.azure.com/", "https://me.openai.azure.com/openai/v1"),
        (
            "https://x.test/openai/deployments/d?api-version=1",
            "https://x.test/openai/deployments/d?api-version=1",
        ),
        (
            "https://generativelanguage.googleapis.com",
            "https://generativelanguage.googleapis.com/v1beta/openai",
        ),
    ],
)
def test_the_default_url_comes_from_the_upstream(upstream, url):
    assert base_url(Settings(upstream=upstream)) == url


def test_with_no_url_text_goes_nowhere():
    with pytest.raises(LlmguardError, match="--judge-url"):
        Judge(Settings(judge={"model": "gpt-4o"}))


@pytest.mark.parametrize("key", [None, "ours\n"])
async def test_nothing_from_openais_variables_reaches_another_judge(mock, judged, monkeypatch, key):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "canary")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: canary\nauthorization: canary")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{mock.root}/canary")
    await judged(api_key=key)
    assert "canary" not in str(mock.calls[0])
    assert mock.calls[0].headers.get("authorization") == (key and "Bearer ours")


async def test_our_calls_carry_a_mark_that_cannot_be_guessed(mock, judged):
    await judged()
    name, mark = MARK_HEADER.encode(), mock.calls[0].headers[MARK_HEADER].encode()
    assert own_call([(b"host", b"x"), (name, mark)])
    assert not any(own_call([(name, guess)]) for guess in (b"", b"1", b"\xff", mark[:-1]))


async def test_a_private_ca(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path("ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path("server.pem")
    with MockJudge(ssl_certfile="server.pem") as mock:
        async with Judge(mock.settings()) as judge:
            with pytest.raises(ModelUnavailable, match="ca_file"):
                await judge_once(judge, make_exchange())
        async with Judge(Settings(judge=mock.settings().judge, proxy={"ca_file": "ca.pem"})) as judge:
            assert (await judge_once(judge, make_exchange())).scores[0].value == 0.75


def test_the_sdk_is_not_imported_until_a_judge_is_opened():
    program = (
        "import sys; from llmguard.config import Settings; from llmguard.judge import Judge;"
        "Judge(Settings(upstream='http://127.0.0.1', judge={'model': 'gpt-4o'}));"
        "sys.exit(bool({'openai', 'genai_prices'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
