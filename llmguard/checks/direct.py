"""The checks as one Python call."""

from llmguard.checks.checker import Checker
from llmguard.config.checks import ChecksSettings
from llmguard.exchange import Choice, Exchange, Message
from llmguard.score import Score


def evaluate(answer: str, question: str | None = None) -> list[Score]:
    exchange = Exchange(messages=[Message("user", question or "")], choices=[Choice(text=answer)])
    return Checker(ChecksSettings()).run(exchange)
