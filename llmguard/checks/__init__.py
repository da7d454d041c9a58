"""Exchange to Scores, with no model and no network."""

from llmguard.checks.answer import Answer
from llmguard.checks.checker import Block, Checker, Retry
from llmguard.checks.direct import Evaluation, evaluate
from llmguard.checks.result import PASS, CheckResult, fail, skip, unsure

Verdict = CheckResult  # its name in the manual, and so in users' checks

__all__ = [
    "PASS",
    "Answer",
    "Block",
    "CheckResult",
    "Checker",
    "Evaluation",
    "Retry",
    "Verdict",
    "evaluate",
    "fail",
    "skip",
    "unsure",
]
