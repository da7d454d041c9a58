"""The doctor's trial calls to the judge."""

import re
import secrets
from collections.abc import AsyncIterator, Sequence

from llmguard.config import Settings
from llmguard.diagnose.diagnosis import Diagnosis
from llmguard.exchange import Choice, Exchange, Message
from llmguard.judge import Judge, Rubric
from llmguard.judge.model import LOW_CAP, UNBOUNDED, JudgeModel
from llmguard.judge.prompt import Prompt, write_prompt
from llmguard.judge.reply import BadReply, read_ratings
from llmguard.llm.errors import ModelError
from llmguard.llm.spend import Meter
from llmguard.llm.tokens import tokens_in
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
    "max_tokens": "rejects max_tokens, so its output is capped with max_completion_tokens",
    "max_completion_tokens": "rejects our cap on output, so only its own applies",
    LOW_CAP: "reasons at length, so it gets a higher cap on output",
    UNBOUNDED: "repeats itself, so its explanations and quotes are given a length limit",
    "system": "rejects a system message, so it gets one user message",
}


async def try_judge(settings: Settings, judged_models: Sequence[str]) -> AsyncIterator[Diagnosis]:
    async with Judge(settings) as judge:
        for model in judge.models:
            try:
                async for finding in _try_model(judge, model, settings, judged_models):
                    yield finding
            except ModelError as error:
                said = f" It said: {redact_text(error.detail)[:300]}" if error.detail else ""
                yield Diagnosis("problem", "judge", f"{model.label}: {error}.{said}")
            except BadReply as error:
                advice = "a larger model, or a server that enforces JSON schemas, will do better"
                yield Diagnosis("problem", "judge", f"{model.label}: {error}; {advice}")


async def _try_model(
    judge: Judge, model: JudgeModel, settings: Settings, judged_models: Sequence[str]
) -> AsyncIterator[Diagnosis]:
    points = []
    for answer in (GOOD, BAD):
        input = judge.prepare(Exchange(messages=[QUESTION], choices=[Choice(answer)]))
        prompt = write_prompt(input.transcript, input.rubrics or judge.choose(["relevance"]))
        reply = await model.ask(prompt, Meter())
        points.append(sum(rating.points for rating in read_ratings(reply, prompt).values()))
    yield Diagnosis("ok", "judge", f"{model.label} gives valid verdicts")
    for name in sorted(model.unsupported):
        yield Diagnosis("ok", "judge", f"{model.name} {LEFT_OUT[name]}")
    if points[0] <= points[1]:
        yield Diagnosis("warning", "judge", f"{model.name} scored nonsense as high as a right answer")
    if {_family(model.name), _family(reply.model)} & set(map(_family, judged_models)):
        advice = "models favour their own answers and share their own blind spots, so choose another"
        yield Diagnosis("warning", "judge", f"{model.name} is the same model that it judges; {advice}")
    usual = tokens_in(prompt.instructions)
    if model.estimate(usual) is None:
        yield Diagnosis("ok", "judge", f"the price of {model.name} is unknown; state it under `prices`")
    yield await _try_long_prompt(model, settings.judge.conversation_tokens + usual)


def _family(model: str) -> str:
    """The name without its vendor, date or `latest`."""
    return re.sub(r"([-@:](\d{4}-\d\d-\d\d|\d{8}|\d{4}|latest))$", "", model.lower().rpartition("/")[2])


async def _try_long_prompt(model: JudgeModel, words: int) -> Diagnosis:
    """Some servers drop what does not fit and say nothing. Their token counts, or a lost word, tell."""
    short_tokens, short_recalls = await _recall(model, 0)
    long_tokens, long_recalls = await _recall(model, words)
    if short_tokens and long_tokens and long_tokens > short_tokens:
        is_cut = long_tokens - short_tokens < 0.9 * words
    elif short_recalls:
        is_cut = not long_recalls
    else:
        return Diagnosis("warning", "judge", f"could not tell whether {model.name} reads a long prompt whole")
    if not is_cut:
        return Diagnosis("ok", "judge", f"{model.name} reads all of a prompt of {words:,} tokens")
    return Diagnosis(
        "problem",
        "judge",
        f"{model.name} silently cuts long prompts; raise its context length to {words + 2000:,} tokens "
        "(in Ollama, OLLAMA_CONTEXT_LENGTH), or lower judge.conversation_tokens",
    )


async def _recall(model: JudgeModel, words: int) -> tuple[int | None, bool]:
    """The tokens that the endpoint counted, and whether it saw the start and the middle of the prompt."""
    first, second = secrets.token_hex(3), secrets.token_hex(3)
    half = " ".join(FILLER[index % len(FILLER)] for index in range(words // 2))
    record = (
        f"The first code is {first}.\n{half}\nThe second code is {second}.\n{half}\n"
        'Reply in JSON: {"recall": {"explanation": <both codes>, "score": 1}}'
    )
    reply = await model.ask(Prompt("You repeat codes from a text.", record, [RECALL]), Meter())
    return reply.input_tokens, first in reply.answer and second in reply.answer
