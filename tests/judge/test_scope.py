import json

import pytest

from llmguard.config.judge import JudgeSettings
from llmguard.judge import load_rubrics
from llmguard.judge.rubric import as_yaml, read_rubric
from tests.support.exchanges import make_exchange

POLITE = "name: polite\nquestion: Is it polite?\nlevels: {pass: It is polite., fail: It is rude.}\n"


@pytest.fixture
def file(tmp_path):
    def write(text, name="rubric.yaml"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("scope", "inside"),
    [
        ("app: shop*", {"app": "shop-eu"}),
        ("app: shop", {"app": "shop (env: staging)"}),
        ("model: [m1, m2]", {"model": "m2"}),
        ("tag: vip", {"tags": ("vip",)}),
    ],
)
async def test_a_rubric_scores_only_what_it_covers(mock, judged, file, scope, inside):
    mock.score, rubrics = {"polite": 1}, [file(POLITE + scope)]
    assert (await judged(make_exchange(**inside), rubrics=rubrics))["polite"].passed
    assert "polite" not in await judged(rubrics=rubrics)
    assert (await judged(criteria=["polite"], rubrics=rubrics))["polite"].status == "skipped"


async def test_a_scoped_rubric_replaces_a_built_in_one_only_where_it_applies(mock, judged, file):
    built_in = load_rubrics(JudgeSettings())["accuracy"]
    rubrics = [file(as_yaml(built_in).replace("correct?", "legally correct?") + "\napp: legal")]
    assert (await judged(rubrics=rubrics))["accuracy"].version == built_in.version
    assert (await judged(make_exchange(app="legal"), rubrics=rubrics))["accuracy"].version != built_in.version


@pytest.mark.parametrize(
    ("given", "passed"), [(1, True), (0, False), ("PASS", True), ("fail", False), (True, True)]
)
async def test_a_pass_or_fail_verdict(mock, judged, file, given, passed):
    mock.reply = lambda _: json.dumps({"polite": {"explanation": "So.", "score": given}})
    score = (await judged(criteria=["polite"], rubrics=[file(POLITE)]))["polite"]
    assert (score.value, score.passed) == (passed, passed)


@pytest.mark.parametrize(("level", "calls"), [(1, 1), (0, 2)])
async def test_only_a_failure_goes_to_the_stronger_model(mock, judged, file, level, calls):
    mock.score = level
    await judged(criteria=["polite"], rubrics=[file(POLITE)], strong_model="strong")
    assert len(mock.calls) == calls


def test_a_printed_rubric_reads_back_the_same(file):
    rubric = read_rubric(file(POLITE + "tag: vip\nexamples: [{answer: Go away., score: fail}]"))
    assert rubric.examples[0].score == 0
    assert read_rubric(file(as_yaml(rubric), "copy.yaml")) == rubric
