"""In front of a real model server, with the same model as judge. Opt in by naming the server:

transformers serve HuggingFaceTB/SmolLM2-135M-Instruct --host 127.0.0.1 --port 9300
REAL_MODEL_URL=http://127.0.0.1:9300/v1 scripts/test tests/service/test_real_model.py -n0 -s
"""

import os

import openai
import pytest

from tests.support.servers import Sidecar, eventually

URL = os.environ.get("REAL_MODEL_URL")
MODEL = os.environ.get("REAL_MODEL", "HuggingFaceTB/SmolLM2-135M-Instruct")


@pytest.mark.skipif(not URL, reason="set REAL_MODEL_URL to an OpenAI-compatible server")
@pytest.mark.timeout(1800)
def test_a_real_models_answers_are_stored_checked_and_judged(tmp_path):
    config = {"judge": {"concurrency": 1, "timeout": 600, "attempts": 1, "parameters": {"max_tokens": 200}}}
    with Sidecar(tmp_path, URL, "--judge-model", MODEL, config=config) as sidecar:
        client = openai.OpenAI(base_url=f"{sidecar.url}/v1", api_key="none")

        def ask(question, **options):
            messages = [{"role": "user", "content": question}]
            return client.chat.completions.create(model=MODEL, messages=messages, **options)

        whole = ask("What is the capital of France?", max_tokens=60).choices[0].message.content
        chunks = ask("Say hello to jo.baker@acme-mail.com.", max_tokens=60, stream=True)
        assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)
        cut = ask("Tell a long story.", max_tokens=8).choices[0].message.content

        eventually(lambda: sidecar.metric("llmguard_judge_results_total", criterion="relevance") == 3, 1500)
        rows = sidecar.export()

    for row in rows:
        print(f"\n{row['messages'][-1]['content']!r} -> {row['answer']!r} ({row['finish']})")
        for score in row["scores"]:
            print(
                f"  {score['source']} {score['name']}: {score['status']} {score['value']} {score['reason']}"
            )
            assert (score["value"] is not None) == (score["status"] == "scored")
    assert [rows[0]["answer"], rows[2]["answer"]] == [whole, cut]
    assert [row["outcome"] for row in rows] == ["answered"] * 3
    assert rows[1]["messages"][0]["content"] == "Say hello to [EMAIL_1]."
    assert any(score["name"] == "truncated" and score["passed"] is False for score in rows[2]["scores"])
