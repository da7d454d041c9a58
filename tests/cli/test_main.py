import os
import subprocess
from importlib.metadata import version
from pathlib import Path

import pytest

from tests.support.servers import LLMGUARD, clean_environment, run_cli


def test_the_version():
    done = run_cli("--version")
    assert (done.returncode, done.stdout) == (0, f"llmguard {version('llmguard')}\n")


@pytest.mark.parametrize("group", [[], ["golden"], ["drift"], ["judge"]])
def test_help_has_whole_summaries_and_loads_nothing_heavy(group):
    done = run_cli(*group, "-h", env={"COLUMNS": "80", "PYTHONPROFILEIMPORTTIME": "1"})
    summaries = done.stdout.partition("Commands:")[2]
    assert summaries and "..." not in summaries
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported and not imported & {"llmguard.config", "sqlalchemy", "numpy", "asyncio"}


def check_into(output, rows):
    Path("rows.jsonl").write_text('{"answer": "Fine."}\n' * rows)
    command = [*LLMGUARD, "check", "rows.jsonl", "--json"]
    return subprocess.run(command, stdout=output, stderr=subprocess.PIPE, text=True, env=clean_environment())


@pytest.mark.parametrize("rows", [1, 500])
def test_a_closed_pipe_is_quiet_and_is_no_failure_of_quality(rows):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe:
        done = check_into(pipe, rows)
    assert (done.returncode, done.stderr) == (141, "")


def test_output_that_cannot_be_written_is_named_and_is_no_failure_of_quality():
    Path("output").touch()
    with Path("output").open() as read_only:
        done = check_into(read_only, 1)
    assert (done.returncode, done.stderr) == (3, "llmguard: [Errno 9] Bad file descriptor\n")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("status", "there is no store"),
        ("export", "there is no store"),
        ("review", "there is no store"),
        ("backup", "there is no store"),
        ("golden export", "there is no store"),
        ("status --database sqlite:///folder", "folder is a folder"),
        ("golden import empty.jsonl", "empty.jsonl has no cases"),
        ("init --upstream http://localhost/v1/chat/completions", "leave out /chat/completions"),
    ],
)
def test_a_mistake_is_one_line_and_leaves_nothing_behind(line, message):
    Path("folder").mkdir()
    Path("empty.jsonl").touch()
    done = run_cli(*line.split())
    assert (done.returncode, done.stderr.count("\n")) == (2, 1) and message in done.stderr
    assert {path.name for path in Path().iterdir()} == {"folder", "empty.jsonl"}
