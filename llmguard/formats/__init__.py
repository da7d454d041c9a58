"""Each LLM API's bytes to an `Exchange`, and back."""

import re
from functools import lru_cache

from llmguard.formats import (
    anthropic,
    bedrock,
    gemini,
    gemini_interactions,
    ollama,
    openai_chat,
    openai_completions,
    openai_responses,
)
from llmguard.formats.openai_chat.request import read_messages, read_tools
from llmguard.formats.openai_chat.writer import write_messages
from llmguard.formats.parsing import FormatError, clean
from llmguard.formats.reader import Reader
from llmguard.formats.stops import stop_of
from llmguard.formats.wire_format import WireFormat

__all__ = [
    "FORMATS",
    "FormatError",
    "Reader",
    "WireFormat",
    "clean",
    "detect",
    "read_messages",
    "read_tools",
    "stop_of",
    "write_messages",
]

_VERTEX = r"/publishers/%s/models/(?!count-tokens:)[^/]+:(stream)?rawPredict"
_NOT_TEXT = r"embed|rerank|stability\.|canvas|image-generator"  # Bedrock invokes all its models at one path

# The first ending that matches wins. Threads and conversations have "messages" too, so Anthropic's must
# follow a version.
_ENDINGS = [
    (openai_chat.FORMAT, r"/chat/completions|" + _VERTEX % "(mistralai|ai21)"),
    (openai_completions.FORMAT, r"(?<!/usage)/completions"),
    (openai_responses.FORMAT, r"/responses"),
    (anthropic.FORMAT, r"(^|/v\d+|/anthropic)/messages|" + _VERTEX % "anthropic"),
    (gemini.FORMAT, r":(stream)?generateContent"),
    (gemini_interactions.FORMAT, r"/v\d\w*(/projects/[^/]+/locations/[^/]+)?/interactions"),
    (bedrock.CONVERSE, r"/model/.+/converse(-stream)?"),
    (bedrock.INVOKE, rf"/model/(?!.*({_NOT_TEXT})).+/invoke(-with-response-stream)?"),
    (ollama.CHAT, r"/api/chat"),
    (ollama.GENERATE, r"/api/generate"),
]
_PATTERNS = [(form, re.compile(f"(?:{ending})$", re.IGNORECASE)) for form, ending in _ENDINGS]

FORMATS = {form.name: form for form, _ in _ENDINGS if form is not bedrock.INVOKE}  # which carries the others


@lru_cache(maxsize=128)
def detect(path: str) -> WireFormat | None:
    """The format of a POST to this path, or None if it does not ask for a generation."""
    path = re.sub("/+", "/", path.partition("?")[0]).rstrip("/")[-512:]
    return next((form for form, pattern in _PATTERNS if pattern.search(path)), None)
