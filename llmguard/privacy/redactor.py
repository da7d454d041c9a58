"""Gives each value in an exchange one placeholder, and notes what its stand-in must be like."""

from collections import Counter
from itertools import islice, pairwise
from typing import Any

from msgspec.structs import replace

from llmguard.exchange import Exchange
from llmguard.privacy import cues
from llmguard.privacy.filling import stand_ins_of
from llmguard.privacy.json_numbers import JsonNumbers
from llmguard.privacy.placeholder import (
    PLACEHOLDER,
    SITE_REACH,
    Redaction,
    checksum,
    read_redactions,
    site,
    write_redactions,
)
from llmguard.privacy.repeats import Repeats
from llmguard.privacy.schema_patterns import patterns_of
from llmguard.privacy.search import SearchedText
from llmguard.privacy.span import Span
from llmguard.privacy.stand_ins import shape_of
from llmguard.privacy.texts import texts_of

# Past these, a value is still redacted, but its stand-in gets the usual shape of its kind.
_MOST_RECORDS = 2000
_MOST_SITES = 50
_MOST_PATTERNS = 50


class Redactor:
    """Searches every text first, since a value found in one is also taken out of the others."""

    def __init__(self, exchange: Exchange, *more_texts: str) -> None:
        self._exchange = exchange
        self._texts = {text: SearchedText(text) for text in dict.fromkeys([*texts_of(exchange), *more_texts])}
        self._records = read_redactions(exchange)
        self._placeholders: dict[tuple[str, str], str] = {}
        self._written: dict[str, str] = {}
        self._add_replies()
        self._add_repeats()
        if self._records:
            self._add_stand_ins()
        self._number()
        self._answer = set(texts_of(exchange.choices))
        # The answer goes first, since its shapes decide the verdicts and the number of records is limited.
        self._new: dict[str, Redaction] = {}
        for text in sorted(self._texts, key=self._answer.__contains__, reverse=True):
            self._written[text] = self._with_placeholders(text) if self._texts[text].findings else text

    def write(self, text: str) -> str:
        return self._written[text]

    def redactions(self) -> dict[str, dict[str, Any]]:
        if self._new:
            self._note_harmless()
            self._note_patterns()
        return write_redactions(self._records | self._new)

    def _add_replies(self) -> None:
        turns = [message.content for message in self._exchange.messages if message.role != "system"]
        for question, reply in pairwise([*turns, self._exchange.answer]):
            if question and 0 < len(reply) <= cues.LONGEST_REPLY and reply[0] not in "{[":
                searched = self._texts[reply]
                searched.add(list(cues.requested_values(self._texts[question].text, searched.text)))

    def _add_repeats(self) -> None:
        repeats = Repeats()
        for searched in self._texts.values():
            for finding in searched.findings:
                repeats.learn(searched.text[finding.start : finding.end], finding)
        for searched in self._texts.values():
            searched.add(list(repeats.find(searched.remainder())))

    def _add_stand_ins(self) -> None:
        """In an exchange that was filled, each stand-in gets its own placeholder back."""
        repeats = Repeats()
        for value, finding in stand_ins_of(self._records):
            repeats.learn_spelling(value, finding)
            self._placeholders[finding.kind, finding.key] = finding.key
        for searched in self._texts.values():
            stand_ins = {found.start: found for found in repeats.spelt_alike(searched.text)}
            searched.findings = [
                replace(stand_ins[found.start], end=found.end)
                if found.start in stand_ins and stand_ins[found.start].end == found.end
                else found
                for found in searched.findings
            ]
            searched.add(list(stand_ins.values()))

    def _number(self) -> None:
        for text in self._texts:
            for placeholder in PLACEHOLDER.findall(text) if "[" in text else ():
                self._records.setdefault(placeholder, Redaction(literal=True))
        counts = Counter[str]()
        for searched in self._texts.values():
            for finding in searched.findings:
                while (finding.kind, finding.key) not in self._placeholders:
                    counts[finding.kind] += 1
                    placeholder = f"[{finding.kind.upper()}_{counts[finding.kind]}]"
                    if placeholder not in self._records:
                        self._placeholders[finding.kind, finding.key] = placeholder

    def _with_placeholders(self, text: str) -> str:
        searched = self._texts[text]
        numbers = JsonNumbers(text)
        parts: list[str] = []
        position = 0
        for finding in searched.findings:
            start, end = searched.in_original(finding)
            value = searched.text[finding.start : finding.end]
            quote = ""
            if value.removeprefix("-").isdigit() and (number := numbers.at(start, end)):
                start, end, quote = number
            placeholder = self._placeholders[finding.kind, finding.key]
            parts.append(text[position:start] + quote)
            if placeholder in self._new or (
                placeholder not in self._records and len(self._new) < _MOST_RECORDS
            ):
                before = "".join(part[-SITE_REACH:] for part in parts[-12:])
                self._note_shape(placeholder, shape_of(finding.kind, value), site(before), bool(quote))
            parts.append(placeholder + quote)
            position = end
        return "".join([*parts, text[position:]])

    def _note_shape(self, placeholder: str, shape: str, place: str, is_number: bool) -> None:
        record = self._new.setdefault(placeholder, Redaction(shape))
        if shape != record.shape and len(record.shapes) < _MOST_SITES:
            record.shapes.setdefault(place, shape)
        if is_number and place not in record.numbers and len(record.numbers) < _MOST_SITES:
            record.numbers.append(place)

    def _findings(self, texts: set[str]) -> list[tuple[str, str, Span]]:
        """Those that have a new record, each with its placeholder and its value."""
        return [
            (placeholder, searched.text[finding.start : finding.end], finding)
            for searched in map(self._texts.__getitem__, texts)
            for finding in searched.findings
            if (placeholder := self._placeholders[finding.kind, finding.key]) in self._new
        ]

    def _note_harmless(self) -> None:
        """The answer's own text decides, as it did live, or else the request's."""
        in_answer, elsewhere = self._findings(self._answer), self._findings(self._texts.keys() - self._answer)
        answered = {placeholder for placeholder, _, _ in in_answer}
        supplied = {placeholder for placeholder, _, _ in elsewhere}
        passed = {score.name for score in self._exchange.scores if score.passed and score.source == "check"}
        alarming = {name for name, _, found in elsewhere if found.certain and name not in answered}
        for placeholder, _, finding in in_answer:
            # A rule's `allow` list names values, which it cannot know again once they are gone.
            allowed = (
                placeholder not in supplied and ("secrets" if finding.kind == "secret" else "pii") in passed
            )
            if finding.certain and not allowed:
                alarming.add(placeholder)
        for placeholder, record in self._new.items():
            record.harmless = placeholder not in alarming

    def _note_patterns(self) -> None:
        patterns = list(islice(patterns_of(self._exchange), _MOST_PATTERNS))
        values = {(name, value) for name, value, _ in self._findings(set(self._texts))} if patterns else ()
        for placeholder, value in sorted(values):
            record = self._new[placeholder]
            stand_ins = [stand_in for stand_in, _ in stand_ins_of({placeholder: record})]
            for pattern, matches in patterns:
                if (
                    matches(value)
                    and not any(map(matches, stand_ins))
                    and checksum(pattern) not in record.patterns
                ):
                    record.patterns.append(checksum(pattern))
