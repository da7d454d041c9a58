"""Copies of an exchange that are safe to store."""

import hmac

from msgspec.structs import replace

from llmguard.exchange import Choice, Exchange
from llmguard.privacy.found import FoundValues
from llmguard.privacy.labels import clean_label
from llmguard.privacy.numbering import Numbering
from llmguard.privacy.redactor import Redactor
from llmguard.privacy.repeats import Repeats
from llmguard.privacy.texts import LABELS, edit_texts


def redact(exchange: Exchange) -> Exchange:
    """A copy with PII and secrets replaced by placeholders, numbered within the exchange."""
    return redact_found(_found_in(exchange), Numbering())


def _found_in(exchange: Exchange, *more_texts: str) -> FoundValues:
    found = FoundValues(exchange, *more_texts)
    found.add_repeats(found.teach(Repeats()))
    found.add_stand_ins()
    return found


def redact_found(found: FoundValues, numbering: Numbering) -> Exchange:
    exchange, redactor = found.exchange, Redactor(found, numbering)
    return replace(
        edit_texts(exchange, redactor.write) if redactor.has_findings else exchange,
        **{name: clean_label(getattr(exchange, name)) for name in LABELS},
        billed=tuple(replace(usage, model=clean_label(usage.model)) for usage in exchange.billed),
        redactions=redactor.redactions(),
    )


def redact_text(text: str, within: Exchange | None = None) -> str:
    """`within` is the exchange that the text is about, redacted or not, whose numbering it continues."""
    return Redactor(_found_in(within or Exchange(), text), Numbering()).write(text)


def without_text(exchange: Exchange) -> Exchange:
    """A copy with counts, labels and scores, and nothing that a user or a model wrote."""
    bare = replace(
        exchange,
        messages=[],
        tools=(),
        schema=None,
        parameters={},
        context=(),
        reference=None,
        citations=(),
        choices=[Choice(finish=choice.finish, stop=choice.stop) for choice in exchange.choices],
        scores=[replace(score, reason=None) for score in exchange.scores],
        redactions={},
    )
    return redact(bare)  # its tags and path remain


def pseudonym(key: bytes, value: str) -> str:
    """A keyed hash of a user or session id. No id stays no id."""
    return value and hmac.digest(key, value.encode(errors="replace"), "sha256")[:16].hex()
