"""A price that the user states."""

from pydantic import NonNegativeFloat

from llmguard.config.section import Section


class Price(Section):
    input: NonNegativeFloat
    """US dollars a million input tokens."""
    output: NonNegativeFloat
    """US dollars a million output tokens."""
    cache_read: NonNegativeFloat | None = None
    """US dollars a million tokens read from the prompt cache. The default is the input price."""
    cache_write: NonNegativeFloat | None = None
    """US dollars a million tokens written to the prompt cache. The default is the input price."""
    cache_write_1h: NonNegativeFloat | None = None
    """US dollars a million tokens written to Anthropic's one-hour cache. The default is `cache_write`."""
