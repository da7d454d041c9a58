"""Gemini's generateContent, on Google's own API and on Vertex AI."""

from llmguard.formats.gemini.reader import GeminiReader
from llmguard.formats.gemini.request import read_request, write_request
from llmguard.formats.gemini.writer import write_error, write_response
from llmguard.formats.wire_format import WireFormat

FORMAT = WireFormat("gemini", GeminiReader, write_response, read_request, write_request, write_error)
