"""Settings of user feedback."""

from llmguard.config.section import Section


class FeedbackSettings(Section):
    pass
