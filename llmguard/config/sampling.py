"""Settings of the sampler."""

from llmguard.config.section import Section


class SamplingSettings(Section):
    pass
