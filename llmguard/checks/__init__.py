"""Exchange to Scores, with no model and no network."""

from llmguard.checks.answer import Answer
from llmguard.checks.checker import Block, Checker, Retry
from llmguard.checks.direct import Evaluation, evaluate
from llmguard.checks.result import PASS, CheckResult, fail, skip, unsure

__all__ = [
    "PASS",
    "Answer",
    "Block",
    "CheckResult",
    "Checker",
    "Evaluation",
    "Retry",
    "evaluate",
    "fail",
    "skip",
    "unsure",
]
