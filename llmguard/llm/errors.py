"""The ways in which a call to a model fails, since each needs a different response."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import NamedTuple

from llmguard.errors import Unavailable
from llmguard.periods import HOUR

LONGEST_RETRY_AFTER = HOUR

# These pass by themselves.
TRANSIENT = {
    "unreachable": "{name} cannot be reached; check {url}, and proxy.ca_file if it has a private CA",
    "timeout": "{name} did not answer in time; raise {timeout} or lower {concurrency}",
    "rate_limited": "{name} is limiting our rate; if that persists, lower {concurrency}",
    "server_error": "{name} answers with server errors",
}
# These last until someone acts, or the day ends.
LASTING = {
    "bad_key": "{name} rejects the key, or there is none; set {key}",
    "no_credit": "{name}'s account is out of credit; add some",
    "not_found": "{name}'s model or URL does not exist, or the key may not use it; "
    "check {model}, and that {url} ends in /v1",
}

_NO_CREDIT = re.compile(r"insufficient_quota|credit balance|billing_(hard_limit|not_active)|api usage limits")
_BAD_KEY = re.compile(r"api[ _]key[ _](not valid|invalid|expired)|(invalid|incorrect|valid)[ _]api[ _]key")
_NO_MODEL = re.compile(
    r"model_not_found|(invalid|not a valid|unknown|no such) model|access (to )?(the )?model"
    r"|model\b.{0,100}(not exist|not found)"
)
_FILTERED = re.compile(r"content_filter|moderation|flagged")
# llama.cpp and some gateways report what a model cannot do as a server error.
_UNSUPPORTED = re.compile(r"(not|n't) support|unsupported")
# llama.cpp's parallel slots share one context, so requests that fit alone can fail together.
_CONTEXT_FULL = re.compile(r"context size has been exceeded|kv.cache")
_TOO_LONG = re.compile(r"context[ _](length|size|window)|too long|too large")


class Wording(NamedTuple):
    """What messages call a model, and the settings that they tell the user to change."""

    name: str  # such as "the judge"
    url: str
    model: str
    key: str
    timeout: str
    concurrency: str
    prompt_size: str
    if_rejected: str = ""  # how to find out why

    def advice(self, reason: str) -> str:
        return (TRANSIENT | LASTING)[reason].format_map(self._asdict())


class ModelError(Unavailable):
    """The message is ours. `detail` is the server's own words, which may quote a user: never log it."""

    def __init__(self, message: str, detail: str = "") -> None:
        super().__init__(message)
        self.detail = detail


class RequestRejected(ModelError):
    """The server will not take this request, though it may take others."""


class PromptTooLong(RequestRejected):
    pass


class ModelUnavailable(ModelError):
    """There was no reply, which says nothing about the request."""

    def __init__(self, reason: str, message: str, detail: str = "", retry_after: float = 0) -> None:
        super().__init__(message, detail)
        self.reason = reason
        self.lasting = reason not in TRANSIENT
        self.retry_after = retry_after


class ContextFull(ModelUnavailable):
    """The server has no room for all the calls that are in flight."""


class BudgetSpent(ModelUnavailable):
    """A meter refused the call, so it was not made."""

    REASON = "budget_spent"

    def __init__(self, message: str) -> None:
        super().__init__(self.REASON, message)


def classify(status: int, body: str, headers: Mapping[str, str], wording: Wording) -> ModelError:
    text, name = body[:2000].lower(), wording.name
    if status == 402 or _NO_CREDIT.search(text):
        reason = "no_credit"
    elif status in (400, 403) and _FILTERED.search(text):
        return RequestRejected(f"{name}'s content filter rejected this exchange", body)
    elif _BAD_KEY.search(text):
        reason = "bad_key"
    elif status < 400 or status in (404, 405) or _blames_model(status, text):
        reason = "not_found"
    elif status in (401, 403):
        reason = "bad_key"
    elif status >= 500 and _CONTEXT_FULL.search(text):
        advice = f"give its server a larger one, or lower {wording.prompt_size}"
        return ContextFull("server_error", f"{name}'s context is full; {advice}", body)
    elif status == 413 or (status != 429 and _TOO_LONG.search(text)):
        return PromptTooLong(f"the prompt is too long for {name}; lower {wording.prompt_size}", body)
    elif status == 429:
        reason = "rate_limited"
    elif status in (408, 409) or (status >= 500 and not _UNSUPPORTED.search(text)):
        reason = "server_error"
    else:
        message = f"{name} rejected the request with status {status}"
        return RequestRejected("; ".join(filter(None, [message, wording.if_rejected])), body)
    return ModelUnavailable(reason, wording.advice(reason), body, _retry_after(headers))


def _blames_model(status: int, text: str) -> bool:
    return "model" in text if status == 403 else status in (400, 401, 422) and bool(_NO_MODEL.search(text))


def _retry_after(headers: Mapping[str, str]) -> float:
    seconds = 0.0
    with suppress(KeyError, ValueError):
        seconds = parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    for name, unit in (("retry-after", 1), ("retry-after-ms", 0.001)):
        with suppress(KeyError, ValueError):
            seconds = float(headers[name]) * unit
    return 0.0 if math.isnan(seconds) else min(max(seconds, 0.0), LONGEST_RETRY_AFTER)
