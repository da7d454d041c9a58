"""The rubrics in force, for people to read and copy."""

from llmguard.config.judge import JudgeSettings
from llmguard.judge.rubric import SCOPE, Rubric, all_rubrics, as_yaml, live_criteria, load_rubrics, require
from llmguard.text import table


def listing(settings: JudgeSettings) -> str:
    rows = [("name", "version", "scale", "passes at", "weight", "judged")]
    by_name = load_rubrics(settings)
    live = [*live_criteria(settings, by_name), *live_criteria(settings, by_name, of="conversation")]
    for rubric in all_rubrics(settings):
        scale = "pass or fail" if rubric.is_pass_fail else "{} to {}".format(*rubric.scale)
        line = rubric.scale[1] if rubric.is_pass_fail else rubric.pass_at
        judged = _when(rubric) if rubric.name in live else "no"
        rows.append((rubric.name, rubric.version, scale, f"{line:g}", f"{rubric.weight:g}", judged))
    return table(rows)


def _when(rubric: Rubric) -> str:
    conditions = ["on conversations"] if rubric.of == "conversation" else []
    conditions += [f"with {rubric.only_with}"] if rubric.only_with else []
    conditions += [f"for {key} {' or '.join(values)}" for key in SCOPE if (values := getattr(rubric, key))]
    return ", ".join(conditions) or "always"


def as_file(settings: JudgeSettings, name: str) -> str:
    return as_yaml(require(load_rubrics(settings), name))
