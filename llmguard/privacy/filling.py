"""Puts stand-ins where a stored exchange has placeholders, so that it can be checked or sent again."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from llmguard.exchange import Exchange
from llmguard.privacy import schema_patterns
from llmguard.privacy.detectors import Family, merged, skim
from llmguard.privacy.placeholder import (
    PLACEHOLDER,
    SITE_REACH,
    Redaction,
    checksum,
    parse,
    read_redactions,
    site,
    write_redactions,
)
from llmguard.privacy.repeats import Repeats
from llmguard.privacy.span import Span
from llmguard.privacy.stand_ins import stand_in
from llmguard.privacy.texts import edit_texts

_WITH_QUOTES = re.compile(
    rf'(?P<quote>\\{{0,31}}")?(?P<placeholder>{PLACEHOLDER.pattern})(?P<closing>(?P=quote))?'
)
_CHECKED = ("email", "phone", "card", "iban", "ssn", "ip", "secret")


def fill_placeholders(exchange: Exchange) -> Exchange:
    """A copy with a reserved value of the right shape and type for each placeholder.

    The checks give the copy the verdicts that the exchange got live, and `redact` restores its placeholders.
    """
    records = read_redactions(exchange)

    def fill(found: re.Match[str]) -> str:
        placeholder, start = found["placeholder"], found.start("placeholder")
        record = records.setdefault(placeholder, Redaction(harmless=parse(placeholder)[0] not in _CHECKED))
        if record.literal:
            return found[0]
        place = site(found.string[max(0, start - SITE_REACH) : start])
        value = stand_in(*parse(placeholder), record.shapes.get(place, record.shape))
        if found["closing"] and place in record.numbers:
            return value
        return f"{found['quote'] or ''}{value}{found['closing'] or ''}"

    filled = edit_texts(exchange, lambda text: _WITH_QUOTES.sub(fill, text) if "[" in text else text)
    if not records:
        return exchange

    def admit_stand_ins(pattern: str) -> str:
        mark = checksum(pattern)
        matched = {name: record for name, record in records.items() if mark in record.patterns}
        return schema_patterns.also_matching(pattern, [value for value, _ in stand_ins_of(matched)])

    filled = schema_patterns.edit_patterns(filled, admit_stand_ins)
    return replace(filled, redactions=write_redactions(records))


def stand_ins_of(records: dict[str, Redaction]) -> Iterator[tuple[str, Span]]:
    """Each spelling of each stand-in, with a finding whose key is the placeholder."""
    for placeholder, record in records.items():
        if not record.literal:
            kind, number = parse(placeholder)
            for shape in dict.fromkeys([record.shape, *record.shapes.values()]):
                yield stand_in(kind, number, shape), Span(0, 0, kind, placeholder)


def skim_within(exchange: Exchange, text: str) -> tuple[list[Span], list[Family]]:
    """`skim` for a text of the exchange, in which a stand-in counts as the value that it stands for."""
    findings, unfinished = skim(text)
    if not exchange.redactions:
        return findings, unfinished
    records = read_redactions(exchange)
    repeats = Repeats()
    for value, finding in stand_ins_of(records):
        repeats.learn_spelling(value, finding)
    stand_ins = [
        replace(found, certain=not records[found.key].harmless, what="a secret")
        for found in repeats.spelt_alike(text)
    ]
    covered = {offset for found in stand_ins for offset in range(found.start, found.end)}
    others = [found for found in findings if covered.isdisjoint((found.start, found.end - 1))]
    return merged([*stand_ins, *others]), unfinished
