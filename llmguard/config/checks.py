"""Settings of the checks."""

from llmguard.config.section import Section


class ChecksSettings(Section):
    pass
