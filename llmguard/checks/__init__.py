"""Exchange to Scores, with no model and no network."""

from llmguard.checks.answer import Answer
from llmguard.checks.checker import Block, Checker, Retry
from llmguard.checks.direct import Evaluation, evaluate
from llmguard.checks.verdict import PASS, Verdict, fail, skip, unsure

__all__ = [
    "PASS",
    "Answer",
    "Block",
    "Checker",
    "Evaluation",
    "Retry",
    "Verdict",
    "evaluate",
    "fail",
    "skip",
    "unsure",
]
