"""Settings of the judge's calibration."""

from typing import Annotated

from pydantic import Field

from llmguard.config.section import Section


class CalibrationSettings(Section):
    days: Annotated[float, Field(gt=0)] = 30
    """The period whose judge scores, audit labels and feedback are compared."""
    frozen_size: Annotated[int, Field(ge=10, le=1000)] = 50
    """The most audited exchanges in the frozen set. Judging it again takes two calls for each."""
    rejudge_days: Annotated[float, Field(ge=0)] = 30
    """How often the frozen set is judged again, within the judge's budget. 0 leaves it to requests."""
