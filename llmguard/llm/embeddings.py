"""The reply of an OpenAI-compatible embeddings API."""

import msgspec
from msgspec import Struct


class _Item(Struct):
    embedding: list[float]
    index: int = 0


class _Usage(Struct):
    prompt_tokens: int | None = None


class _Reply(Struct):
    data: list[_Item]
    usage: _Usage | None = None


def read_embeddings(content: bytes, count: int) -> tuple[list[list[float]], int | None]:
    """The vectors in the order asked, and the tokens billed. Raises ValueError for any other reply."""
    reply = msgspec.json.decode(content, type=_Reply)
    vectors = [item.embedding for item in sorted(reply.data, key=lambda item: item.index)]
    if len(vectors) != count or len(set(map(len, vectors))) != 1 or not vectors[0]:
        raise ValueError("not one vector for each text")
    return vectors, reply.usage.prompt_tokens if reply.usage else None
