import pytest
from pydantic import ValidationError

from llmguard.config.judge import JudgeSettings
from llmguard.errors import LlmguardError
from llmguard.user_scorers import load_scorers
from tests.support.exchanges import make_exchange


@pytest.fixture
def scorer(tmp_path):
    def load(code, timeout=30, **settings):
        (tmp_path / "mine.py").write_text(f"import asyncio\n{code}")
        scorers = [{"function": f"{tmp_path}/mine.py:rate"} | settings]
        return load_scorers(JudgeSettings(scorers=scorers, timeout=timeout))[0]

    return load


@pytest.mark.parametrize(
    ("returned", "expected"),
    [
        ("0.75", ("scored", 0.75, True)),
        ("False", ("scored", 0, False)),
        ("None", ("skipped", None, None)),
        ("float('nan')", ("failed", None, None)),
        ("7", ("failed", None, None)),
        ("'good'", ("failed", None, None)),
        ("1 / 0", ("failed", None, None)),
    ],
)
@pytest.mark.parametrize("kind", ["def", "async def"])
async def test_what_a_function_returns(scorer, kind, returned, expected):
    score = await scorer(f"{kind} rate(answer): return {returned}").score(make_exchange())
    assert (score.name, score.source) == ("rate", "judge")
    assert (score.status, score.value, score.passed) == expected


async def test_it_is_given_what_it_names_and_may_quote(scorer):
    code = "def rate(question, context): return dict(score=2, reason=context[0], quotes=['Paris', 'Rome'])"
    score = await scorer(code, scale=[1, 5]).score(make_exchange(context=("A passage.",)))
    assert (score.points, score.passed, score.reason, score.quotes) == (2, False, "A passage.", ("Paris",))


async def test_one_that_hangs_fails_and_one_out_of_scope_is_not_called(scorer):
    hanging = scorer("async def rate(answer): await asyncio.Event().wait()", timeout=0.01, app="shop")
    assert await hanging.score(make_exchange()) is None
    assert "judge.timeout" in (await hanging.score(make_exchange(app="shop"))).reason


def test_one_that_cannot_work_is_an_error_at_start(scorer):
    with pytest.raises(LlmguardError, match="already the name"):
        scorer("def rate(answer): pass", name="accuracy")
    with pytest.raises(ValidationError, match="from low to high"):
        scorer("def rate(answer): pass", scale=[5, 1])
