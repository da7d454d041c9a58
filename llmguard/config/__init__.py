"""Settings and where they come from."""

from llmguard.config.loading import load_settings
from llmguard.config.settings import Settings

__all__ = ["Settings", "load_settings"]
