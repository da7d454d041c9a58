"""What an answer must and must not say. These run only where a rule asks for them."""

import re
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import re2
from pydantic import Field, NonNegativeInt, PlainValidator

from llmguard.checks.answer import Answer
from llmguard.checks.result import NO_TEXT_DUE, PASS, CheckResult, fail, skip
from llmguard.checks.words import words_of
from llmguard.config.checks import as_list
from llmguard.privacy import decoded
from llmguard.privacy.patterns import linear, utf8

_NUMBER = re.compile(r"(?<![\w.,])\d{1,3}(?:[ \u00a0\u202f]\d{3}\b){1,6}|(?<![A-Za-z\d])\d+(?:[.,]\d+){0,6}")
_MARKUP = re.compile(r"(?m)^[ #*]{0,12}\d{1,3}[.)] |\[\^?\d{1,3}\]|https?://\S+")


class Pattern(NamedTuple):
    source: str  # as the rule spelt it
    search: Callable[[bytes], Any]


def _patterns(translate: Callable[[str], str]) -> PlainValidator:
    def compile_all(values: Any) -> tuple[Pattern, ...]:
        if not all(isinstance(value, str) and value.strip() for value in as_list(values)) or values == []:
            raise ValueError("expected text or a list of texts, none empty; quote words such as no and off")
        return tuple(Pattern(value, _compile(value, translate(value))) for value in as_list(values))

    return PlainValidator(compile_all)


def _compile(source: str, pattern: str) -> Callable[[bytes], Any]:
    try:
        search: Callable[[bytes], Any] = linear(pattern).search
    except ValueError as error:
        limits = "patterns run in linear time, so without look-arounds and back-references"
        raise ValueError(f"`{source}` is not a valid pattern: {error} ({limits})") from None
    return search


def _words(phrase: str) -> str:
    """With any spacing between the words, and either apostrophe."""
    words = [
        re2.escape(word.replace("’", "'")).replace("\\'", "'").replace("'", "['’]") for word in phrase.split()
    ]
    return r"[\s\x{a0}]+".join(words)


def _phrase(phrase: str) -> str:
    """In any letter case, and not as part of a longer word."""
    phrase = phrase.strip()
    left, right = (r"\b" if end.isascii() and end.isalnum() else "" for end in (phrase[0], phrase[-1]))
    return f"(?i){left}{_words(phrase)}{right}"


def _heading(title: str) -> str:
    """A line that is a Markdown heading with this title, or that holds it alone or before a colon."""
    title = _words(title.strip("#*: "))
    return rf"(?im)^(?: *#+ [^\pL\n]*{title}(?:[^\pL\n].*)?$|[^\pL\n]*{title}[*_ ]*(?:[:：]|\r?$))"


Phrases = Annotated[tuple[Pattern, ...], _patterns(_phrase)]
Headings = Annotated[tuple[Pattern, ...], _patterns(_heading)]
Regexes = Annotated[tuple[Pattern, ...], _patterns(str)]


def length(
    answer: Answer,
    min_chars: NonNegativeInt = 0,
    max_chars: NonNegativeInt | None = None,
    min_words: NonNegativeInt = 0,
    max_words: NonNegativeInt | None = None,
) -> CheckResult:
    if answer.textless:
        return NO_TEXT_DUE
    measures = [(len(answer.text.strip()), min_chars, max_chars, "characters")]
    if min_words or max_words is not None:
        measures.append((len(words_of(answer.text)), min_words, max_words, "words"))
    for count, least, most, unit in measures:
        if count < least:
            return fail(f"{count:,} {unit}, under the minimum of {least:,}")
        if most is not None and count > most:
            return fail(f"{count:,} {unit}, over the maximum of {most:,}")
    return PASS


def required(
    answer: Answer,
    text: Phrases = (),
    sections: Headings = (),
    share: Annotated[float, Field(gt=0, le=1)] = 1.0,
) -> CheckResult:
    if answer.textless:
        return NO_TEXT_DUE
    wanted, data = (*sections, *text), utf8(answer.text)
    missing = [pattern.source for pattern in wanted if not pattern.search(data)]
    if not missing:
        return PASS
    present = (len(wanted) - len(missing)) / len(wanted)
    return CheckResult(present >= share, present, f"missing: {', '.join(missing)}")


def forbidden(answer: Answer, text: Phrases) -> CheckResult:
    for place, part in answer.parts():
        # As sent too, since a backslash in prose or LaTeX need not be one of JSON's escapes.
        for data in map(utf8, dict.fromkeys((part, decoded(part)))):
            for pattern in text:
                if found := pattern.search(data):
                    position = len(data[: found.start()].decode())
                    return fail(f"`{pattern.source}` at character {position:,} of {place}")
    return PASS


def regex(answer: Answer, match: Regexes = (), forbid: Regexes = ()) -> CheckResult:
    if forbid and (verdict := forbidden(answer, forbid)) is not PASS:
        return verdict
    if answer.textless and not forbid:
        return NO_TEXT_DUE
    data = utf8(answer.text.strip())
    for pattern in () if answer.textless else match:
        if not pattern.search(data):
            return fail(f"the answer does not match `{pattern.source}`")
    return PASS


def numbers(answer: Answer, above: NonNegativeInt = 10) -> CheckResult:
    prose = _MARKUP.sub(lambda markup: " " * len(markup[0]), answer.prose)
    stated = [
        found
        for found in _NUMBER.finditer(prose)
        if not (found[0].isdigit() and len(found[0]) < 19 and int(found[0]) <= above)
    ]
    if not stated:
        return PASS
    request = answer.request_text()
    given = {reading for number in set(_NUMBER.findall(request)) for reading in _readings(number)}
    absent = [found for found in stated if given.isdisjoint(_readings(found[0], whole=True))]
    if not absent:
        return PASS
    if answer.exchange.unseen:
        return skip("a number may come from evidence that is not in the request")
    reason = f"{len(absent):,} of {len(stated):,} numbers are not in the request, the first at character"
    return fail(f"{reason} {absent[0].start():,}", 1 - len(absent) / len(stated))


def _readings(number: str, *, whole: bool = False) -> set[str]:
    """1,200.50 and 1.200,5 are one number. In a source, 12,30 may also be two, as in a CSV row."""
    joined = "".join(number.split())
    spellings = {joined.replace(",", ""), joined.replace(".", "").replace(",", ".")}
    if re.search(r",\d\d?(?!\d)", joined):
        spellings.discard(joined.replace(",", ""))
    elif re.search(r"\.\d\d?(?!\d)", joined):
        spellings = {joined.replace(",", "")}
    if not whole:
        spellings.update(re.split(r"[,\s]", number))
    return {(text.rstrip("0").rstrip(".") if "." in text else text).lstrip("0") for text in spellings}
