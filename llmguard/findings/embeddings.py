"""Vectors from the embedding model that the user named. This imports numpy."""

import asyncio
from collections.abc import Mapping, Sequence

import numpy as np

from llmguard.config import Settings
from llmguard.errors import LlmguardError, Unavailable
from llmguard.findings.vectors import Vectors, packed
from llmguard.judge.marks import MARK_HEADER, current_mark
from llmguard.llm.address import embeddings_url, openai_root
from llmguard.llm.client import ModelClient
from llmguard.llm.errors import RequestRejected, Wording
from llmguard.llm.spend import Meter
from llmguard.store import Store, embeddings
from llmguard.text import digest

TEXTS_A_CALL = 32  # the most that Hugging Face's server takes by default
CALLS_AT_ONCE = 4
TIMEOUT = 120
RETRIES = 3

WORDING = Wording(
    "the embedding model",
    url="findings.embedding_url",
    model="findings.embedding_model",
    key="LLMGUARD_FINDINGS_EMBEDDING_API_KEY",
    timeout="the server's speed",
    concurrency="the other load on it",
    prompt_size="",
)


def embedding_client(settings: Settings) -> ModelClient:
    own, judge = settings.findings, settings.judge
    url = own.embedding_url or judge.url or settings.upstream
    if not url:
        raise LlmguardError("the embedding model has no address; give --embedding-url")
    key = own.embedding_api_key or (None if own.embedding_url else judge.api_key)
    address = embeddings_url(openai_root(url) if url == settings.upstream else url)
    return ModelClient(
        settings, address, key, WORDING, timeout=TIMEOUT, concurrency=CALLS_AT_ONCE, retries=RETRIES
    )


class Embedder:
    """Keeps the vectors of stored requests in the store, where they go when their exchange does."""

    def __init__(self, client: ModelClient, model: str, meter: Meter, store: Store | None = None) -> None:
        self._client, self._model, self._meter, self._store = client, model, meter, store

    async def vectors(self, texts: Sequence[str], exchange_ids: Mapping[str, str]) -> Vectors:
        """`exchange_ids` names an exchange for each text."""
        rows: list[bytes] = []
        step = TEXTS_A_CALL * CALLS_AT_ONCE
        for start in range(0, len(texts), step):
            rows += await self._page(texts[start : start + step], exchange_ids)
        if len(set(map(len, rows))) > 1:
            raise Unavailable(
                f"{self._model} gave vectors of different lengths; give each model its own name"
            )
        return np.frombuffer(bytearray().join(rows), np.int8).reshape(len(texts), -1)

    async def _page(self, texts: Sequence[str], exchange_ids: Mapping[str, str]) -> list[bytes]:
        keys = {text: digest(self._model, text)[:32] for text in texts}
        known: dict[str, bytes] = {}
        if self._store:
            async with self._store.read() as connection:
                known = await embeddings.get_many(connection, list(keys.values()))
        missing = [text for text, key in keys.items() if key not in known]
        batches = [missing[start : start + TEXTS_A_CALL] for start in range(0, len(missing), TEXTS_A_CALL)]
        replies = await asyncio.gather(*map(self._ask, batches), return_exceptions=True)
        for batch, reply in zip(batches, replies, strict=True):
            if isinstance(reply, BaseException):
                raise reply
            known |= {keys[text]: row.tobytes() for text, row in zip(batch, reply, strict=True)}
        if self._store and missing:
            async with self._store.write() as connection:
                await embeddings.put(
                    connection, {exchange_ids[t]: (keys[t], known[keys[t]]) for t in missing}
                )
        return [known[keys[text]] for text in texts]

    async def _ask(self, texts: list[str]) -> Vectors:
        try:
            vectors = await self._client.embed(self._model, texts, self._meter, {MARK_HEADER: current_mark()})
        except RequestRejected:
            if len(texts) == 1:
                raise
            # Servers differ in how many texts they take at once, down to one.
            half = len(texts) // 2
            return np.concatenate([await self._ask(texts[:half]), await self._ask(texts[half:])])
        return packed(np.array(vectors))
