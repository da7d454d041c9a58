import re
from pathlib import Path

import pytest

from llmguard.checks.rule import Rule
from llmguard.config import Settings, load_settings
from llmguard.errors import LlmguardError
from llmguard.formats import FORMATS
from tests.support.servers import run_cli
from tests.support.upstream import request_for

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
        ("judge: gpt", "judge: must hold `key: value` lines"),
        ("upstream: localhost:8000", "in llmguard.yaml: upstream: must be a full http://"),
        ("upstream: http://localhost:eighty", "the port in the URL must be a number"),
        ("drift: {webhook: hooks}", "drift.webhook: must be a full http://"),
    ],
)
def test_a_mistake_in_the_file_is_named(text, message):
    FILE.write_text(text)
    with pytest.raises(LlmguardError, match=re.escape(message)):
        load_settings(judge={"model": None})


@pytest.mark.parametrize("name", FORMATS)
def test_an_endpoint_given_as_the_upstream_is_named(name):
    path, _ = request_for(name)
    with pytest.raises(LlmguardError, match="base URL; leave out") as raised:
        load_settings(upstream=f"http://localhost{path}")
    ending = re.search(r"leave out (\S+),", str(raised.value))[1]
    load_settings(upstream=f"http://localhost{path.removesuffix(ending)}")


def test_each_bad_value_says_where_it_was_set(monkeypatch):
    FILE.write_text("port: x\nadmin_port: x\njudge: {timeout: x, repeats: x}")
    monkeypatch.setenv("LLMGUARD_JUDGE_TIMEOUT", "y")
    with pytest.raises(LlmguardError) as raised:
        load_settings(port=-1, judge={"timeout": None})
    assert [line.partition(": Input")[0].strip() for line in str(raised.value).splitlines()[1:]] == [
        "port",
        "in llmguard.yaml: admin_port",
        "in LLMGUARD_JUDGE_TIMEOUT: judge.timeout",
        "in llmguard.yaml: judge.repeats",
    ]


@pytest.mark.parametrize("name", ["LLMGUARD_UPSTREAMS", "LLMGUARD_JUDGE"])
def test_a_variable_that_must_be_json_is_named(monkeypatch, name):
    monkeypatch.setenv(name, "plain")
    with pytest.raises(LlmguardError, match=f"^{name} holds a list or a mapping"):
        load_settings()


def test_a_variable_without_its_section_gets_a_warning(monkeypatch, caplog):
    monkeypatch.setenv("LLMGUARD_API_KEY", "key")
    assert load_settings() == Settings()
    assert "did you mean LLMGUARD_EVAL_API_KEY or LLMGUARD_JUDGE_API_KEY?" in caplog.text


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


def test_an_option_left_empty_is_an_error():
    FILE.write_text("checks:\n  rules:\n    - check: length\n      min_chars: 1\n      max_chars:\n")
    with pytest.raises(LlmguardError, match=r"in llmguard.yaml: checks.rules.0.max_chars: has no value"):
        load_settings()


PATHS = """
data_dir: data
database: sqlite:///store.db
proxy: {ca_file: ca.pem}
judge: {rubrics: [rubrics, /abs/tone.yaml]}
checks: {rules: ["own.py:calm", {check: "pkg.own:kind"}, {check: json, schema: schema.json}]}
eval: {target: "own.py:ask"}
"""


def test_paths_start_from_the_config_files_folder(monkeypatch):
    folder = Path("conf").absolute()
    folder.mkdir()
    for name, text in (("llmguard.yaml", PATHS), ("ca.pem", ""), ("schema.json", "{}")):
        (folder / name).write_text(text)
    settings = load_settings(Path("conf/llmguard.yaml"))
    own, module, schema = settings.checks.rules
    assert (settings.data_dir, settings.proxy.ca_file) == (folder / "data", folder / "ca.pem")
    assert settings.database.get_secret_value() == f"sqlite:///{folder}/store.db"
    assert settings.judge.rubrics == [folder / "rubrics", Path("/abs/tone.yaml")]
    assert (own.check, module.check) == (f"{folder}/own.py:calm", "pkg.own:kind")
    assert settings.eval.target == f"{folder}/own.py:ask"
    assert load_settings(Path("conf/llmguard.yaml"), data_dir=Path("flag")).data_dir == Path("flag")

    version = Rule(schema).version
    monkeypatch.chdir(folder)
    assert Rule(load_settings().checks.rules[2]).version == version


def test_a_path_that_only_the_working_folder_has_is_kept():
    for folder in ("conf", "data"):
        Path(folder).mkdir()
    Path("conf/llmguard.yaml").write_text("data_dir: data")
    assert load_settings(Path("conf/llmguard.yaml")).data_dir == Path("data")
