"""Anthropic's Messages API, also as Vertex AI serves it."""

from llmguard.formats.anthropic.reader import MessagesReader
from llmguard.formats.anthropic.request import read_request, write_request
from llmguard.formats.anthropic.writer import write_error, write_response
from llmguard.formats.wire_format import WireFormat

FORMAT = WireFormat(
    "anthropic-messages", MessagesReader, write_response, read_request, write_request, write_error
)
