"""OpenAI's chat completions, and the many servers that imitate them."""

from llmguard.formats.openai_chat.reader import ChatReader
from llmguard.formats.openai_chat.request import read_request
from llmguard.formats.openai_chat.writer import write_error, write_request, write_response
from llmguard.formats.wire_format import WireFormat

FORMAT = WireFormat("openai-chat", ChatReader, write_response, read_request, write_request, write_error)
