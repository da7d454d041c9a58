"""Placeholders such as `[PHONE_1]`, and what an exchange records about each so that it can be filled."""

import re
import zlib
from typing import Any, get_args

import msgspec
from msgspec import Struct, field

from llmguard.errors import LlmguardError
from llmguard.exchange import Exchange
from llmguard.privacy.span import Kind

KINDS: dict[str, Kind] = {kind.upper(): kind for kind in get_args(Kind)}
PLACEHOLDER = re.compile(rf"\[(?:{'|'.join(KINDS)})_[0-9]{{1,9}}\]")
SITE_REACH = 32


class Redaction(Struct, omit_defaults=True, gc=False):
    """The form of a value that was taken out. It holds none of the value's letters or digits."""

    shape: str = ""  # see `stand_ins.shape_of`
    shapes: dict[str, str] = field(default_factory=dict)  # by site, where the value was written another way
    numbers: list[str] = field(default_factory=list)  # the sites at which it was a JSON number
    patterns: list[str] = field(default_factory=list)  # the schemas' patterns that it matched, as checksums
    harmless: bool = False  # it failed no leak check, as with a sample or a name
    literal: bool = False  # the placeholder is the app's own text, and replaced nothing


def placeholders(text: str) -> list[str]:
    """The placeholders in a text, each once, in order."""
    return list(dict.fromkeys(PLACEHOLDER.findall(text)))


def parse(placeholder: str) -> tuple[Kind, int]:
    kind, _, number = placeholder[1:-1].partition("_")
    return KINDS[kind], int(number)


def checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode(errors='replace')):x}"


def site(before: str) -> str:
    """Names one place of a placeholder by the redacted text before it, which survives export and import."""
    return checksum(before[-SITE_REACH:])


def read_redactions(exchange: Exchange) -> dict[str, Redaction]:
    try:
        records = msgspec.convert(exchange.redactions, dict[str, Redaction])
    except msgspec.ValidationError as error:
        raise LlmguardError(f"`redactions` is not as llmguard exported it: {error}") from None
    return {name: record for name, record in records.items() if PLACEHOLDER.fullmatch(name)}


def write_redactions(records: dict[str, Redaction]) -> dict[str, dict[str, Any]]:
    written: dict[str, dict[str, Any]] = msgspec.to_builtins(records)
    return written
