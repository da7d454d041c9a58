"""What templates show beside a judge's score: the words that it quoted, and whether it is reliable."""

from collections.abc import Iterable
from contextvars import ContextVar

from markupsafe import Markup

from llmguard.calibration.self_tests import Marks
from llmguard.judge import split_at_quotes
from llmguard.score import Score

# An imported macro cannot see the variables of its page, so the marks reach it this way.
marks: ContextVar[Marks] = ContextVar("marks")


def unreliable(score: Score) -> str | None:
    return marks.get(Marks()).of(score)


def highlighted(text: str, scores: Iterable[Score]) -> Markup:
    """The text as HTML, with the passages that these scores quote marked."""
    pieces = split_at_quotes(text, [quote for score in scores for quote in score.quotes])
    return Markup().join(
        Markup("<mark>{}</mark>").format(piece) if quoted else piece for piece, quoted in pieces
    )


FILTERS = {"unreliable": unreliable, "highlighted": highlighted}
