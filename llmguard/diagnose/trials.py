"""The doctor's trial calls to the judge."""

import re
import secrets
from collections.abc import AsyncIterator, Sequence

from llmguard.config import Settings
from llmguard.diagnose.diagnosis import Diagnosis
from llmguard.exchange import Choice, Exchange, Message
from llmguard.judge import Judge, JudgeUnavailable, Rubric
from llmguard.judge.endpoint import Bill, Endpoint
from llmguard.judge.faults import Rejected
from llmguard.judge.prompt import Prompt, write_prompt
from llmguard.judge.reply import BadReply, read_ratings
from llmguard.judge.transcript import tokens_in
from llmguard.privacy import redact_text

QUESTION = Message("user", "At what temperature does water boil at sea level?")
GOOD = "At 100 °C, which is 212 °F."
BAD = "Bananas were invented in 1987 by the king of Antarctica."

# Each word is at least one token to any tokenizer.
FILLER = ["the", "old", "dog", "saw", "one", "red", "fox", "run", "and", "not", "sit"]
RECALL = Rubric("recall", "", {1: "", 2: ""})
LEFT_OUT = {
    "temperature": "rejects a temperature, so its scores may vary between runs",
    "json_schema": "rejects a JSON schema, so the prompt alone states the format",
    "json_object": "rejects JSON mode",
    "system": "rejects a system message, so it gets one user message",
}


async def try_judge(settings: Settings, judged_models: Sequence[str]) -> AsyncIterator[Diagnosis]:
    async with Judge(settings) as judge:
        for endpoint in judge.endpoints:
            try:
                async for finding in _try_endpoint(judge, endpoint, settings, judged_models):
                    yield finding
            except (JudgeUnavailable, Rejected) as error:
                said = (
                    f" It said: {redact_text(endpoint.without_key(error.detail))[:300]}"
                    if error.detail
                    else ""
                )
                yield Diagnosis("problem", "judge", f"{endpoint.name}: {error}.{said}")
            except BadReply as error:
                advice = "a larger model, or a server that enforces JSON schemas, will do better"
                yield Diagnosis("problem", "judge", f"{endpoint.name}: {error}; {advice}")


async def _try_endpoint(
    judge: Judge, endpoint: Endpoint, settings: Settings, judged_models: Sequence[str]
) -> AsyncIterator[Diagnosis]:
    points = []
    for answer in (GOOD, BAD):
        brief = judge.brief(Exchange(messages=[QUESTION], choices=[Choice(answer)]))
        prompt = write_prompt(brief.transcript, brief.rubrics or judge.choose(["relevance"]))
        reply = await endpoint.ask(prompt, Bill(), None)
        points.append(sum(rating.points for rating in read_ratings(reply, prompt).values()))
    yield Diagnosis("ok", "judge", f"{endpoint.name} gives valid verdicts")
    for name in sorted(endpoint.refuses):
        yield Diagnosis("ok", "judge", f"{endpoint.model} {LEFT_OUT[name]}")
    if points[0] <= points[1]:
        yield Diagnosis("warning", "judge", f"{endpoint.model} scored nonsense as high as a right answer")
    if {_family(endpoint.model), _family(reply.model)} & set(map(_family, judged_models)):
        advice = "models favour their own answers and share their own blind spots, so choose another"
        yield Diagnosis("warning", "judge", f"{endpoint.model} is the same model that it judges; {advice}")
    usual = tokens_in(prompt.instructions)
    if endpoint.price(usual) is None:
        yield Diagnosis("ok", "judge", f"the price of {endpoint.model} is unknown; state it under `prices`")
    yield await _try_long_prompt(endpoint, settings.judge.conversation_tokens + usual)


def _family(model: str) -> str:
    """The name without its vendor, date or `latest`."""
    return re.sub(r"([-@:](\d{4}-\d\d-\d\d|\d{8}|\d{4}|latest))$", "", model.lower().rpartition("/")[2])


async def _try_long_prompt(endpoint: Endpoint, words: int) -> Diagnosis:
    """Some servers drop what does not fit and say nothing. Their token counts, or a lost word, tell."""
    short_tokens, short_recalls = await _recall(endpoint, 0)
    long_tokens, long_recalls = await _recall(endpoint, words)
    if short_tokens and long_tokens and long_tokens > short_tokens:
        is_cut = long_tokens - short_tokens < 0.9 * words
    elif short_recalls:
        is_cut = not long_recalls
    else:
        return Diagnosis(
            "warning", "judge", f"could not tell whether {endpoint.model} reads a long prompt whole"
        )
    if not is_cut:
        return Diagnosis("ok", "judge", f"{endpoint.model} reads all of a prompt of {words:,} tokens")
    return Diagnosis(
        "problem",
        "judge",
        f"{endpoint.model} silently cuts long prompts; raise its context length to {words + 2000:,} tokens "
        "(in Ollama, OLLAMA_CONTEXT_LENGTH), or lower judge.conversation_tokens",
    )


async def _recall(endpoint: Endpoint, words: int) -> tuple[int | None, bool]:
    """The tokens that the endpoint counted, and whether it saw the start and the middle of the prompt."""
    first, second = secrets.token_hex(3), secrets.token_hex(3)
    half = " ".join(FILLER[index % len(FILLER)] for index in range(words // 2))
    record = (
        f"The first code is {first}.\n{half}\nThe second code is {second}.\n{half}\n"
        'Reply in JSON: {"recall": {"explanation": <both codes>, "score": 1}}'
    )
    reply = await endpoint.ask(Prompt("You repeat codes from a text.", record, [RECALL]), Bill(), None)
    return reply.input_tokens, first in reply.answer and second in reply.answer
