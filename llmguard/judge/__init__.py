"""Scores an exchange through a model. Importing this does not import the openai SDK."""

from llmguard.judge.address import base_url, credentials, public_url
from llmguard.judge.endpoint import Meter, Settle
from llmguard.judge.faults import BudgetSpent, JudgeUnavailable
from llmguard.judge.marks import MARK_HEADER, own_call
from llmguard.judge.rubric import OVERALL, Rubric, load_rubrics
from llmguard.judge.scoring import Judge, JudgeResult, Preference

__all__ = [
    "MARK_HEADER",
    "OVERALL",
    "BudgetSpent",
    "Judge",
    "JudgeResult",
    "JudgeUnavailable",
    "Meter",
    "Preference",
    "Rubric",
    "Settle",
    "base_url",
    "credentials",
    "load_rubrics",
    "own_call",
    "public_url",
]
