"""Carries what redaction found in one call of a conversation over to its other calls."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from llmguard.conversation import answer_of
from llmguard.exchange import Exchange, Message
from llmguard.privacy.characters import plain_characters
from llmguard.privacy.escapes import decoded
from llmguard.privacy.placeholder import PLACEHOLDER, parse
from llmguard.privacy.repeats import Repeats
from llmguard.privacy.span import Span
from llmguard.privacy.texts import texts_of


def still_showing(values: Repeats, redacted: Sequence[Exchange], clean: set[str]) -> Iterator[Exchange]:
    """The exchanges that hold one of the values. Texts in `clean` are known to hold none."""
    verdicts: dict[int, bool] = {}  # stored exchanges share their Message objects

    def shows(part: object) -> bool:
        for text in texts_of(part):
            if text not in clean:
                if any(values.find(PLACEHOLDER.sub('""', plain_characters(decoded(text))))):
                    return True
                clean.add(text)
        return False

    for exchange in redacted:
        for part in (shared := (*exchange.messages, exchange.tools)):
            if id(part) not in verdicts:
                verdicts[id(part)] = shows(part)
        if any(verdicts[id(part)] for part in shared) or shows(replace(exchange, messages=[], tools=())):
            yield exchange


def learn_from_later(values: Repeats, earlier: Exchange, later: Exchange) -> bool:
    """Learns what `later` has had taken out of the history that `earlier` still shows. Both are redacted.

    Another replica may have stored `later` first, and it alone saw the label that gave a value away.
    Says whether `later` repeats the history at all.
    """
    mine, theirs = [*_turns(earlier), *answer_of(earlier)], _turns(later)
    pairs = list(zip(mine, theirs, strict=False))
    if len(theirs) < len(mine) or any(
        _gaps(a.content.strip(), b.content.strip()) is None for a, b in pairs[:-1]
    ):
        return False
    for a, b in pairs:
        for text, other in zip(texts_of(a), texts_of(b), strict=False) if a != b else ():
            for value, placeholder in _gaps(text.strip(), other.strip()) or ():
                if not PLACEHOLDER.search(value):
                    finding = Span(0, 0, parse(placeholder)[0], placeholder, certain=False)
                    (values.learn_spelling if finding.kind == "dob" else values.learn)(value, finding)
    return True


def _turns(exchange: Exchange) -> list[Message]:
    return [message for message in exchange.messages if message.role != "system"]


def _gaps(text: str, redacted: str) -> list[tuple[str, str]] | None:
    """What the text has in the place of each placeholder, or None if the rest differs too."""
    if text == redacted:
        return []
    first, *literals = PLACEHOLDER.split(redacted)
    if not literals or not text.startswith(first) or not text.endswith(literals[-1]):
        return None
    values, start = [], len(first)
    for literal in literals[:-1]:
        if (end := text.find(literal, start + 1)) < 0:
            return None
        values.append(text[start:end])
        start = end + len(literal)
    values.append(text[start : len(text) - len(literals[-1])])
    return list(zip(values, PLACEHOLDER.findall(redacted), strict=True))
