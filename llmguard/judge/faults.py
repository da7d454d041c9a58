"""Tells the ways in which a judge fails apart, since each calls for something else."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

from llmguard.errors import Unavailable
from llmguard.judge.reply import BadReply

LONGEST_WAIT = 3600

# Faults that pass by themselves.
PASSING = {
    "unreachable": "the judge cannot be reached; check judge.url, and proxy.ca_file if it has a private CA",
    "timeout": "the judge did not answer in time; raise judge.timeout or lower judge.concurrency",
    "rate_limited": "the judge is limiting our rate; if that persists, lower judge.concurrency",
    "server_error": "the judge answers with server errors",
}
# Faults that last until someone acts, or the day ends.
LASTING = {
    "bad_key": "the judge rejects the key, or there is none; set LLMGUARD_JUDGE_API_KEY",
    "no_credit": "the judge's account is out of credit; add some",
    "not_found": "the judge's model or URL does not exist; check judge.model, and that judge.url ends in /v1",
    "budget_spent": "the judge's daily budget is spent; it renews at 00:00 UTC, or raise judge.daily_calls "
    "or judge.daily_dollars",
}
ADVICE = PASSING | LASTING

_NO_CREDIT = re.compile(r"insufficient_quota|credit balance|billing_(hard_limit|not_active)|api usage limits")
_BAD_KEY = re.compile(r"api[ _]key[ _](not valid|invalid|expired)|(invalid|incorrect|valid)[ _]api[ _]key")
_NO_MODEL = re.compile(
    r"model_not_found|invalid model|not a valid model|model\b.{0,100}(not exist|not found)"
)
_FILTERED = re.compile(r"content_filter|moderation|flagged")
# llama.cpp reports what a chat template cannot do as a server error.
_UNSUPPORTED = re.compile(r"role not supported")
_TOO_LONG = re.compile(r"context[ _](length|size|window)|too long|too large")


class JudgeUnavailable(Unavailable):
    """The judge gave no reply, which says nothing about the exchange."""

    def __init__(self, reason: str, retry_after: float = 0, detail: str = "") -> None:
        super().__init__(ADVICE[reason])
        self.reason = reason
        self.lasting = reason in LASTING
        self.retry_after = retry_after
        self.detail = detail  # the endpoint's own words, which may quote a key or a user: never log them


class BudgetSpent(JudgeUnavailable):
    REASON = "budget_spent"

    def __init__(self) -> None:
        super().__init__(self.REASON)


class Rejected(BadReply):
    """The endpoint will not take this request."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(reason)
        self.detail = detail


def classify(status: int, body: str, headers: Mapping[str, str]) -> JudgeUnavailable | Rejected:
    detail = body[:2000]
    text = detail.lower()
    if status == 402 or _NO_CREDIT.search(text):
        reason = "no_credit"
    elif status in (400, 403) and _FILTERED.search(text):
        return Rejected("the judge's content filter rejected this exchange", detail)
    elif status in (401, 403) or _BAD_KEY.search(text):
        reason = "bad_key"
    elif status < 400 or status in (404, 405) or (status == 400 and _NO_MODEL.search(text)):
        reason = "not_found"
    elif status == 413 or (status != 429 and _TOO_LONG.search(text)):
        return Rejected("the prompt is too long for the judge; lower judge.conversation_tokens", detail)
    elif status == 429:
        reason = "rate_limited"
    elif (status >= 500 and not _UNSUPPORTED.search(text)) or status in (408, 409):
        reason = "server_error"
    else:
        return Rejected(f"the judge rejected the request with status {status}; run `llmguard doctor`", detail)
    return JudgeUnavailable(reason, _retry_after(headers), detail)


def _retry_after(headers: Mapping[str, str]) -> float:
    seconds = 0.0
    with suppress(KeyError, ValueError):
        seconds = parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    for name, unit in (("retry-after", 1), ("retry-after-ms", 0.001)):
        with suppress(KeyError, ValueError):
            seconds = float(headers[name]) * unit
    return 0.0 if math.isnan(seconds) else min(max(seconds, 0.0), LONGEST_WAIT)
