"""What a check is given."""

from llmguard.exchange import Choice, Exchange


class Answer:
    """One choice of an exchange. A check runs once for each choice."""

    __slots__ = ("choice", "exchange", "text")

    def __init__(self, exchange: Exchange, choice: Choice) -> None:
        self.exchange = exchange
        self.choice = choice
        self.text = choice.visible  # what a person reads: no <think> block
