"""Settings of retention."""

from typing import Annotated

from pydantic import ByteSize, Field, PositiveFloat

from llmguard.config.section import Section


class RetentionSettings(Section):
    days: PositiveFloat = 30
    """Days that an exchange is kept. One that a person has labelled stays, as do golden cases."""
    max_size: Annotated[ByteSize, Field(ge=10**6)] = ByteSize(2 * 10**9)
    """The size, with a unit such as `500MB`, past which the oldest exchanges go early."""
