"""What the memory of recent traffic and the session signals cost an exchange: python -m bench.feedback"""

import time
import uuid

from llmguard.config import Settings
from llmguard.exchange import Choice, Exchange, Message
from llmguard.feedback.collector import Feedback
from llmguard.quality.aggregator import Aggregator
from llmguard.runtime import Runtime
from llmguard.sampling.recorder import Recorder
from llmguard.score import Score
from llmguard.store import Store

CHECKS = ("empty", "truncated", "refusal", "repetition", "json", "tool_calls", "links", "pii", "secrets")
SCORES = [Score(name, "check", "scored", 1.0, True, None, "1a2b3c") for name in CHECKS]
COUNT = 40_000


def exchange(number: int, size: int, sessions: bool) -> Exchange:
    return Exchange(
        id=uuid.uuid4().hex[:24],
        response_id=f"chatcmpl-{uuid.uuid4().hex[:29]}",
        time=time.time(),
        path="/v1/chat/completions",
        app="shop",
        model="model-a",
        prompt="v1",
        session=f"session-{number % 2_000}" if sessions else "",
        messages=[Message("system", "s" * (size - 200)), Message("user", f"{number:q>200}")],
        choices=[Choice("a" * 1_200, finish="stop", stop="complete")],
        scores=list(SCORES),
        latency=0.5,
    )


def microseconds(size: int, batch_size: int, sessions: bool) -> float:
    settings = Settings()
    runtime = Runtime(settings, Store(settings))
    recorder = Recorder(runtime)
    feedback = Feedback(runtime, recorder.keep, recorder.flush)
    runtime.stages = [Aggregator(runtime), feedback]
    spent = 0.0
    for start in range(0, COUNT, batch_size):
        batch = [exchange(start + n, size, sessions) for n in range(batch_size)]
        began = time.process_time()
        feedback.observe(batch)
        spent += time.process_time() - began
    return spent / COUNT * 1e6


if __name__ == "__main__":
    for size, batch_size, sessions in (
        (2_000, 64, False),
        (2_000, 64, True),
        (2_000, 1, False),
        (50_000, 64, False),
    ):
        cost = min(microseconds(size, batch_size, sessions) for _ in range(3))
        label = f"{size:,}-byte requests, batches of {batch_size}" + (", in sessions" if sessions else "")
        print(f"{label:50} {cost:5.1f} µs")
