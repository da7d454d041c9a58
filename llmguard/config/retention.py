"""Settings of retention."""

from llmguard.config.section import Section


class RetentionSettings(Section):
    pass
