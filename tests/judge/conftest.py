import pytest

from llmguard.judge import Judge
from llmguard.llm.spend import Meter
from tests.support.exchanges import make_exchange
from tests.support.judge import MockJudge


@pytest.fixture(scope="session")
def judge_server():
    with MockJudge() as mock:
        yield mock


@pytest.fixture
def mock(judge_server):
    judge_server.reset()
    return judge_server


@pytest.fixture
def judged(mock):
    """Scores one exchange through the mock, and gives the scores by name."""

    async def score(exchange=None, criteria=None, **settings):
        async with Judge(mock.settings(**settings)) as judge:
            scores = await judge.evaluate(judge.prepare(exchange or make_exchange(), criteria), Meter())
        return {score.name: score for score in scores}

    return score
