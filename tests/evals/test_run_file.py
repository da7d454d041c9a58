import json
import os
from pathlib import Path

import pytest

from llmguard.errors import LlmguardError
from llmguard.evals.files import write_atomically
from llmguard.evals.run import case_record, read_recorded, read_run, write_run
from tests.support.evals import graded, run_rows

FORMAT_1 = Path(__file__).with_name("run-format-1.json")


def test_the_first_format_still_opens_whole():
    """Never write this fixture again: it stands for the baselines that users have committed."""
    run = read_run(FORMAT_1)
    assert (run.verdict, run.metrics["accuracy"].mean, run.labels) == ("fail", 3.5, {"index": "v2"})
    assert [(case.id, case.promoted, case.always_fails) for case in run.cases] == [
        ("q0", False, False),
        ("q1", True, True),
    ]
    attempts = read_recorded(FORMAT_1).attempts
    write_run(Path("again.json"), run, [case_record(case, attempts(case.id)) for case in run.cases])
    written = json.loads(Path("again.json").read_bytes())
    assert written["spend"].pop("estimated") == 0
    assert written.pop("judge_test") is None
    assert written["yardstick"].pop("built_ins")["revision"] == "1"
    assert written["yardstick"].pop("own_versions") == []
    assert written["yardstick"].pop("scorers") == {}
    assert written == json.loads(FORMAT_1.read_bytes())


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: "", "is not a run file"),
        (lambda text: "[1, 2]", "is not a run file"),
        (lambda text: '{"verdict": "pass", "metrics": {}}', "is not a run file"),
        (lambda text: text[:-20], "cut short"),
        (lambda text: text.replace('"llmguard_run":1', '"llmguard_run":2'), "newer llmguard"),
        (lambda text: text.replace('"gates"', '"other"'), "gates"),
        (lambda text: text.replace('"id":"q1"', '"id":"q0"'), "same id"),
        (lambda text: text.replace('"values":{', '"values":{"new":1,'), "does not describe"),
    ],
)
def test_a_file_that_is_not_a_whole_run_says_so(damage, cause):
    Path("run.json").write_text(damage(FORMAT_1.read_text()))
    with pytest.raises(LlmguardError, match=cause):
        read_run(Path("run.json"))


def test_a_run_file_survives_reformatting():
    text = json.dumps(json.loads(FORMAT_1.read_text()), indent=2, sort_keys=True)
    Path("run.json").write_text(text, "utf-8-sig", newline="\r\n")
    assert read_run(Path("run.json")) == read_run(FORMAT_1)


def test_a_failed_write_leaves_the_earlier_file():
    def parts():
        yield b"half"
        raise OSError(28, "No space left on device")

    Path("run.json").write_text("earlier")
    with pytest.raises(LlmguardError, match="No space left"):
        write_atomically(Path("run.json"), parts())
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("run.json", "earlier")]


async def test_a_pipe_is_written_to_and_not_replaced():
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    await run_rows(graded([5]), spec={"out": Path("pipe")})
    assert json.loads(os.read(reader, 1 << 16))["verdict"] == "pass"
    os.close(reader)
