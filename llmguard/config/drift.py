"""Settings of the drift detector and its alerts."""

from llmguard.config.section import Section


class DriftSettings(Section):
    pass
