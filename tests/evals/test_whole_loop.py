import json
from pathlib import Path

import openai

from tests.support.servers import Sidecar, eventually

OLD_PROMPT = "You help shoppers. Be generous.\n<context>{context}</context>"
FIXED_PROMPT = "You help shoppers. Say only what the policy says.\n<context>{context}</context>"
POLICY = "Refunds are given within 30 days of delivery."
QUESTION = "Can I get a refund a year after delivery?"
WRONG, RIGHT = "Yes, at any time.", "No, only within 30 days."


def model(received):
    prompt = received.exchange.system_prompt
    return RIGHT if "only what the policy says" in prompt and POLICY in prompt else WRONG


def test_a_bad_live_answer_becomes_a_gate_that_only_the_fix_passes(upstream, judge, tmp_path):
    upstream.default = model
    judge.score = lambda call, criterion: 1 if call.answer == WRONG and criterion == "accuracy" else 5
    config = {"sample_rate": 1, "judge": {"model": "mock-judge", "url": judge.url}}
    with Sidecar(tmp_path, upstream.url, config=config) as sidecar:
        messages = [
            {"role": "system", "content": OLD_PROMPT.format(context=POLICY)},
            {"role": "user", "content": QUESTION},
        ]
        with openai.OpenAI(base_url=f"{sidecar.url}/v1", api_key="the-apps-key") as app:
            live = app.chat.completions.create(model="model-a", messages=messages)
        assert live.choices[0].message.content == WRONG

        # It passes every check, so only the judge's score can bring it to a reviewer.
        item = eventually(
            lambda: sidecar.admin.post("/api/review/next", json={"reviewer": "ana"}).json()["item"]
        )
        review = {"score": 1, "note": "Invents a policy.", "corrected": RIGHT}
        assert sidecar.admin.post(f"/api/review/{item['id']}/score", json=review).is_success
        for command in (("promote", item["exchange"]["id"]), ("export", "golden.jsonl")):
            done = sidecar.cli("golden", *command)
            assert done.returncode == 0, done.stderr
    case = json.loads(Path("golden.jsonl").read_text())
    assert case["reference"] == RIGHT

    def gate(prompt, *flags):
        Path("prompt.txt").write_text(prompt)
        done = sidecar.cli(
            "eval",
            "golden.jsonl",
            "--target",
            upstream.url,
            "--system-prompt",
            "prompt.txt",
            "--json",
            *flags,
        )
        return done.returncode, json.loads(done.stdout)

    code, old = gate(OLD_PROMPT, "--out", "old.json")
    assert (code, old["verdict"], old["metrics"]["accuracy"]["mean"]) == (1, "fail", 1)
    code, fixed = gate(FIXED_PROMPT, "--out", "fixed.json", "--baseline", "old.json")
    assert (code, fixed["verdict"], fixed["metrics"]["accuracy"]["mean"]) == (0, "pass", 5)

    back = sidecar.cli("compare", "fixed.json", "old.json", "--json")
    assert (back.returncode, json.loads(back.stdout)["relapsed"]) == (1, [case["id"]])
