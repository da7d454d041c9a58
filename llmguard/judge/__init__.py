"""Scores an exchange through a model. Importing this does not import the openai SDK."""

from llmguard.judge.judge import Judge, JudgeInput, Preference
from llmguard.judge.marks import MARK_HEADER, own_call
from llmguard.judge.model import base_url
from llmguard.judge.quotes import split_at_quotes
from llmguard.judge.rubric import OVERALL, Rubric, load_rubrics

__all__ = [
    "MARK_HEADER",
    "OVERALL",
    "Judge",
    "JudgeInput",
    "Preference",
    "Rubric",
    "base_url",
    "load_rubrics",
    "own_call",
    "split_at_quotes",
]
