import asyncio
import os
import pty
import signal
import subprocess

import pytest

from llmguard.store import golden
from tests.support.reviews import JUDGE_REASON, Queue, failing
from tests.support.servers import LLMGUARD, clean_environment, run_cli


@pytest.fixture
def database(tmp_path):
    return f"sqlite:///{tmp_path / 'store.db'}"


def review(database, typed, *flags):
    return run_cli("review", "--database", database, *flags, input=typed, env={"LOGNAME": "ana"})


async def test_piped_lines_score_skip_undo_correct_and_promote(store, settings, database):
    queue = Queue(store, settings)
    first, second = await queue.add_judged(1), await queue.add_judged(2)
    skipped = await queue.add(failing("\x1b]0;title\x07[bold]\n=== Flagged"))
    unanswered = await queue.add(failing())

    done = review(database, "5\r\nu\n1 wrong city\n\nc Paris.\\nIn France.\np a classic\n2\ns")
    assert done.returncode == 0, done.stderr
    assert "Scored 2 as ana; 1 left." in done.stdout
    assert done.stdout.index(JUDGE_REASON) > done.stdout.index("Saved: 5.")
    assert "\x1b" not in done.stdout
    assert "[bold]\n  | === Flagged" in done.stdout
    assert [(s.points, s.reason, s.judge) for s in await queue.human_scores(first)] == [
        (1, "wrong city", "ana")
    ]
    assert [score.points for score in await queue.human_scores(second)] == [2]
    async with store.read() as connection:
        [case] = await golden.cases(connection)
    assert (case.reference, case.origin.exchange) == ("Paris.\nIn France.", second.id)
    # Both are free for others: the input ended with the second one open.
    assert {(await queue.reviews.next(name)).exchange.id for name in ("bo", "cy")} == {
        skipped.id,
        unanswered.id,
    }


async def test_a_bad_piped_line_stops_before_later_scores_land_on_the_wrong_items(store, settings, database):
    queue = Queue(store, settings)
    await queue.add(failing(), failing(), failing())
    done = review(database, "2\n7\n5\n", "--reviewer", "bo")
    assert done.returncode == 2
    assert "from 1 to 5" in done.stderr
    assert (await queue.reviews.progress("bo")).today == 1


async def test_an_empty_queue_is_no_error(store, database):
    await store.open()
    done = review(database, "3\n")
    assert (done.returncode, done.stdout.strip()) == (0, "Nothing is waiting for your review.")


async def test_at_a_terminal_a_typo_is_asked_again_and_ctrl_c_frees_the_item(store, settings, database):
    queue = Queue(store, settings)
    await queue.add(failing(), failing())
    keyboard, terminal = pty.openpty()
    command = [*LLMGUARD, "review", "--database", database, "--reviewer", "ana"]
    process = await asyncio.create_subprocess_exec(
        *command, stdin=terminal, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=clean_environment()
    )
    os.write(keyboard, b"x\n3\n")
    assert b"'x' is not a command" in await process.stdout.readuntil(b"Saved: 3.")
    await process.stdout.readuntil(b"\n> ")
    process.send_signal(signal.SIGINT)
    _, errors = await process.communicate()
    os.close(keyboard), os.close(terminal)
    assert b"Traceback" not in errors
    assert await queue.reviews.next("bo") is not None
