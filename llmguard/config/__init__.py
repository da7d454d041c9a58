"""Settings and where they come from."""

from llmguard.config.loading import find_config, load_settings
from llmguard.config.settings import Settings

__all__ = ["Settings", "find_config", "load_settings"]
