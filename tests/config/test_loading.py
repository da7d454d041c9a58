import re
from pathlib import Path

import pytest

from llmguard.config import Settings, load_settings
from llmguard.errors import LlmguardError
from tests.support.servers import run_cli

FILE = Path("llmguard.yaml")


def test_flags_go_before_variables_and_variables_before_the_file(monkeypatch):
    FILE.write_text("port: 1\nadmin_port: 1\nhost: file\njudge:\n  model: file\n  url: http://file\n")
    monkeypatch.setenv("LLMGUARD_PORT", "2")
    monkeypatch.setenv("LLMGUARD_ADMIN_PORT", "2")
    monkeypatch.setenv("LLMGUARD_JUDGE_API_KEY", "key")
    settings = load_settings(port=3, admin_port=None, judge={"model": "flag", "url": None})
    assert (settings.port, settings.admin_port, settings.host) == (3, 2, "file")
    judge = settings.judge
    assert (judge.model, judge.url, judge.api_key.get_secret_value()) == ("flag", "http://file", "key")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sampel_rate: 1", "unknown key `sampel_rate`; did you mean `sample_rate`?"),
        ("judge:\n  modle: x", "did you mean `judge.model`?"),
        ("judge_model: x", "did you mean `judge.model`?"),
        ("idle_timeout: 5", "did you mean `proxy.idle_timeout`?"),
        ("port: eighty", "port: Input should be a valid integer"),
        ("port: [", "line 1: not valid YAML"),
        ("- port", "must hold `key: value` lines"),
        ("judge: gpt", "judge: Input should be a valid dictionary"),
    ],
)
def test_a_mistake_in_the_file_is_named(text, message):
    FILE.write_text(text)
    with pytest.raises(LlmguardError, match=re.escape(message)):
        load_settings(judge={"model": None})


def test_a_missing_file_is_named():
    with pytest.raises(LlmguardError, match=r"cannot read the config other\.yaml"):
        load_settings(Path("other.yaml"))


def test_a_misspelt_variable_is_an_error_but_one_from_kubernetes_is_not(monkeypatch):
    for name in ("SERVICE_HOST", "SERVICE_PORT", "SERVICE_PORT_ADMIN", "PORT_8080_TCP", "WORKER_PORT"):
        monkeypatch.setenv(f"LLMGUARD_{name}", "1")
    monkeypatch.setenv("LLMGUARD_PORT", "tcp://10.0.0.1:8080")
    assert load_settings() == Settings()
    monkeypatch.setenv("LLMGUARD_JUDGE_APIKEY", "1")
    with pytest.raises(LlmguardError, match="did you mean LLMGUARD_JUDGE_API_KEY"):
        load_settings()


def test_init_writes_the_defaults_and_never_overwrites():
    assert run_cli("init", "--upstream", "http://localhost:9").returncode == 0
    assert load_settings() == Settings(upstream="http://localhost:9")
    FILE.write_text(re.sub(r"(?m)^( *)# (\w+: )", r"\1\2", FILE.read_text()))
    assert load_settings() == Settings(upstream="http://localhost:9")
    again = run_cli("init")
    assert (again.returncode, "exists already" in again.stderr) == (2, True)
