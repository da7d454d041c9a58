"""Settings of the traces that llmguard receives."""

from typing import Annotated

from pydantic import ByteSize, Field

from llmguard.config.section import Section


class TracesSettings(Section):
    wait_seconds: Annotated[float, Field(gt=0)] = 10
    """How long a finished trace must be quiet before its calls are read. No call waits more than four times
    this."""
    buffer_limit: Annotated[ByteSize, Field(ge=2**20)] = ByteSize(64 * 2**20)
    """The memory for spans that wait. Past half of it calls are read early, and when it is full senders
    get 503."""
