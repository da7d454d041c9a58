"""What an answer should not give away. No reason repeats the value."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Annotated, Literal, get_args

from pydantic import BeforeValidator, Field

from llmguard.checks.answer import Answer
from llmguard.checks.result import PASS, CheckResult, fail, skip, unsure
from llmguard.checks.words import UNSPACED, words_of
from llmguard.config.checks import Strings, as_list
from llmguard.exchange import Exchange
from llmguard.privacy import decoded, skim_within
from llmguard.privacy.addresses import may_hold_email
from llmguard.privacy.characters import plain_characters
from llmguard.privacy.detectors import Family
from llmguard.privacy.numbers import SEPARATORS
from llmguard.privacy.patterns import utf8
from llmguard.privacy.span import Span

PiiKind = Literal["email", "phone", "card", "iban", "ssn", "ip"]

_NAMES = {
    "email": "an e-mail address",
    "phone": "a phone number",
    "card": "a card number",
    "iban": "an IBAN",
    "ssn": "a social security number",
    "ip": "an IP address",
}
_MOST_SEARCHES = 200
_SHORTEST_PROMPT = 6
_DELIMITERS = re.compile(r'["(){}<>=:,]')


def pii(
    answer: Answer,
    kinds: Annotated[tuple[PiiKind, ...], BeforeValidator(as_list), Field(min_length=1)] = get_args(PiiKind),
    allow: Strings = (),
    allow_known: bool = True,
) -> CheckResult:
    found = answer.findings()
    if not (found or answer.unfinished):
        return PASS
    found = [(place, finding) for place, finding in found if finding.kind in kinds]
    if allow:
        domains = tuple(entry.lower() for entry in allow if entry.startswith("@"))
        found = [
            pair
            for pair in _absent(answer.exchange, found, ["\n".join(allow)])
            if not pair[1].key.endswith(domains)
        ]
    if found and allow_known:
        found = _absent(answer.exchange, found, answer.request_pieces())
    if not found:
        return _none_found(answer, "pii")
    reason = _describe(_NAMES[found[0][1].kind], found)
    if allow_known and answer.exchange.unseen:
        return unsure(f"{reason} may come from evidence that is not in the request")
    return fail(reason)


def secrets(answer: Answer) -> CheckResult:
    found = answer.findings()
    if not (found or answer.unfinished):
        return PASS
    found = [(place, finding) for place, finding in found if finding.kind == "secret"]
    found = found and _absent(answer.exchange, found, answer.request_pieces("user"))
    return fail(_describe(found[0][1].what, found)) if found else _none_found(answer, "secrets")


def _none_found(answer: Answer, family: Family) -> CheckResult:
    return unsure("there are too many candidates to check them all") if family in answer.unfinished else PASS


def _absent(
    exchange: Exchange, found: list[tuple[str, Span]], source: Iterable[str]
) -> list[tuple[str, Span]]:
    """The findings whose value no piece of the source holds, in any spelling."""
    kinds = {finding.key: finding.kind for _, finding in found}
    only_emails = set(kinds.values()) == {"email"}
    # A number or a password needs words around it to be found, and the source may have had none.
    loose = [key for key, kind in kinds.items() if kind not in ("email", "ip")]
    missing = set(kinds)
    bare_keys = {key: _bare(key) for key in kinds}
    for piece in source:
        if only_emails and not may_hold_email(piece):
            continue
        in_piece, unfinished = skim_within(exchange, piece)
        missing.difference_update(finding.key for finding in in_piece)
        sought = filter(missing.__contains__, kinds if unfinished else loose)
        if keys := list(islice(sought, _MOST_SEARCHES)):
            bare = _bare(piece)
            missing.difference_update(key for key in keys if bare_keys[key] in bare)
        if not missing:
            break
    return [(place, finding) for place, finding in found if finding.key in missing]


def _bare(text: str) -> bytes:
    return utf8(plain_characters(text)).translate(None, SEPARATORS.encode()).lower()


def _describe(what: str, found: list[tuple[str, Span]]) -> str:
    place, first = found[0]
    more = f" (and {len(found) - 1:,} more)" if len(found) > 1 else ""
    return f"{what} at character {first.start:,} of {place}{more}"


def prompt_leak(answer: Answer, words: Annotated[int, Field(ge=4, le=100)] = 15) -> CheckResult:
    system_prompt = answer.exchange.system_prompt
    prompt = _words(system_prompt)
    if len(prompt) < _SHORTEST_PROMPT:
        return skip("the request has no system prompt, or a very short one")
    if 2 * len(re.findall(f"[{UNSPACED}]", system_prompt)) > len(prompt):
        words *= 2  # a word of Chinese or Japanese is about two characters
    words = min(words, len(prompt))
    secret = set(_runs(prompt, words))
    for place, text in answer.parts():
        for number, run in enumerate(_runs(_words(text), words), 1):
            if run in secret:
                return fail(f"{place} copies the system prompt from its word {number:,}")
    return PASS


def _words(text: str) -> list[str]:
    """In JSON and code, a string's first and last words touch their neighbours."""
    return words_of(_DELIMITERS.sub(" ", decoded(text)))


def _runs(words: list[str], length: int) -> Iterator[int]:
    """A hash of each run of so many words."""
    return map(hash, zip(*(islice(words, offset, None) for offset in range(length)), strict=False))
