"""E-mail and IP addresses."""

import ipaddress
import re

from llmguard.privacy.numbers import starts_alone, words_before
from llmguard.privacy.patterns import pattern_set, utf8
from llmguard.privacy.secrets import url_password_at
from llmguard.privacy.span import EDGE, Detector, Span

# Latin, Greek and Cyrillic. Scripts without spaces are left out, or the sentence would join the address.
_LETTERS = "A-Za-zÀ-ÖØ-öø-ɏͰ-ԯḀ-ỿ"
_MAILBOX_BACKWARDS = re.compile(rf"[{_LETTERS}0-9_.+%'-]+")
_MAILBOX_LEAD = re.compile(r"(?:[_.+%'-]|(?<=\\)[nrt])*")
_DOMAIN = re.compile(
    rf"(?:@|%40| ?[\[(]at[\])] ?)((?:[{_LETTERS}0-9-]{{1,63}}(?:\."
    rf"| ?[\[(]dot[\])] ?)){{1,8}}[{_LETTERS}]{{2,24}})"
)
_AT_SIGNS = ("@", "＠", "%40", "at]", "at)")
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
# `ssh -p 22 deploy@host`, `sftp://deploy@host` and `deploy@host:/srv` are logins.
_REMOTE_COMMAND = re.compile(
    r"\b(?:(?:ssh(?:-copy-id|fs)?|autossh|scp|sftp|rsync|mosh)(?: +(?:-\w [^\s@]+|[^\s@]*[-/.~*][^\s@]*))* +"
    r"|(?:ssh|s?ftp|rsync|git)://)\Z"
)
_REMOTE_PATH = re.compile(r":[/~]")
# `X@model.coef` multiplies matrices. An ending other than these may be an attribute's name.
_USUAL_ENDING = re.compile(r"[a-z]{2}|com|org|net|edu|gov|mil|int|info|biz|app|dev|xyz|example|test|[^a-z]+")
_OPERATOR_BEFORE = re.compile(r"(?:[=+*/-] ?|\w\(|`|\breturn )\(?\Z")
_OPERATOR_AFTER = re.compile(r"[_(\[0-9]| [-+*/@] ")
_NOBODY = re.compile(r"your.*|example|user(?:name)?|name|someone|sender|recipient|no-?reply")

_not_an_address = pattern_set(
    r"(?i)(?:version|\bv|\bver|release|build|firmware|section|chapter|clause|§|\boid|版本|バージョン|==)"
    r"(?:[^\pL\d]|is|number)*$"
)
_about_software = pattern_set(
    r"(?i)(?:(?:up|down)grad|updat|install|\bpin|bump|requir|releas|version|\bfixed|patch|packag|librar|driver)"
    r"[^\n]*$|(?:^|\n)#+ \[?$|[<>~]=? ?$"
)
_names_an_address = pattern_set(r"(?i)(?:\b|_)ip|addr|host|dns|firewall|\bat $|地址|アドレス|адрес")
_about_networks = pattern_set(
    r"(?i)server|client|connect|\blog(?:ged|ins?|on)\b|request|traffic|\bping|\bssh|proxy|gateway|block|attack"
    r"|://|@\d|\d\.\d+:\d\d"
)
_ADDRESS_GOES_ON = re.compile(r"[0-9A-Za-z]|\.[0-9]")
_PUBLIC_RESOLVERS = ("208.67.222.222", "208.67.220.220", "114.114.114.114", "149.112.112.112")


def may_hold_email(text: str) -> bool:
    """Far quicker than a search."""
    return any(mark in text for mark in _AT_SIGNS)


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
    url = text.rfind("://", max(0, at - 200), at)
    if url >= 0 and (password := url_password_at(text, url)) and password.end() > at:
        return None
    end = domain_match.end()
    is_code = not _USUAL_ENDING.fullmatch(domain.rpartition(".")[2]) and (
        len(mailbox) == 1
        or _OPERATOR_AFTER.match(text, end)
        or _OPERATOR_BEFORE.search(text, max(0, start - 8), start)
    )
    if is_code and len(mailbox) == 1:
        return None
    is_sample = _NOBODY.fullmatch(mailbox) or (
        _SAMPLE_DOMAIN.fullmatch(domain) and _SAMPLE_MAILBOX.fullmatch(mailbox)
    )
    certain = not (is_code or is_sample or _is_login(text, start, end))
    return Span(start, end, "email", f"{mailbox}@{domain}", certain)


def _is_login(text: str, start: int, end: int) -> bool:
    line = text[max(0, start - 120) : start]
    has_command = "sh" in line or "scp" in line or "ftp" in line or "sync" in line or "://" in line
    return bool(_REMOTE_PATH.match(text, end) or (has_command and _REMOTE_COMMAND.search(line)))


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
    before = words_before(text, start)
    if _not_an_address(before):
        return None
    # Versions begin with small numbers. So do some addresses, and then the words around them decide.
    doubtful = False
    if (parts[0] < 32 and parts[1] < 32) or parts[1] == 0:
        sentence = before.rpartition(b". ")[2]
        if _about_software(sentence) and not _names_an_address(sentence):
            return None
        around = before + utf8(text[start : end + 30])
        doubtful = not (_names_an_address(around) or _about_networks(around))
    key = ".".join(map(str, parts))
    network = parts[3] == 0 or key in _PUBLIC_RESOLVERS
    certain = not (network or doubtful) and ipaddress.IPv4Address(bytes(parts)).is_global
    return Span(start, end, "ip", key, certain)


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
