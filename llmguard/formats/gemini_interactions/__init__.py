"""Gemini's Interactions API, in which a conversation is a list of steps."""

from llmguard.formats.gemini_interactions.request import read_request, write_request
from llmguard.formats.gemini_interactions.response import InteractionReader, write_error, write_response
from llmguard.formats.wire_format import WireFormat

FORMAT = WireFormat(
    "gemini-interactions", InteractionReader, write_response, read_request, write_request, write_error
)
