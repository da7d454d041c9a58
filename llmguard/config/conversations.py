"""Settings of conversations."""

from typing import Annotated

from pydantic import Field

from llmguard.config.section import Section


class ConversationsSettings(Section):
    quiet_seconds: Annotated[float, Field(gt=0)] = 300
    """How long a conversation must be quiet before it is judged."""
    memory_mb: Annotated[float, Field(ge=1)] = 16
    """The memory for fingerprints of recent calls. A call that continues a forgotten one starts afresh."""
    history_mb: Annotated[float, Field(ge=0)] = 16
    """The memory for the text that checks need when a call names its history by `previous_response_id`."""
