"""OpenAI's Responses API."""

from llmguard.formats.openai_chat.writer import write_error
from llmguard.formats.openai_responses.reader import ResponsesReader
from llmguard.formats.openai_responses.request import read_request, write_request
from llmguard.formats.openai_responses.writer import write_response
from llmguard.formats.wire_format import WireFormat

FORMAT = WireFormat(
    "openai-responses", ResponsesReader, write_response, read_request, write_request, write_error
)
