"""E-mail and IP addresses."""

import ipaddress
import re

from llmguard.privacy.numbers import starts_alone, words_before
from llmguard.privacy.patterns import pattern_set
from llmguard.privacy.span import EDGE, Detector, Span

# Latin, Greek and Cyrillic. Scripts without spaces are left out, or the sentence would join the address.
_LETTERS = "A-Za-zÀ-ÖØ-öø-ɏͰ-ԯḀ-ỿ"
_MAILBOX_BACKWARDS = re.compile(rf"[{_LETTERS}0-9_.+%'-]+")
_MAILBOX_LEAD = re.compile(r"(?:[_.+%'-]|(?<=\\)[nrt]|(?<=\\)u00[0-9a-f]{2})*")
_DOMAIN = re.compile(
    rf"(?:@|%40| ?[\[(]at[\])] ?)((?:[{_LETTERS}0-9-]{{1,63}}(?:\."
    rf"| ?[\[(]dot[\])] ?)){{1,8}}[{_LETTERS}]{{2,24}})"
)
# logo@2x.png, x@self.weight, unit@name.service
_NOT_A_DOMAIN = re.compile(
    r".*\.(?:png|jpe?g|gif|svg|webp|js|css|json|service|weight|transpose|reshape)|(?:self|np|torch)\..*"
)
_SAMPLE_DOMAIN = re.compile(
    r"(?:.*\.)?(?:example|ejemplo|exemple|beispiel|domain|email|test|company|(?:your|my)-?\w+)\.[a-z.]+"
    r"|.*\.(?:example|test|invalid|local|localhost)"
)
_SAMPLE_MAILBOX = re.compile(
    r"(?:[._+-]?(?:your?|my|me|user|name|first|last|e?mail|address|test|example|sample|someone|somebody|foo"
    r"|bar"
    r"|john|jane|j|doe|smith|alice|bob|charlie|admin|info|contact|support|hello|sales|help|no|reply|sender"
    r"|recipient|receiver|to|from|new|customer|client|webmaster|team|abc|xyz|max|mustermann|\d{1,3})){1,4}"
)
_URL_PASSWORD = re.compile(r'://[^\s:/@?]*+:[^\s/@?"]++\Z')
_NOBODY = re.compile(r"your.*|example|user(?:name)?|name|someone|sender|recipient|no-?reply")

_not_an_address = pattern_set(
    r"(?i)(?:version|\bv|\bver|release|build|firmware|section|chapter|clause|§|\boid|版本|バージョン|==)"
    r"(?:[^\pL\d]|is|number)*$"
)
_ADDRESS_GOES_ON = re.compile(r"[0-9A-Za-z]|\.[0-9]")
_PUBLIC_RESOLVERS = ("208.67.222.222", "208.67.220.220", "114.114.114.114", "149.112.112.112")


def _email(text: str, at: int, _end: int) -> Span | None:
    domain_match = _DOMAIN.match(text, at)
    backwards = domain_match and _MAILBOX_BACKWARDS.match(text[max(0, at - 64) : at][::-1])
    if not domain_match or not backwards:
        return None
    start = at - backwards.end()
    if lead := _MAILBOX_LEAD.match(text, start, at):
        start = lead.end()
    mailbox, domain = text[start:at].lower(), domain_match[1].lower()
    if mailbox in ("", "git") or _NOT_A_DOMAIN.fullmatch(domain):
        return None
    if _URL_PASSWORD.search(text, max(0, at - 200), at):
        return None
    sample = _NOBODY.fullmatch(mailbox) or (
        _SAMPLE_DOMAIN.fullmatch(domain) and _SAMPLE_MAILBOX.fullmatch(mailbox)
    )
    return Span(start, domain_match.end(), "email", f"{mailbox}@{domain}", certain=not sample)


def _ipv4(text: str, start: int, end: int) -> Span | None:
    address = text[start:end].rstrip(".")
    end = start + len(address)
    if len(address) > 15 or address.count(".") != 3:
        return None
    if _ADDRESS_GOES_ON.match(text, end) or (
        text[start - 1 : start] != "-" and not starts_alone(text, start)
    ):
        return None
    parts = [int(part) for part in address.split(".")]
    # Section numbers and public resolvers, then loopback, multicast and masks.
    if not 9 < max(parts) < 256 or parts[0] in (0, 127) or parts[0] >= 224:
        return None
    if _not_an_address(words_before(text, start)):
        return None
    key = ".".join(map(str, parts))
    network = parts[3] == 0 or key in _PUBLIC_RESOLVERS
    return Span(start, end, "ip", key, not network and ipaddress.IPv4Address(bytes(parts)).is_global)


def _ipv6(text: str, start: int, end: int) -> Span | None:
    candidate = text[start:end].removesuffix(":") if not text.endswith("::", start, end) else text[start:end]
    if not 3 <= candidate.count(":") <= 7 or _ADDRESS_GOES_ON.match(text, end):
        return None
    try:
        address = ipaddress.IPv6Address(candidate)
    except ValueError:
        return None
    certain = address.is_global and not candidate.endswith("::")
    return Span(start, start + len(candidate), "ip", address.compressed, certain)


DETECTORS = (
    Detector(
        r"(?:@|%40)[\w?-]{1,63}\.[^\s\d]| ?[\[(]at[\])]",
        _email,
        gate=r"\S(?:@|%40)(?:[\w-]|[^\x00-\x7f])+\.[^\s\d]|[\[(]at[\])]",
    ),
    Detector(rf"{EDGE}\d{{1,3}}(?:\.\d{{1,3}}){{3}}[\d.]*", _ipv4),
    Detector(
        rf"{EDGE}[[:xdigit:]]{{3,4}}(?:::?[[:xdigit:]]{{1,4}}){{2}}[[:xdigit:]:]*",
        _ipv6,
    ),
)
