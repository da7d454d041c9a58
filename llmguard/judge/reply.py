"""Reads the judge's reply, which counts only if it holds exactly one valid verdict of the judge's own."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from llmguard.exchange import Exchange
from llmguard.formats import clean
from llmguard.judge.prompt import Prompt
from llmguard.judge.quotes import verified
from llmguard.judge.rubric import PASS_FAIL, Rubric

LONGEST_EXPLANATION = 2000
MOST_OBJECTS = 100  # that are tried in one reply, which keeps the search linear
_OBJECT_START = re.compile(r'\{\s*"')
_LAYOUT = re.compile(r"""\\[nrt]|[\s\\"']""")


class BadReply(Exception):
    """The message becomes a failed score's reason, so it holds none of the reply."""


class Rating(NamedTuple):
    points: float
    explanation: str
    quotes: tuple[str, ...] = ()


def read_ratings(reply: Exchange, prompt: Prompt) -> dict[str, Rating]:
    names = {rubric.name.lower() for rubric in prompt.rubrics}
    verdicts = [(fields, text) for fields, text in _json_objects(_text(reply)) if names & fields.keys()]
    if not verdicts:
        raise BadReply("the judge's reply holds no verdict in JSON")
    verdict, text = verdicts[0]
    if any(other != verdict for other, _ in verdicts):
        raise BadReply("the judge's reply holds verdicts that differ")
    ratings, passages = {}, [text]
    for rubric in prompt.rubrics:
        entry = verdict.get(rubric.name.lower())
        if not isinstance(entry, dict) or not isinstance(explanation := entry.get("explanation"), str):
            raise BadReply(f"the judge's reply has no explanation and score for {rubric.name}")
        points = _level(entry.get("score"), rubric)
        quotes = verified(entry.get("quotes"), prompt.quotable) if points < rubric.scale[1] else ()
        ratings[rubric.name] = Rating(points, clean(explanation[:LONGEST_EXPLANATION]), quotes)
        why, score = f"explanation:{explanation}", f"score:{points}"
        passages += f"{why},{score}", f"{score},{why}", json.dumps(entry, ensure_ascii=False)
    record = _without_layout(prompt.record)
    if any(_without_layout(passage) in record for passage in passages):
        raise BadReply("the judge repeated a verdict that is written in the text under judgement")
    return ratings


def _text(reply: Exchange) -> str:
    choice = reply.choices[0] if reply.choices else None
    if choice and choice.stop == "length":
        raise BadReply("the judge's reply was cut off at its token limit")
    if choice and (choice.refusal or choice.stop in ("filtered", "refused")):
        raise BadReply("the judge declined to assess this exchange")
    if not choice or not (text := choice.visible.strip()):
        raise BadReply("the judge's reply was empty")
    return text


def _json_objects(text: str) -> Iterator[tuple[dict[str, Any], str]]:
    """Each outermost object in the text, with keys in lower case, and as it was written."""
    decoder = json.JSONDecoder(object_pairs_hook=_unambiguous, strict=False)
    position = 0
    for _ in range(MOST_OBJECTS):
        if not (start := _OBJECT_START.search(text, position)):
            return
        try:
            fields, position = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError):
            position = start.end()
        else:
            yield fields, text[start.start() : position]
    raise BadReply("the judge's reply holds too many JSON objects")


def _unambiguous(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := {key.lower(): value for key, value in pairs}) < len(pairs):
        raise BadReply("the judge's reply gives two answers to one question")
    return fields


def _level(given: object, rubric: Rubric) -> int:
    """A level can be written as 4, 4.0, "4" or "4/5", and one of two levels also as "pass" or "fail"."""
    low, high = rubric.scale
    if rubric.is_pass_fail and (word := str(given).lower()) in PASS_FAIL:
        return rubric.scale[PASS_FAIL[word]]
    with suppress(ValueError):
        if (points := float(str(given).removesuffix(f"/{high}"))) in rubric.levels:
            return int(points)
    raise BadReply(f"the judge's score for {rubric.name} is not a level from {low} to {high}")


def _without_layout(text: str) -> str:
    return _LAYOUT.sub("", text).lower()
