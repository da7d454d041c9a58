"""Exchanges for tests."""

import time
import uuid

from llmguard.exchange import Choice, Exchange, Message


def make_exchange(answer="Paris.", question="What is the capital of France?", system=None, **fields):
    messages = [Message("system", system)] if system else []
    defaults = {
        "id": uuid.uuid4().hex,
        "time": time.time(),
        "format": "openai-chat",
        "app": "default",
        "model": "model-a",
        "prompt": "v1",
        "messages": [*messages, Message("user", question)],
        "choices": [Choice(text=answer, finish="stop", stop="complete")],
        "probability": 1.0,
    }
    return Exchange(**defaults | fields)
