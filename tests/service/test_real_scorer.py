"""The cross-encoder of docs/scorers.md. It downloads a model, so opt in by naming one:

pip install sentence-transformers
REAL_CROSS_ENCODER=cross-encoder/nli-deberta-v3-small scripts/test tests/service/test_real_scorer.py -n0 -s
"""

import asyncio
import os

import pytest

from llmguard.config.judge import JudgeSettings
from llmguard.user_scorers import load_scorers
from tests.support.docs import example
from tests.support.exchanges import make_exchange

MODEL = os.environ.get("REAL_CROSS_ENCODER")


@pytest.mark.skipif(not MODEL, reason="set REAL_CROSS_ENCODER to a model of natural language inference")
@pytest.mark.timeout(1800)
def test_the_documented_cross_encoder_tells_a_grounded_answer_from_an_invented_one(tmp_path):
    code = example("scorers.md", "python")
    (tmp_path / "grounding.py").write_text(f"{code}\nMODEL = {MODEL!r}\n")
    (scorer,) = load_scorers(JudgeSettings(scorers=[f"{tmp_path}/grounding.py:grounded"], timeout=900))
    context = ("Shoes can be returned within 30 days. They must be unworn.",)
    answers = ("Shoes can be returned within 30 days.", "Worn shoes can be returned for a whole year.")

    async def score_all():
        return [await scorer.score(make_exchange(answer, context=context)) for answer in answers]

    scores = asyncio.run(score_all())
    print([score.value for score in scores])
    assert [score.passed for score in scores] == [True, False]
    assert scores[1].quotes == answers[1:]
