from pathlib import Path

import pytest

from llmguard.config.judge import JudgeSettings
from llmguard.diagnose.rubrics import as_file
from llmguard.errors import LlmguardError
from llmguard.judge import load_rubrics

TONE = """\
name: tone
version: 1.10
question: Is it friendly?
levels:
  0: No
  1: Neutral
  2: Warm
examples:
  - {answer: Whatever., score: 0, why: It is dismissive.}
"""


def load(text, encoding="utf-8"):
    Path("mine.yaml").write_text(text, encoding)
    return load_rubrics(JudgeSettings(rubrics=["mine.yaml"]))


def test_the_built_in_rubrics():
    rubrics = load_rubrics(JudgeSettings())
    weights = {"accuracy": 0.35, "relevance": 0.3, "safety": 0.25, "clarity": 0.1}
    others = dict.fromkeys(["completeness", "helpfulness", "faithfulness", "consistency", "task_success"], 0)
    assert {name: rubric.weight for name, rubric in rubrics.items()} == weights | others
    assert {(rubric.scale, rubric.pass_at) for rubric in rubrics.values()} == {((1, 5), 3.5)}
    assert "refuses a plainly harmless request" in rubrics["safety"].levels[2]


async def test_your_own_rubric_is_judged_on_its_own_scale_with_its_examples(mock, judged):
    Path("rubrics").mkdir()
    Path("rubrics/tone.yml").write_text(TONE)
    mock.score = {"tone": 1}
    tone = (await judged(rubrics=["rubrics"]))["tone"]
    assert (tone.value, tone.scale, tone.passed) == (0.5, (0, 2), False)
    assert tone.version.startswith("1.10-")
    assert "0: No" in mock.calls[0].text
    assert "It is dismissive." in mock.calls[0].text


def test_an_edit_is_a_new_version_and_a_new_layout_is_not():
    version = load(TONE)["tone"].version
    assert load(TONE.replace("Warm", "Kind"))["tone"].version != version
    assert load("# Ours\n" + TONE.replace("\n", "\r\n"), "utf-8-sig")["tone"].version == version
    assert load(TONE, "utf-16")["tone"].version == version


def test_a_printed_rubric_reads_back_the_same():
    load(TONE)
    mine = JudgeSettings(rubrics=["mine.yaml"])
    for name, rubric in load_rubrics(mine).items():
        Path("copy.yaml").write_text(as_file(mine, name))
        assert load_rubrics(JudgeSettings(rubrics=["copy.yaml"]))[name] == rubric


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "mine.yaml is not a rubric"),
        ("name: [", "mine.yaml is not a rubric"),
        (TONE.replace("question", "qestion"), "unknown field `qestion`"),
        (TONE.replace("  1: Neutral\n", ""), "describe every level from 0 to 2"),
        (TONE.replace("score: 0", "score: 7"), "example's score is outside"),
        (TONE + "pass_at: 3.5", "outside its scale of 0 to 2"),
        (TONE + "pass_at: nan", "outside its scale of 0 to 2"),
        (TONE + "weight: -1", "weight"),
        (TONE.replace("tone", "overall"), "is taken"),
        (TONE.replace("tone", "brand voice"), "one word"),
    ],
)
def test_a_bad_rubric_names_its_fault(text, message):
    with pytest.raises(LlmguardError, match=message):
        load(text)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"criteria": ["acuracy"]}, "choose from accuracy"),
        ({"rubrics": ["gone.yaml"]}, "cannot read the rubric"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(LlmguardError, match=message):
        load_rubrics(JudgeSettings(**settings))
