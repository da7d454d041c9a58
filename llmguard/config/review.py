"""Settings of the review queue."""

from llmguard.config.section import Section


class ReviewSettings(Section):
    pass
