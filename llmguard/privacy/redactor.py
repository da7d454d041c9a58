"""Gives each value in an exchange one placeholder, and notes what its stand-in must be like."""

from itertools import islice
from typing import Any

from llmguard.privacy.filling import stand_ins_of
from llmguard.privacy.found import FoundValues
from llmguard.privacy.json_numbers import JsonNumbers
from llmguard.privacy.numbering import Numbering
from llmguard.privacy.placeholder import (
    PLACEHOLDER,
    SITE_REACH,
    Redaction,
    checksum,
    read_redactions,
    site,
    write_redactions,
)
from llmguard.privacy.schema_patterns import patterns_of
from llmguard.privacy.span import Span
from llmguard.privacy.stand_ins import shape_of
from llmguard.privacy.texts import texts_of

# Past these, a value is still redacted, but its stand-in gets the usual shape of its kind.
_MOST_RECORDS = 2000
_MOST_SITES = 50
_MOST_PATTERNS = 50


class Redactor:
    def __init__(self, found: FoundValues, numbering: Numbering) -> None:
        self._exchange = exchange = found.exchange
        self._texts = found.texts
        self._records = read_redactions(exchange)
        for text in self._texts:
            for placeholder in PLACEHOLDER.findall(text) if "[" in text else ():
                self._records.setdefault(placeholder, Redaction(literal=True))
        self._with_findings = {text: searched for text, searched in self._texts.items() if searched.findings}
        values = (
            (one.kind, one.key) for searched in self._with_findings.values() for one in searched.findings
        )
        self._placeholders = numbering.assign(values, self._records)
        self._answer = self._with_findings.keys() & (texts_of(exchange.choices) if self.has_findings else ())
        # The answer goes first, since its shapes decide the verdicts and the number of records is limited.
        self._new: dict[str, Redaction] = {}
        in_order = sorted(self._with_findings, key=self._answer.__contains__, reverse=True)
        self._written = {text: self._with_placeholders(text) for text in in_order}

    @property
    def has_findings(self) -> bool:
        return bool(self._with_findings)

    def write(self, text: str) -> str:
        return self._written.get(text, text)

    def redactions(self) -> dict[str, dict[str, Any]]:
        if self._new:
            self._note_harmless()
            self._note_patterns()
        return write_redactions(self._records | self._new)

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
                self._note_shape(placeholder, shape_of(finding.kind, value), parts, bool(quote))
            parts.append(placeholder + quote)
            position = end
        return "".join([*parts, text[position:]])

    def _note_shape(self, placeholder: str, shape: str, before: list[str], is_number: bool) -> None:
        record = self._new.setdefault(placeholder, Redaction(shape))
        if shape == record.shape and not is_number:
            return
        place = site("".join(part[-SITE_REACH:] for part in before[-12:]))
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
        in_answer, elsewhere = (
            self._findings(self._answer),
            self._findings(self._with_findings.keys() - self._answer),
        )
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
        if not any('"pattern": ' in text for text in self._texts):  # far quicker than walking the schemas
            return
        patterns = list(islice(patterns_of(self._exchange), _MOST_PATTERNS))
        values = (
            {(name, value) for name, value, _ in self._findings(set(self._with_findings))} if patterns else ()
        )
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
