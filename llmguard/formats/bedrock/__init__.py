"""Amazon Bedrock: its own Converse API, and InvokeModel, which carries each model's own bodies."""

from llmguard.formats.bedrock.converse import CONVERSE
from llmguard.formats.bedrock.invoke import INVOKE

__all__ = ["CONVERSE", "INVOKE"]
