"""Rubrics: what each criterion asks, and what each of its levels looks like."""

import hashlib
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import yaml
from msgspec import Meta, Struct, structs

from llmguard.config.judge import JudgeSettings
from llmguard.config.scope import is_everywhere
from llmguard.errors import LlmguardError
from llmguard.exchange import Exchange
from llmguard.score import Score, Source, from_points, to_points
from llmguard.text import folded

BUILT_IN = Path(__file__).with_name("rubrics")
OVERALL = "overall"
DEFAULT_CRITERIA = ("relevance", "accuracy", "completeness", "safety", "clarity", "faithfulness")
TASK_SUCCESS = "task_success"
# Part of every version. Raise it when a change to the prompt could move scores.
PROMPT_VERSION = 1
DEFAULT_PASS = 0.625  # 3.5 of 5
# The words for the levels of a pass-or-fail rubric, whose scale is 0 to 1.
PASS_FAIL = {"fail": 0, "pass": 1, "no": 0, "yes": 1, "false": 0, "true": 1}
SHORTEST_PASSAGE = 40  # characters; a shorter one could be in many answers
SCOPE = ("app", "model", "path", "tag")

Evidence = Literal["answer", "question", "context", "history", "reference", "tools"]
Text = Annotated[str, Meta(min_length=1)]


class Example(Struct, frozen=True, forbid_unknown_fields=True):
    answer: str
    score: int
    question: str = ""
    why: str = ""

    def shows(self, exchange: Exchange) -> bool:
        """Whether it was taken from this exchange, whole or as a long passage of the answer."""
        answer = exchange.choices[0].visible if exchange.choices else ""
        return _is_from(self.answer, answer) and (
            not self.question or _is_from(self.question, exchange.question)
        )


def _is_from(passage: str, text: str) -> bool:
    passage, text = folded(passage).strip(".… "), folded(text).strip(".… ")
    return passage == text or (len(passage) >= SHORTEST_PASSAGE and passage in text)


class Rubric(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    question: Text
    levels: dict[int, Text]
    version: str = "1"
    pass_at: float = 0.0
    weight: Annotated[float, Meta(ge=0, le=1e6)] = 0.0
    only_with: Literal["context", "history", "reference"] | None = None
    needs: tuple[Evidence, ...] = ()  # beside the answer, which every criterion needs
    examples: tuple[Example, ...] = ()
    of: Literal["answer", "conversation"] = "answer"  # what it scores
    by_claim: bool = False  # the judge's explanation goes through the answer claim by claim
    # Where it applies, as for a check rule.
    app: tuple[str, ...] = ()
    model: tuple[str, ...] = ()
    path: tuple[str, ...] = ()
    tag: tuple[str, ...] = ()

    @property
    def scale(self) -> tuple[int, int]:
        return min(self.levels), max(self.levels)

    @property
    def is_pass_fail(self) -> bool:
        return len(self.levels) == 2

    def level_name(self, level: int) -> str:
        return ("fail", "pass")[level == self.scale[1]] if self.is_pass_fail else str(level)

    def has_example(self, exchange: Exchange) -> bool:
        return any(example.shows(exchange) for example in self.examples)

    def carried_over(self, score: Score) -> float:
        """A score's points on this scale: its share of its own scale, or else a pass or a fail."""
        value = float(bool(score.passed)) if self.is_pass_fail else score.value or 0.0
        return round(to_points(value, self.scale), 6)

    def score(
        self,
        points: float,
        reason: str | None,
        judge: str,
        source: Source = "judge",
        quotes: tuple[str, ...] = (),
    ) -> Score:
        value, passed = from_points(points, self.scale), points >= self.pass_at
        return Score(
            self.name, source, "scored", value, passed, reason, self.version, judge, self.scale, quotes
        )

    def unscored(self, status: Literal["skipped", "failed"], reason: str, judge: str) -> Score:
        return Score(self.name, "judge", status, None, None, reason, self.version, judge, self.scale)


def digest(value: object) -> str:
    return hashlib.blake2b(msgspec.json.encode(value), digest_size=16).hexdigest()


def all_rubrics(settings: JudgeSettings) -> list[Rubric]:
    """The built-in rubrics, then the user's. Of those with one name, the last to cover an exchange counts."""
    rubrics: list[Rubric] = []
    for rubric in (rubric for path in (BUILT_IN, *settings.rubrics) for rubric in _read_all(path)):
        replaced = [other for other in rubrics if other.name == rubric.name and is_everywhere(rubric)]
        rubrics = [*(other for other in rubrics if other not in replaced), rubric]
    for setting in ("criteria", "pass_at", "weights"):
        for name in getattr(settings, setting) or ():
            require({rubric.name: rubric for rubric in rubrics}, name, f"judge.{setting}: ")
    return [_configured(rubric, settings) for rubric in rubrics]


def load_rubrics(settings: JudgeSettings) -> dict[str, Rubric]:
    """The last rubric of each name."""
    return {rubric.name: rubric for rubric in all_rubrics(settings)}


def with_rubrics(settings: JudgeSettings, files: Sequence[Path]) -> JudgeSettings:
    """The settings with these files in force too."""
    criteria = settings.criteria and [*settings.criteria, *(read_rubric(file).name for file in files)]
    return settings.model_copy(update={"rubrics": [*settings.rubrics, *files], "criteria": criteria})


def _configured(rubric: Rubric, settings: JudgeSettings) -> Rubric:
    name, (low, high) = rubric.name, rubric.scale
    if not low <= (line := settings.pass_at.get(name, rubric.pass_at)) <= high:
        raise LlmguardError(f"the pass line of {name}, {line:g}, is outside its scale of {low} to {high}")
    return structs.replace(rubric, pass_at=line, weight=settings.weights.get(name, rubric.weight))


def as_yaml(rubric: Rubric) -> str:
    """A file that reads back as this rubric."""
    fields = msgspec.to_builtins(rubric) | {"version": rubric.version.rpartition("-")[0]}
    unset = msgspec.to_builtins(Rubric("", "", {}, version="", pass_at=math.nan, weight=math.nan))
    given = {key: value for key, value in fields.items() if value != unset[key]}
    return yaml.safe_dump(given, sort_keys=False, allow_unicode=True, width=110).rstrip()


def live_criteria(settings: JudgeSettings, rubrics: Mapping[str, Rubric], of: str = "answer") -> list[str]:
    """What is scored when the caller names nothing, on answers or on whole conversations."""
    built_in = {file.stem for file in BUILT_IN.iterdir()}
    own = [name for name in rubrics if name not in built_in]
    names = settings.criteria or [*DEFAULT_CRITERIA, TASK_SUCCESS, *own]
    return [name for name in names if rubrics[name].of == of]


def require(rubrics: Mapping[str, Rubric], name: str, where: str = "") -> Rubric:
    if name not in rubrics:
        raise LlmguardError(
            f"{where}there is no rubric named {name!r}; choose from {', '.join(sorted(rubrics))}, "
            "or add your own file under judge.rubrics"
        )
    return rubrics[name]


def _read_all(path: Path) -> Iterator[Rubric]:
    if not path.is_dir():
        yield read_rubric(path)
    elif found := sorted(
        file for file in path.iterdir() if file.suffix.lower() in (".yaml", ".yml", ".json")
    ):
        yield from map(read_rubric, found)
    else:
        raise LlmguardError(f"the rubric folder {path} holds no .yaml file")


def read_rubric(path: Path) -> Rubric:
    try:
        with path.open("rb") as file:
            # Every value is read as text, so that `version: 1.10` and a level called `No` stay as written.
            fields = yaml.load(file, yaml.BaseLoader)
        rubric = msgspec.convert(_without_shorthand(fields), Rubric, strict=False)
    except OSError as error:
        raise LlmguardError(f"cannot read the rubric {path}: {error.strerror}") from None
    except (yaml.YAMLError, msgspec.ValidationError) as error:
        problem = " ".join(str(error).split())
        raise LlmguardError(
            f"{path} is not a rubric: {problem}. `llmguard rubrics clarity` prints one"
        ) from None
    if mistake := _problem(rubric):
        raise LlmguardError(f"{path}: {mistake}")
    levels = dict(sorted(rubric.levels.items()))
    # An edit is a new version even when its author forgets to say so.
    content = digest([PROMPT_VERSION, rubric.question, levels, rubric.examples, rubric.needs])
    return structs.replace(
        rubric,
        levels=levels,
        version=f"{rubric.version}-{content[:6]}",
        pass_at=rubric.pass_at if "pass_at" in fields else to_points(DEFAULT_PASS, rubric.scale),
    )


def _without_shorthand(fields: Any) -> Any:
    """Turns `pass` and `fail` into levels, and a single app, model, path or tag into a list."""
    if not isinstance(fields, dict):
        return fields

    def level(given: Any) -> Any:
        return PASS_FAIL.get(str(given).lower(), given)

    fields = fields | {key: [fields[key]] for key in SCOPE if isinstance(fields.get(key), str)}
    if isinstance(fields.get("levels"), dict):
        fields["levels"] = {level(key): text for key, text in fields["levels"].items()}
    for example in fields.get("examples") or ():
        if isinstance(example, dict) and "score" in example:
            example["score"] = level(example["score"])
    return fields


def _problem(rubric: Rubric) -> str | None:
    if not re.fullmatch(r"[\w-]{1,64}", rubric.name):
        return "the name must be one word of at most 64 letters, digits, - and _"
    if rubric.name == OVERALL:
        return f"the name {OVERALL} is taken by the weighted score"
    if len(rubric.levels) < 2:
        return "a rubric needs at least two levels"
    low, high = rubric.scale
    if len(rubric.levels) != high - low + 1:
        return f"describe every level from {low} to {high}"
    if any(example.score not in rubric.levels for example in rubric.examples):
        return f"an example's score is outside the scale of {low} to {high}"
    return None
