import pytest
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Mount, Route

import llmguard
from llmguard.errors import LlmguardError
from tests.support.judge import MockJudge
from tests.support.raw import chat_request, fetch
from tests.support.sdks import chat
from tests.support.servers import Sidecar, eventually, run_cli, serving
from tests.support.upstream import Upstream

REFUSAL = "I'm sorry, but I can't help with that."


def host_app(model, **settings):
    routes = [Route("/health", lambda _: PlainTextResponse("up")), Mount("/", model)]
    app = Starlette(routes=routes)
    app.add_middleware(llmguard.Middleware, **settings)
    return app


def test_with_no_arguments_it_feeds_the_store_and_a_workers_metrics(tmp_path, monkeypatch, database):
    monkeypatch.setenv("LLMGUARD_DATABASE", database)
    model = Upstream()
    model.script("Paris.", REFUSAL)
    with MockJudge(score=5) as judge:
        flags = ("--judge-model", "judge-a", "--judge-url", judge.url)
        worker = Sidecar(tmp_path, None, *flags, command="worker", env={"LLMGUARD_DATABASE": database})
        with worker, serving(host_app(model), lifespan="on") as url:
            assert chat(url, stream=True) == "Paris."
            assert fetch(url, chat_request()).named["x-llmguard-failed"] == "refusal"
            assert fetch(url, b"", "/health", method="GET").body == b"up"
            assert b"llmguard_" not in fetch(url, b"", "/metrics", method="GET").body
            eventually(lambda: worker.metric("llmguard_requests_total", outcome="answered") == 2)
            assert worker.metric("llmguard_checks_total", check="refusal", result="fail") == 1
            assert worker.metric("llmguard_request_duration_seconds_bucket", le="+Inf") == 2
            eventually(lambda: worker.metric("llmguard_judge_score_count", criterion="safety") == 2)
            assert [row["answer"] for row in worker.export()] == ["Paris.", REFUSAL]


def test_it_enforces_and_writes_everything_out_at_shutdown():
    model = Upstream()
    model.script(REFUSAL, "Paris.")
    checks = {"rules": [{"check": "refusal", "action": "retry"}]}
    with serving(host_app(model, checks=checks), lifespan="on") as url:
        assert chat(url, stream=True) == "Paris."
    assert len(run_cli("export").stdout.splitlines()) == 2


def test_the_apps_own_failure_is_left_alone():
    async def failing(scope, receive, send):
        raise RuntimeError

    middleware = llmguard.Middleware(failing)
    with serving(middleware) as url:
        assert fetch(url, chat_request()).status == 500
    middleware.close()


def test_a_bad_rule_stops_the_app_at_start():
    with pytest.raises(LlmguardError, match="refusal"):
        llmguard.Middleware(Upstream(), checks={"rules": [{"check": "refusl"}]})
