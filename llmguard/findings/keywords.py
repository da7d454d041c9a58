"""The few phrases that set some texts apart from others, in languages with or without spaces."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import groupby, pairwise

from llmguard.text import folded

MOST_PHRASES = 3
MOST_TEXTS = 2000
LONGEST_WORD = 30
LONGEST_UNSPACED = 6  # characters
WEAKEST = 0.3  # a phrase's score, as a share of the best one's

# An id or a code, with any digit in it; or a number, even where no space sets it off.
NUMBERED = re.compile(r"(?<![\w-])(?=[\w-]{0,80}\d)[\w-]+(?:[.,:/]\d[\w-]*)*", re.ASCII)
# Thai, Lao, Myanmar, Khmer, kana and Han.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
# In other languages such words stay out only by being as common in the other texts.
_FILLER = re.compile(
    "about|am|an|and|any|are|as|at|be|been|but|by|can|could|did|didn|do|does|doesn|don|for|from|get|had|has"
    "|have|how|if|in|is|isn|it|like|me|my|not|of|on|or|please|should|so|that|the|there|this|to|was|we|what"
    "|when|where|which|why|will|with|would|you|your"
)

Phrase = tuple[str, ...]


def keywords(texts: Sequence[str], others: Sequence[str]) -> list[str]:
    """Each is in two of the texts at least, so that a title never quotes what only one person wrote."""
    texts, others = _sample(texts), _sample(others)
    inside = Counter(phrase for text in texts for phrase in _phrases(text))
    outside = Counter(phrase for text in others for phrase in _phrases(text) if phrase in inside)

    def score(phrase: Phrase) -> float:
        share, usual = inside[phrase] / len(texts), (outside[phrase] + 1) / (len(others) + 2)
        return share * math.log(share / usual) * math.sqrt(len(phrase))

    ranked = sorted((p for p, count in inside.items() if count > 1), key=lambda p: (-score(p), p))
    chosen: list[Phrase] = []
    used: set[str] = set()
    for phrase in ranked:
        if len(chosen) == MOST_PHRASES or score(phrase) <= max(WEAKEST * score(ranked[0]), 0):
            break
        if used.isdisjoint(stems := {word[:4] for word in phrase}):
            chosen.append(phrase)
            used |= stems
    return [("" if _UNSPACED.match(phrase[0]) else " ").join(phrase) for phrase in chosen]


def _sample(texts: Sequence[str]) -> Sequence[str]:
    return texts[:: len(texts) // MOST_TEXTS + 1]


def _script(character: str) -> str:
    if unicodedata.category(character)[0] not in "LMN" and character not in " '’":
        return ""
    return "unspaced" if _UNSPACED.match(character) else "spaced"


def _phrases(text: str) -> set[Phrase]:
    """Words and pairs of words, or runs of characters where there are no spaces."""
    found: set[Phrase] = set()
    for script, characters in groupby(folded(NUMBERED.sub(".", text)), _script):
        run = "".join(characters)
        if script == "unspaced":
            letters = _letters(run)
            for size in range(2, LONGEST_UNSPACED + 1):
                found.update(tuple(letters[at : at + size]) for at in range(len(letters) - size + 1))
        elif script:
            for telling, group in groupby(run.split(), _is_telling):
                if telling:
                    words = list(group)
                    found.update(zip(words, strict=True), pairwise(words))
    return found


def _letters(run: str) -> list[str]:
    """Each with its vowel signs and tone marks, which cannot start a phrase."""
    letters: list[str] = []
    for character in run:
        if letters and unicodedata.category(character)[0] == "M":
            letters[-1] += character
        else:
            letters.append(character)
    return letters


def _is_telling(word: str) -> bool:
    stem = re.split("['’]", word)[0]
    return 1 < len(stem) <= LONGEST_WORD and not _FILLER.fullmatch(stem)
