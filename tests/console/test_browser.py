"""The whole human loop in a real Chromium, against a real sidecar."""

import json
import re

import httpx2
import pytest
from playwright.sync_api import expect

from tests.support.browser import press
from tests.support.judge import MockJudge
from tests.support.servers import ADMIN_TOKEN, Sidecar, eventually
from tests.support.upstream import Upstream

MARKUP = '</textarea><script>document.title="ran"</script><img src="/pixel"> ![a](/pixel) {{ 7*7 }}'


@pytest.fixture
def sidecar(tmp_path):
    config = {"review": {"audit_rate": 0}, "drift": {"bucket_seconds": 1}}
    with (
        Upstream() as upstream,
        MockJudge(lambda call, _criterion: 1 if "Lyon" in call.answer else 5) as judge,
    ):
        upstream.script(f"It is Lyon. {MARKUP}", "I'm sorry, but I can't help with that.", "It is Rome.")
        flags = ("--judge-model", "judge", "--judge-url", judge.url, "--sample-rate", 1)
        with Sidecar(tmp_path, upstream.url, *flags, config=config) as sidecar:
            for country in ("France", "Spain", "Italy"):
                question = f"I am ana@gmail.com. What is the capital of {country}? {MARKUP}"
                body = {"model": "<b>model</b>", "messages": [{"role": "user", "content": question}]}
                headers = {"x-llmguard-app": "<i>app</i>"}
                httpx2.post(f"{sidecar.url}/v1/chat/completions", json=body, headers=headers, timeout=30)
            eventually(lambda: sidecar.metric("llmguard_review_queue_size") == 2)
            yield sidecar


def test_a_reviewer_signs_in_reviews_by_keyboard_and_promotes(sidecar, page):
    complaints, requested = [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("request", lambda request: requested.append(request.url))
    main = page.locator("main")
    assert len(sidecar.export("--queue", "review")) == 2

    page.goto(f"{sidecar.admin_url}/review")
    page.get_by_label("Admin token").fill(ADMIN_TOKEN)
    press(page, "Enter")
    page.get_by_label("Your name").fill("Ana")
    press(page, "Enter")
    expect(main).to_contain_text(f"It is Lyon. {MARKUP}")
    assert "1/5" not in page.content()

    press(page, "5")
    expect(page.get_by_role("status")).to_contain_text(re.compile(r"5/5\s+and the judge\s+1/5"))
    press(page, "u")
    expect(main).to_contain_text("It is Lyon.")
    for key, text in (("n", "2 cities mixed up"), ("c", "It is Paris.")):
        page.keyboard.press(key)
        page.keyboard.type(text)
        page.keyboard.press("Escape")
    page.keyboard.press("p")
    page.keyboard.press("Enter")  # on no button, it gives no score
    press(page, "1")

    expect(main).to_contain_text("stand-ins for [EMAIL_1]")
    asked = page.locator("[name=message-0]")
    asked.fill(asked.input_value().replace("[EMAIL_1]", "someone"))
    page.get_by_label("Category").fill("geography")
    press(page, "Enter")
    expect(main).to_contain_text("Promoted.")
    expect(main).to_contain_text("can't help with that")
    press(page, "s")
    expect(main).to_contain_text("Nothing is waiting for you")

    [case] = map(json.loads, sidecar.cli("golden", "export").stdout.splitlines())
    assert case["question"] == f"I am someone. What is the capital of France? {MARKUP}"
    assert (case["reference"], case["category"]) == ("It is Paris.", "geography")
    assert (case["origin"]["by"], case["origin"]["reason"]) == ("Ana", "2 cities mixed up")

    eventually(lambda: sidecar.admin.get("/api/overview").json()["apps"])
    reviewed = case["origin"]["exchange"]
    for path in ("/", "/exchanges", f"/exchanges/{reviewed}", "/golden", f"/golden/case?id={case['id']}"):
        assert page.goto(sidecar.admin_url + path).ok
        expect(main).to_contain_text("<b>model</b>" if path == "/" else "<script>")
        expect(main.locator("script, img, b, i")).to_have_count(0)
    assert page.goto(f"{sidecar.admin_url}/calibration").ok
    assert complaints == []
    assert all(url.startswith(sidecar.admin_url) and "pixel" not in url for url in requested)

    sidecar.process.kill()
    [human] = [s for row in sidecar.export() for s in row["scores"] if s["source"] == "human"]
    assert (human["value"], human["judge"]) == (0, "Ana")
