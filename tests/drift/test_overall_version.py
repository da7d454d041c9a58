from msgspec.structs import replace

from llmguard.config.judge import JudgeSettings
from llmguard.judge.overall import overall_version
from llmguard.judge.rubric import DEFAULT_CRITERIA, load_rubrics


def test_only_a_rubric_with_a_weight_starts_a_new_version_of_overall():
    rubrics = load_rubrics(JudgeSettings())
    default = [rubrics[name] for name in DEFAULT_CRITERIA]
    assert overall_version(default) == "b4c2a7"  # what existing stores hold
    assert overall_version([*default, rubrics["helpfulness"]]) == "b4c2a7"
    assert overall_version([*default, replace(rubrics["helpfulness"], weight=0.1)]) != "b4c2a7"
