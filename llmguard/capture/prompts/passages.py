"""Whether the part of a prompt that varies is retrieved text."""

import re

from llmguard.capture.prompts.pieces import Parsed
from llmguard.capture.prompts.template import Comparison

SHORTEST_PASSAGE = 60  # characters
SHORTEST_SENTENCE = 20
# Besides retrieved text, a prompt's long slots hold what is known of the user, and examples to imitate.
_OTHER_SLOT = re.compile(
    r"memor|histor|profile|preference|conversation|summary|example|about (?:the|this) (?:user|customer)",
    re.IGNORECASE,
)


def varies_in_passages(text: str, parsed: Parsed, comparison: Comparison) -> bool:
    """True if one place holds statements of some length that the template lacks."""
    for segment in comparison.segments:
        statements = [
            piece.size
            for piece in segment.extra
            if piece.size >= SHORTEST_SENTENCE and not piece.command and not piece.personal
        ]
        first = segment.position - len(segment.extra)
        heading = text[slice(*parsed.spans[first - 1])] if first else ""
        if sum(statements) >= SHORTEST_PASSAGE and not _OTHER_SLOT.search(heading):
            return True
    return False
