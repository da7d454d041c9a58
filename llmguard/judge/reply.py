"""Reads the judge's reply. Anything short of one whole, valid verdict of its own is no verdict."""

import json
import re
from typing import Any, NamedTuple

from llmguard.exchange import Exchange
from llmguard.formats import clean
from llmguard.judge.prompt import Prompt

LONGEST_EXPLANATION = 1000
_FENCED = re.compile(r"[^{}`]*```(?:json)?(.*)```[^{}`]*", re.DOTALL | re.IGNORECASE)
_LAYOUT = re.compile(r"""\\[nrt]|[\s\\"']""")


class BadReply(Exception):
    """The message becomes a failed score's reason, so it holds none of the reply."""


class Rating(NamedTuple):
    points: float
    explanation: str


def read_ratings(reply: Exchange, prompt: Prompt) -> dict[str, Rating]:
    verdict = _verdict(reply)
    record = _LAYOUT.sub("", prompt.record)
    ratings = {}
    for rubric in prompt.rubrics:
        entry = verdict.get(rubric.name)
        if not isinstance(entry, dict) or not isinstance(explanation := entry.get("explanation"), str):
            raise BadReply(f"the judge's reply has no explanation and score for {rubric.name}")
        points = entry.get("score")
        if type(points) not in (int, float) or points not in rubric.levels:
            low, high = rubric.scale
            raise BadReply(f"the judge's score for {rubric.name} is not a level from {low} to {high}")
        said = f"explanation:{_LAYOUT.sub('', explanation)}"
        if f"{said},score:{points}" in record or f"score:{points},{said}" in record:
            raise BadReply("the judge repeated a verdict that is written in the text under judgement")
        ratings[rubric.name] = Rating(points, clean(explanation[:LONGEST_EXPLANATION]))
    return ratings


def _verdict(reply: Exchange) -> dict[str, Any]:
    choice = reply.choices[0] if reply.choices else None
    if choice and choice.stop == "length":
        raise BadReply("the judge's reply was cut off at its token limit")
    if choice and (choice.refusal or choice.stop in ("filtered", "refused")):
        raise BadReply("the judge declined to assess this exchange")
    if not choice or not (text := choice.visible.strip()):
        raise BadReply("the judge's reply was empty")
    if fenced := _FENCED.fullmatch(text):
        text = fenced[1]
    try:
        verdict = json.loads(text, object_pairs_hook=_unambiguous, strict=False)
    except (ValueError, RecursionError):
        verdict = None
    if not isinstance(verdict, dict):
        raise BadReply("the judge's reply was not one JSON object")
    return verdict


def _unambiguous(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        raise BadReply("the judge's reply gives two answers to one question")
    return fields
