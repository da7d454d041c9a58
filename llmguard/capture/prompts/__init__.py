"""Tells a system prompt's template from what fills it, so that versions have names without any header."""

from llmguard.capture.prompts.library import Library
from llmguard.capture.prompts.template import Template

__all__ = ["Library", "Template"]
