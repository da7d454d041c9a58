"""Settings of user feedback."""

from typing import Annotated

from pydantic import Field, SecretStr

from llmguard.config.section import Section


class FeedbackSettings(Section):
    token: SecretStr | None = None
    """The token with which the app posts feedback. Without one, the store keeps a random token, which
    `llmguard feedback-token` prints."""
    memory_minutes: Annotated[float, Field(ge=0)] = 60
    """How long an unsampled exchange stays in memory, for feedback to bring it in. 0 keeps none."""
    memory_mb: Annotated[float, Field(gt=0)] = 10
    """The most that this memory takes. Under heavy traffic it is this that sets the window."""
    abandoned_minutes: Annotated[float, Field(gt=0)] = 10
    """How long a session must be quiet to count as over."""
