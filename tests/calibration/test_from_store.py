import asyncio
import itertools
import time
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from llmguard.calibration import printing, rejudging
from llmguard.calibration.worker import Calibration
from llmguard.errors import LlmguardError
from llmguard.llm.errors import BudgetSpent, ModelUnavailable
from llmguard.runtime import Runtime
from llmguard.score import Score
from llmguard.scoring.rejudge import RejudgeScorer, rejudge_now
from llmguard.scoring.worker import JudgeWorker
from llmguard.store import exchanges
from tests.support.calibration import CRITERION, calibrating, judge, review
from tests.support.judge import MockJudge, error
from tests.support.servers import Sidecar, eventually, run_cli
from tests.support.stages import stage_of

DAY = 86_400


def as_first_judged(call, _criterion):
    return int(call.answer.removeprefix("Level "))


@pytest.fixture
def mock():
    with MockJudge(as_first_judged) as mock:
        yield mock


@pytest.fixture
def runtime(settings, store, mock):
    return calibrating(settings, store, mock.url)


@pytest.fixture
async def audited(runtime):
    await judge(runtime, [3, 4, 5] * 4, audited=True)
    await review(runtime, lambda level: level)
    return runtime


def report(runtime):
    return stage_of(runtime, Calibration).report()


def gauge(runtime, name, **labels):
    return runtime.metrics.registry.get_sample_value(f"llmguard_calibration_{name}", labels)


def rejudge(runtime):
    return rejudge_now(runtime.store, runtime.settings)


@asynccontextmanager
async def working(runtime):
    """A worker, on a runtime of its own so that its metrics can be made again."""
    worker = JudgeWorker(Runtime(runtime.settings, runtime.store), RejudgeScorer)
    task = asyncio.create_task(worker.run())
    yield
    task.cancel()
    await asyncio.wait([task])
    await worker.close()


async def until_the_round_ends(runtime):
    async with asyncio.timeout(30):
        while (await report(runtime)).remaining is not None:
            await asyncio.sleep(0.05)
            await stage_of(runtime, Calibration).finish_round()


async def test_the_live_score_is_corrected_by_audit_labels_and_by_nothing_else(runtime):
    await judge(runtime, [3, 4, 5] * 10, audited=True)
    await judge(runtime, [5] * 9, weight=30)
    # Stored because they were bad, as feedback does it: reviewed too, but in no estimate.
    await judge(runtime, [1] * 5, audited=True, weight=None, probability=None)
    await review(runtime, lambda level: level - 1)

    found = (await report(runtime)).criteria[CRITERION]

    assert (found.labelled, found.judged, found.bias) == (30, 39, 1)
    assert found.judge_mean == pytest.approx(4.9)
    assert found.estimate.low < 3.9 < found.estimate.high
    assert found.estimate.mean == pytest.approx(3.9, abs=0.02)
    assert any("bias is +1.00" in warning for warning in found.warnings)
    assert gauge(runtime, "bias_points", criterion=CRITERION) == 1
    assert gauge(runtime, "human_score", criterion=CRITERION, stat="mean") == pytest.approx(0.725, abs=0.01)
    assert gauge(runtime, "kappa", criterion=CRITERION, raters="reviewers", weights="plain") is None


async def test_old_labels_show_agreement_but_not_todays_score(runtime):
    await judge(runtime, [3, 4, 5], audited=True, time=time.time() - 45 * DAY)
    await review(runtime, lambda level: level)
    await judge(runtime, [4])
    found = (await report(runtime)).criteria[CRITERION]
    assert (found.kappa, found.labelled, found.judged, found.estimate.mean) == (1, 3, 1, None)


async def test_a_new_judge_starts_afresh(audited):
    await judge(audited, [5, 5], model="judge-b")
    found = await report(audited)
    assert (found.criteria[CRITERION].labelled, found.criteria[CRITERION].judged) == (0, 2)
    assert "no human labels yet" in printing.of_store(found)


async def test_the_judges_scores_are_lined_up_with_feedback(runtime):
    batch = await judge(runtime, [5, 5, 3, 3, 2])
    async with runtime.store.write() as connection:
        for exchange, liked in zip(batch, [True, True, True, False, False], strict=True):
            await runtime.add_scores(
                connection, exchange, [Score("feedback", "user", "scored", float(liked), liked, None)], None
            )
    found = (await report(runtime)).feedback[CRITERION]
    assert (found.liked, found.liked_mean, found.disliked_mean) == (3, pytest.approx(13 / 3), 2.5)
    assert found.concordance == pytest.approx(5.5 / 6)


async def test_a_judge_that_changed_is_told_from_a_product_that_changed(audited, mock):
    await judge(audited, [3] * 5)
    await rejudge(audited)
    steady = await report(audited)
    assert (steady.warnings, steady.rounds[0].self_agreement, len(mock.calls)) == ([], 1, 24)

    mock.score = lambda call, criterion: as_first_judged(call, criterion) - 1
    await rejudge(audited)
    harsher = await report(audited)
    shift = harsher.rounds[0].criteria[CRITERION]
    assert (shift.before, shift.after, shift.bias, shift.changed) == (4, 3, -1, True)
    assert "The judge has changed (its settings are the same)" in printing.of_store(harsher)
    assert gauge(audited, "judge_changed") == 1
    assert harsher.criteria == steady.criteria

    await rejudge(audited)
    assert (await report(audited)).warnings == []


async def test_a_noisy_judge_is_warned_of_but_has_not_changed(audited, mock):
    audited.settings.judge.concurrency, levels = 1, itertools.cycle([3, 5])
    mock.score = lambda _call, _criterion: next(levels)
    await rejudge(audited)
    (warning,) = (await report(audited)).warnings
    assert "agrees with itself only 0%" in warning


async def test_bad_replies_and_outages_are_no_verdict_on_the_judge(audited, mock):
    mock.reply = lambda _call: error(503)
    with pytest.raises(ModelUnavailable):
        await rejudge(audited)
    assert ((found := await report(audited)).rounds, found.remaining) == ([], 12)

    mock.reply = lambda _call: "I would rather not say."
    await rejudge(audited)
    found = await report(audited)
    assert found.rounds[0].criteria == {}
    assert "too few usable scores" in printing.of_store(found)


async def test_a_round_keeps_to_the_budget_and_workers_finish_it_together(audited, mock):
    audited.settings.judge.daily_calls, audited.settings.judge.concurrency = 10, 1
    with pytest.raises(BudgetSpent):
        await rejudge(audited)
    assert (len(mock.calls), (await report(audited)).remaining) == (10, 7)

    audited.settings.judge.daily_calls = 100
    async with working(audited), working(calibrating(audited.settings, audited.store, mock.url)):
        await until_the_round_ends(audited)

    found = await report(audited)
    assert (len(mock.calls), found.remaining, len(found.rounds)) == (24, None, 1)


async def test_a_round_comes_each_month(audited, mock):
    async def rounds_after(days):
        await rejudging.start_when_due(audited.store, audited.settings, time.time() + days * DAY)
        async with working(audited):
            await until_the_round_ends(audited)
        return len((await report(audited)).rounds)

    assert [await rounds_after(days) for days in (0, 29, 31, 29)] == [0, 0, 1, 1]
    audited.settings.calibration.rejudge_days = 0
    assert await rounds_after(100) == 1


async def test_too_few_labels_cost_nothing(runtime, mock):
    await judge(runtime, [4] * 3, audited=True)
    await review(runtime, lambda level: level)
    await stage_of(runtime, Calibration).schedule()
    with pytest.raises(LlmguardError, match=r"takes 10 audited exchanges.* there are 3"):
        await rejudge(runtime)
    assert mock.calls == []


async def test_a_commands_calls_carry_the_shared_mark_and_reach_a_workers_metrics(audited, database):
    """The judge is reached through the proxy, which would store any call that it did not know for ours."""
    with MockJudge() as mock:
        flags = ("--database", database, "--judge-model", "gpt-4o-mini")
        proxy = Sidecar(Path(), mock.root, *flags, "--sample-rate", 1, env={"LLMGUARD_WORKER": "false"})
        with proxy:
            eventually(lambda: proxy.metric("llmguard_judge_state", state="stopped"))
            done = run_cli("calibrate", "--rejudge", *flags, "--judge-url", f"{proxy.url}/v1")
            assert done.returncode == 0, done.stderr
            eventually(lambda: proxy.metric("llmguard_judge_calls_total") == 24)
            cost = sum(len(call.text) // 4 * 0.15 + 100 * 0.6 for call in mock.calls) / 1e6
            assert proxy.metric("llmguard_judge_cost_dollars_total") == pytest.approx(cost)
    async with audited.store.read() as connection:
        assert len([exchange async for exchange in exchanges.scan(connection)]) == 12


async def test_the_report_opens_with_a_sentence_and_names_the_judge(runtime):
    await judge(runtime, [2, 3, 4, 5, 5] * 8, audited=True)
    await judge(runtime, [2, 3, 4, 5, 5] * 40)
    await review(runtime, lambda level: level - (level == 3) - (level == 4))
    found = await report(runtime)
    assert found.summary.startswith("The judge agrees well with your reviewers, and scores 0.4 too high.")
    assert (found.judge, found.notes) == ("judge-a", [])


async def test_the_sentence_claims_no_bias_that_the_correction_does_not_support(runtime):
    await judge(runtime, [4, 5, 5, 5, 5], audited=True)
    await judge(runtime, [4] * 20)
    await review(runtime, lambda level: 3 if level == 4 else 5)
    found = await report(runtime)
    criterion = found.criteria[CRITERION]
    assert criterion.bias == pytest.approx(0.2)
    assert criterion.traffic_bias.mean == pytest.approx(4.16 - 4.6)
    assert "and shows no clear bias." in found.summary


async def test_labels_of_an_earlier_judge_are_said_to_be_so(audited):
    audited.settings.judge.model = "judge-b"
    assert "of an earlier judge, judge-a" in (await report(audited)).notes[0]
    await judge(audited, [4], model="judge-b")
    found = await report(audited)
    assert (found.judge, found.criteria[CRITERION].labelled) == ("judge-b", 0)
    assert "12 labels of an earlier judge, judge-a" in found.notes[0]
