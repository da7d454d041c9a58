"""Settings of offline runs and their gates."""

from llmguard.config.section import Section


class EvalSettings(Section):
    pass
