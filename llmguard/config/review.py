"""Settings of the review queue."""

from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt

from llmguard.config.section import Section

Fraction = Annotated[float, Field(ge=0, le=1)]


class ReviewSettings(Section):
    max_items: PositiveInt = 500
    """The most items that wait for review. Near-duplicates count as one. The least useful are dropped."""
    expire_days: PositiveFloat = 14
    """Days after which an item that nobody reviewed is dropped."""
    audit_rate: Fraction = 0.05
    """The fraction of judged exchanges drawn at random, whatever their score, to calibrate the judge."""
    second_opinion_rate: Fraction = 0.25
    """The fraction of audit items shown to two reviewers, to measure how far people agree."""
    hold_minutes: PositiveFloat = 30
    """How long an item that a reviewer has open is kept from the others."""
