"""Links that nothing supplied, which the model may have made up."""

import ipaddress
import re
import unicodedata
from collections.abc import Iterator
from itertools import chain, islice
from typing import Annotated
from urllib.parse import unquote

from pydantic import AfterValidator

from llmguard.checks.answer import Answer
from llmguard.checks.result import PASS, CheckResult, fail, skip, unsure
from llmguard.config.checks import Strings
from llmguard.privacy import redact_text
from llmguard.privacy.detectors import MOST_CANDIDATES

# Past this many links, the request's own are indexed rather than searched for one by one.
_FEW = 8
_MOST_SEARCHES = 200

# A URL ends at a space, a quote, Markdown, or punctuation of the scripts that have no spaces.
_REST = r"""[^\s<>"`\\|*\[\]“”«»—…\u3000-\u303f\uff00-\uffef]"""
_AFTER_SCHEME = re.compile(rf"://(?:(?<=(?i:http)://)|(?<=(?i:https)://))({_REST}+)")
_WITHOUT_SCHEME = re.compile(rf"www\.(?<![\w./@-]www\.)({_REST}+)")
_HOST = re.compile(r"(?:[^/?#]*@)?(?:www\.)?([^/?#:]*)(.*)")
_UNSPACED_TAIL = re.compile(r"(?<=[0-9a-z])[\u0e00-\u0e7f\u3040-\u9fff\uac00-\ud7af].*")
_TRACKING = re.compile(r"[?&]utm_\w+=[^&]*")
# Hosts that stand for the reader's own, and names of standards that are not meant to be visited.
_NOT_A_LINK = re.compile(
    r"(?:[^/]*\.)?(?:example\.(?:com|org|net)|localhost|local|test|example|invalid|internal)(?:[:/?].*)?"
    r"|(?:[^/]*\.)?(?:your|my)[_-]?(?:domain|site|website|server|app|api|company|host|project|org|store|ip).*"
    r"|your[_-].*|[^/]*[{$].*|[^./]*(?:/.*)?|w3\.org/\d{4}/.*|json-schema\.org/draft.*|schema\.org"
)
_QUOTED = re.compile(r"%[0-9a-f]{2}(?:%[0-9a-f]{2})*")
_SUPPLIED_GOES_ON = re.compile(r"[0-9a-z_%-]|\.[0-9a-z]")


def _before_punctuation(url: str) -> str:
    """Beyond ASCII a URL holds only letters, marks and digits, so any other character follows it."""
    if not url.isascii():
        for position, character in enumerate(url):
            if not character.isascii() and unicodedata.category(character)[0] not in "LMN":
                return url[:position]
    return url


def _normal(url: str) -> str:
    """A URL after its scheme, without what does not change where it leads."""
    url = (
        _UNSPACED_TAIL.sub("", _before_punctuation(url).lower().replace("&amp;", "&"))
        .partition("#")[0]
        .rstrip(".,;:!?'_~")
    )
    for _ in range(min(url.count(")") - url.count("("), 4)):
        url = url[: url.rindex(")")].rstrip(".,;:!?'_~")
    parts = _HOST.match(url)
    return unquote(_TRACKING.sub("", parts[1] + parts[2] if parts else url)).lower().rstrip("/")


def _allow_list(entries: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(
        _normal(entry.rpartition("://")[2].removeprefix("*.").removesuffix("*")) for entry in entries
    )


def _urls(text: str) -> Iterator[tuple[str, int]]:
    for found in _AFTER_SCHEME.finditer(text):
        yield _normal(found[1]), found.start() - len("https" if text[found.start() - 1] in "sS" else "http")
    for found in _WITHOUT_SCHEME.finditer(text):
        yield _normal(found[1]), found.start()


def links(answer: Answer, allow: Annotated[Strings, AfterValidator(_allow_list)] = ()) -> CheckResult:
    text = answer.text
    if not (("/" in text and "://" in text) or "www." in text):
        return PASS
    urls: dict[str, int] = {}
    found = _urls(answer.prose)
    for url, position in islice(found, MOST_CANDIDATES):
        if url not in urls and not _is_exempt(url, allow):
            urls[url] = position
    unsupplied = _first_unsupplied(list(urls), answer) if urls else None
    if unsupplied is None:
        return unsure("there are too many links to check them all") if next(found, None) else PASS
    if answer.exchange.unseen:
        return skip("a link may come from evidence that is not in the request")
    shown = redact_text(unsupplied.partition("?")[0][:200])
    return fail(f"nothing in the request supplies the link to {shown}, at character {urls[unsupplied]:,}")


def _is_exempt(url: str, allow: tuple[str, ...]) -> bool:
    host = re.split("[:/?]", url, maxsplit=1)[0]
    for entry in allow:
        if "/" in entry or ":" in entry:
            if url.startswith(entry) and url[len(entry) : len(entry) + 1] in "/?" and "/../" not in url:
                return True
        elif host == entry or host.endswith(f".{entry}"):
            return True
    if host[-1:].isdigit():
        try:
            return not ipaddress.IPv4Address(host).is_global
        except ValueError:
            pass
    return bool(_NOT_A_LINK.fullmatch(url[:300]))


def _first_unsupplied(urls: list[str], answer: Answer) -> str | None:
    if len(urls) > _FEW:
        in_request = chain.from_iterable(map(_urls, answer.request_pieces()))
        supplied = {url for url, _ in islice(in_request, MOST_CANDIDATES)}
        urls = [url for url in urls if url not in supplied]
    missing = urls[:_MOST_SEARCHES]
    for piece in answer.request_pieces():
        if not missing:
            break
        plain = piece.replace("&amp;", "&").lower()
        unquoted = _QUOTED.sub(lambda run: unquote(run[0]).lower(), plain) if "%" in plain else plain
        missing = [url for url in missing if not _mentions(plain if url in plain else unquoted, url)]
    return next(iter(missing + urls[_MOST_SEARCHES:]), None)


def _mentions(request: str, url: str) -> bool:
    """With or without a scheme. A page also supplies the pages above it, up to the site's home."""
    position = -1
    for _ in range(_MOST_SEARCHES):
        position = request.find(url, position + 1)
        if position < 0:
            break
        before = request[position - 1 : position]
        joined = before == "-" or (before.isascii() and before.isalnum())
        if not joined and not _SUPPLIED_GOES_ON.match(request, position + len(url)):
            return True
    return False
