"""Requests that are signed for AWS. llmguard holds no credentials, so it must keep a signature valid."""

import re
import time
from contextlib import suppress
from datetime import datetime
from typing import Any
from urllib.parse import urlsplit

from llmguard.capture.traffic import REJECTED_SIGNATURES, Traffic
from llmguard.config import Settings
from llmguard.runtime import log
from llmguard_proxy.headers import Headers
from llmguard_proxy.observer import Flow, Watch

SIGNED = b"AWS4-"  # starts the `Authorization` header
VALID_SECONDS = 300
LOG_SECONDS = 60

_REJECTIONS = (b"InvalidSignature", b"IncompleteSignature", b"SignatureDoesNotMatch", b"RequestExpired")
_SIGNED_HEADERS = re.compile(rb"SignedHeaders=([^\s,]*)")
_REGION = re.compile(rb"Credential=[^/]*/\d+/([^/]*)/")

OTHER_HOST = (
    "the app signed for llmguard's address; it must sign for the upstream's host and then send to llmguard,"
    " as docs/bedrock.md shows, or use a Bedrock API key"
)
OTHER_REGION = "the app signed for another region than the upstream's"
CLOCK = "the app's clock is more than five minutes off"
CREDENTIALS = "the app's secret key is wrong, or the request changed after the app signed it"


def with_signed(received: Headers, forwarded: Headers) -> Headers:
    """The headers to forward, with each signed one as the app sent it, even if it is one of ours."""
    found = _SIGNED_HEADERS.search(dict(received)[b"authorization"])
    signed = set(found[1].split(b";")) if found else set()
    return [one for one in forwarded if one[0] not in signed] + [one for one in received if one[0] in signed]


class Rejections:
    """Names the cause of each rejected signature, in the log and for `status`."""

    def __init__(self, settings: Settings, traffic: Traffic) -> None:
        self._hosts = [urlsplit(url).netloc.encode() for url in settings.routes.values()]
        self._traffic = traffic
        self._logged_at: dict[str, float] = {}

    def note(self, request_headers: Headers) -> None:
        cause = self._cause(dict(request_headers))
        self._traffic.note(REJECTED_SIGNATURES, cause)
        if time.time() - self._logged_at.get(cause, 0) > LOG_SECONDS:
            self._logged_at[cause] = time.time()
            log.warning("the upstream rejected a request's AWS signature", extra={"cause": cause})

    def _cause(self, headers: dict[bytes, bytes]) -> str:
        with suppress(ValueError):
            signed_at = datetime.fromisoformat(headers.get(b"x-amz-date", b"").decode())
            if abs(signed_at.timestamp() - time.time()) > VALID_SECONDS:
                return CLOCK
        region = _REGION.search(headers[b"authorization"])
        regional = [host for host in self._hosts if b".amazonaws." in host]
        if region and regional and not any(b".%b." % region[1] in host for host in regional):
            return OTHER_REGION
        return CREDENTIALS if headers.get(b"host") in self._hosts else OTHER_HOST


class SignedWatch:
    """Any watch, which also looks out for a rejected signature."""

    def __init__(self, watch: Watch, request_headers: Headers, rejections: Rejections) -> None:
        self._watch = watch
        self._request_headers = request_headers
        self._rejections = rejections

    def __getattr__(self, name: str) -> Any:
        return getattr(self._watch, name)

    def start(self, status: int, headers: Headers) -> Flow:
        if dict(headers).get(b"x-amzn-errortype", b"").startswith(_REJECTIONS):
            self._rejections.note(self._request_headers)
        return self._watch.start(status, headers)
