"""Tells you whether your LLM app is still giving good answers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from llmguard.checks import evaluate
    from llmguard.exchange import Exchange
    from llmguard.score import Score
    from llmguard.service.middleware import Middleware

__all__ = ["Exchange", "Middleware", "Score", "evaluate"]

# Imported on first use, so that the command line starts quickly.
_HOMES = {"Exchange": "exchange", "Middleware": "service.middleware", "Score": "score", "evaluate": "checks"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'llmguard' has no attribute {name!r}")
    return getattr(import_module(f"llmguard.{_HOMES[name]}"), name)
