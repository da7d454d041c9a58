"""The rubrics in force, for people to read and copy."""

import msgspec
import yaml

from llmguard.config.judge import JudgeSettings
from llmguard.judge.rubric import live_criteria, load_rubrics, require
from llmguard.text import table


def listing(settings: JudgeSettings) -> str:
    rows = [("name", "version", "scale", "passes at", "weight", "judged")]
    rubrics = load_rubrics(settings)
    live = [*live_criteria(settings, rubrics), *live_criteria(settings, rubrics, of="conversation")]
    for name, rubric in rubrics.items():
        when = f"with {rubric.only_with}" if rubric.only_with else "always"
        when = "on conversations" if rubric.of == "conversation" else when
        scale = "{} to {}".format(*rubric.scale)
        judged = when if name in live else "no"
        rows.append((name, rubric.version, scale, f"{rubric.pass_at:g}", f"{rubric.weight:g}", judged))
    return table(rows)


def as_file(settings: JudgeSettings, name: str) -> str:
    rubric = require(load_rubrics(settings), name)
    fields = msgspec.to_builtins(rubric) | {"version": rubric.version.rpartition("-")[0]}
    given = {key: value for key, value in fields.items() if value not in (None, ())}
    return yaml.safe_dump(given, sort_keys=False, allow_unicode=True, width=110).rstrip()
