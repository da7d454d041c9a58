import pytest

from llmguard.findings.reasons import why_failed
from llmguard.score import Score
from tests.support.exchanges import make_exchange

FULL_MARKS = Score("overall", "judge", "scored", 1.0, True, None, "1")


def failing(name, source, reason=None):
    return Score(name, source, "scored", 0.0, False, reason, "1")


def test_an_admitted_gap_is_named_though_the_judge_gave_full_marks():
    exchange = make_exchange("I do not have information about that.", scores=[FULL_MARKS])
    assert why_failed(exchange) == ["The answer says that it lacks the information."]


@pytest.mark.parametrize(
    ("scores", "reasons"),
    [
        ([FULL_MARKS], []),
        ([FULL_MARKS, failing("overall", "human")], ["A reviewer failed it on overall."]),
        ([failing("feedback", "user", "Wrong price")], ["A user rated it badly: Wrong price"]),
        ([Score("feedback", "user", "skipped", None, None, "Slow", "1")], ["A user commented: Slow"]),
        (
            [failing("overall", "judge"), failing("accuracy", "judge", "Wrong year")],
            ["The judge failed it on accuracy: Wrong year"],
        ),
    ],
)
def test_each_failing_score_is_named_once(scores, reasons):
    assert why_failed(make_exchange("An answer.", scores=scores)) == reasons
