"""Finds a value again where the exchange repeats it without the label or shape that gave it away."""

import re
from collections.abc import Iterable, Iterator

from llmguard.privacy import dates
from llmguard.privacy.numbers import compact, stands_alone
from llmguard.privacy.phones import KEY_DIGITS
from llmguard.privacy.span import Kind, Span

_SPACED_LETTER = r"[^\W\d_\u0e00-\u0eff\u3000-\ud7ff]"  # of a script that puts spaces between words
_TOKEN = re.compile(rf"{_SPACED_LETTER}+|\d+|[^\s\"]")
_WORD_STARTS = re.compile(rf"(?!(?<={_SPACED_LETTER}){_SPACED_LETTER}|(?<=\d)\d)")
_LETTER = re.compile(_SPACED_LETTER)
_NUMBER = re.compile(r"[+(]{0,2}\d(?:(?:[ .-]|\) ?| ?\()?\d){5,18}")
_NUMERIC_KINDS = ("phone", "card", "ssn", "id")
_IN_HANDLE = re.compile(r"[_.-]?\d")
_FEW = 100
_DATE_REACH = 32


class Repeats:
    """Looks values up word by word, so the time does not grow with their number."""

    def __init__(self) -> None:
        self._values: dict[str, Span] = {}  # by their spelling in lower case
        self._lengths: dict[str, set[int]] = {}  # of the values that begin with a token
        self._names: set[str] = set()  # as they were written
        self._numbers: dict[str, Span] = {}
        self._dates: dict[str, Span] = {}
        self._years: set[str] = set()
        self.version = object()  # a new one whenever a search could find more

    def __len__(self) -> int:
        return len(self._values) + len(self._numbers) + len(self._dates)

    def learn(self, value: str, finding: Span) -> None:
        if finding.kind == "dob":
            self._learn_key(self._dates, finding)
            self._years.add(finding.key.rpartition("-")[2])
        elif finding.kind in _NUMERIC_KINDS and finding.key.isdigit():
            self._learn_key(self._numbers, finding)
        elif _is_distinctive(value, finding.kind):
            self.learn_spelling(value, finding)
            if finding.kind == "name" and value not in self._names:
                self._names.add(value)
                self.version = object()
            if finding.kind == "address" and len(street := value.partition(",")[0]) >= 8:
                self.learn_spelling(street, finding)

    def _learn_key(self, known: dict[str, Span], finding: Span) -> None:
        if finding.key not in known or known[finding.key].kind != finding.kind:
            known[finding.key] = finding
            self.version = object()

    def learn_spelling(self, value: str, finding: Span) -> None:
        if first := _TOKEN.match(value):
            lengths = self._lengths.setdefault(first[0].lower(), set())
            if value.lower() not in self._values or len(value) not in lengths:
                self._values.setdefault(value.lower(), finding)
                lengths.add(len(value))
                self.version = object()

    def find(self, text: str) -> Iterator[Span]:
        if self._values:
            yield from self._without_ordinary_words(text, list(self.spelt_alike(text)))
        for number in _NUMBER.finditer(text) if self._numbers else ():
            yield from self._known_numbers(text, *number.span())
        for year in _places_of(self._years, text):
            for date in dates.ANY_DATE.finditer(text, max(0, year - _DATE_REACH), year + _DATE_REACH):
                if date.start() <= year < date.end() and (known := self._dates.get(dates.key(date[0]))):
                    yield _repeat(known, *date.span())

    def spelt_alike(self, text: str) -> Iterator[Span]:
        for start, token in self._first_tokens(text):
            for length in sorted(self._lengths[token], reverse=True):
                known = self._values.get(text[start : start + length].lower())
                if known and start + length <= len(text) and _is_whole(text, start, start + length, known):
                    yield _repeat(known, start, start + length)
                    break

    def _first_tokens(self, text: str) -> Iterator[tuple[int, str]]:
        """Where the text has a token that begins a value. A few are quicker to search for than to look up."""
        lower = text.lower()
        if len(self._lengths) <= _FEW and len(lower) == len(text):
            places = sorted(set(_places_of(self._lengths, lower)))
            tokens = (_TOKEN.match(text, start) for start in places if _WORD_STARTS.match(text, start))
        else:
            tokens = (token for token in _TOKEN.finditer(text))
        for token in tokens:
            if token and (word := token[0].lower()) in self._lengths:
                yield token.start(), word

    def _known_numbers(self, text: str, start: int, end: int) -> Iterator[Span]:
        """A run of digits and spaces may hold a known number among others."""
        edges = [word.span() for word in re.finditer(r"[^ ]+", text[start:end])]
        for index, (first, _) in enumerate(edges):
            for _, last in reversed(edges[index:]):
                digits = compact(text[start + first : start + last])
                known = self._numbers.get(digits)
                if not known and _may_be_one_phone(text[start + first : start + last], digits):
                    known = self._numbers.get(digits[-KEY_DIGITS:])
                if known and stands_alone(text, start + first, start + last):
                    yield _repeat(known, start + first, start + last)
                    break

    def _without_ordinary_words(self, text: str, found: list[Span]) -> Iterator[Span]:
        """Since "will" is a word and "MIA" an airport, they need another name beside them, or digits."""
        for index, one in enumerate(found):
            value = text[one.start : one.end]
            if (
                one.kind != "name"
                or value.istitle()
                or value in self._names
                or _IN_HANDLE.match(text, one.end)
                or (index > 0 and one.start - found[index - 1].end <= 1)
                or (index + 1 < len(found) and found[index + 1].start - one.end <= 1)
            ):
                yield one


def _places_of(words: Iterable[str], text: str) -> Iterator[int]:
    for word in words:
        place = text.find(word)
        while place >= 0:
            yield place
            place = text.find(word, place + 1)


def _repeat(known: Span, start: int, end: int) -> Span:
    return Span(start, end, known.kind, known.key, certain=False)


def _may_be_one_phone(number: str, digits: str) -> bool:
    """Whether what comes before the last nine digits can be a trunk prefix or a country's code."""
    return len(digits) <= KEY_DIGITS + (6 if number.lstrip("(").startswith(("+", "00")) else 2)


def _is_distinctive(value: str, kind: Kind) -> bool:
    """E-mail and IP addresses are found anywhere by their shape, and a short password may be any word."""
    if kind == "secret":
        return len(value) >= (6 if value.isalpha() else 4)
    return kind not in ("email", "ip", "file") and len(value) >= 2


def _is_whole(text: str, start: int, end: int, known: Span) -> bool:
    if known.kind == "dob":  # a time may follow it, as in 1980-01-01T00:00
        return not text[end : end + 1].isdigit()
    if known.kind == "secret" or text[end - 1].isdigit():
        return stands_alone(text, start, end)
    return not (_LETTER.match(text, end - 1) and _LETTER.match(text, end))
