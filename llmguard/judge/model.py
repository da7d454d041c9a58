"""One judge model at an OpenAI-compatible endpoint, and the parts of a request that it does not accept."""

import re
from typing import Any

import msgspec
from pydantic import SecretStr

from llmguard.config import Settings
from llmguard.errors import LlmguardError
from llmguard.exchange import Exchange
from llmguard.judge.marks import MARK_HEADER, current_mark
from llmguard.judge.prompt import Prompt
from llmguard.llm.address import chat_url, openai_root, public_url
from llmguard.llm.client import ModelClient
from llmguard.llm.errors import RequestRejected, Wording
from llmguard.llm.spend import Meter

WORDING = Wording(
    "the judge",
    url="judge.url",
    model="judge.model",
    key="LLMGUARD_JUDGE_API_KEY",
    timeout="judge.timeout",
    concurrency="judge.concurrency",
    prompt_size="judge.conversation_tokens",
    if_rejected="run `llmguard doctor`",
)

OUTPUT_CAP = 4096  # tokens
REASONING_OUTPUT_CAP = 16_384
# `max_tokens` goes first: a server that wants the other says so, but Ollama silently ignores the other.
CAP_FIELDS = ("max_tokens", "max_completion_tokens")
LOW_CAP = "low_output_cap"
UNBOUNDED = "unbounded_schema"

_FORMAT = re.compile(r"response.?(format|mime)|schema|json.(object|mode)|structured.output|grammar|guided")
_CAP = re.compile(r"max.?(completion.?|output.?|new.?)?tokens|in the completion")
# What can be left out of a request, in the order tried, and how a rejection names it.
OPTIONAL = {
    "temperature": re.compile(r"temperature"),
    "json_schema": _FORMAT,
    "json_object": _FORMAT,
    **dict.fromkeys(CAP_FIELDS, _CAP),
    "system": re.compile(r"system.{0,40}(role|message|support)|role.{0,60}system|developer instruction"),
}


def base_url(settings: Settings) -> str:
    if settings.judge.url:
        return settings.judge.url
    if not settings.upstream:
        raise LlmguardError("the judge has no address; give --judge-url, such as https://api.openai.com/v1")
    return openai_root(settings.upstream)


class JudgeModel:
    def __init__(self, settings: Settings, name: str, url: str, key: SecretStr | None, retries: int) -> None:
        judge = settings.judge
        self.name = name
        self.label = f"{name} at {public_url(url)}"
        self.unsupported: set[str] = set()  # keys of OPTIONAL, LOW_CAP and UNBOUNDED
        self.client = ModelClient(
            settings,
            chat_url(url),
            key,
            WORDING,
            timeout=judge.timeout,
            concurrency=judge.concurrency,
            retries=retries,
        )
        self._parameters = judge.parameters

    def estimate(self, input_tokens: int) -> float | None:
        return self.client.estimate(self.name, input_tokens)

    async def ask(self, prompt: Prompt, meter: Meter) -> Exchange:
        """The reply. Whatever the endpoint rejects is left out, and for good once that has helped."""
        left_out = set(self.unsupported)
        while True:
            try:
                reply = await self.client.answer(
                    Exchange(requested_model=self.name),
                    meter,
                    body=msgspec.json.encode(self._request(prompt, left_out)),
                    headers={MARK_HEADER: current_mark()},
                )
            except RequestRejected as error:
                blamed = [name for name, words in OPTIONAL.items() if words.search(error.detail.lower())]
                if not self._leave_out_one(blamed, prompt, left_out):
                    raise
            else:
                if not self._leave_out_one(_why_cut_off(reply), prompt, left_out):
                    self.unsupported |= left_out
                    return reply

    def _leave_out_one(self, names: list[str], prompt: Prompt, left_out: set[str]) -> bool:
        """Adds to `left_out` the first of these that would change the request, if there is one."""
        for name in names:
            if self._request(prompt, left_out | {name}) != self._request(prompt, left_out):
                left_out.add(name)
                return True
        return False

    def _request(self, prompt: Prompt, left_out: set[str]) -> dict[str, Any]:
        messages = [
            {"role": "system", "content": prompt.instructions},
            {"role": "user", "content": prompt.record},
        ]
        if "system" in left_out:
            messages = [{"role": "user", "content": f"{prompt.instructions}\n\n{prompt.record}"}]
        request: dict[str, Any] = {"temperature": 0} | self._parameters
        if "temperature" in left_out:
            del request["temperature"]
        cap_field = next((name for name in CAP_FIELDS if name not in left_out), None)
        if cap_field and request.keys().isdisjoint(CAP_FIELDS):
            request[cap_field] = REASONING_OUTPUT_CAP if LOW_CAP in left_out else OUTPUT_CAP
        if "json_schema" not in left_out:
            schema = {"name": "verdict", "strict": True, "schema": prompt.schema(UNBOUNDED in left_out)}
            request["response_format"] = {"type": "json_schema", "json_schema": schema}
        elif "json_object" not in left_out:
            request["response_format"] = {"type": "json_object"}
        return request | {"model": self.name, "messages": messages}


def _why_cut_off(reply: Exchange) -> list[str]:
    """Reasoning counts against the cap. A model that rambles gets no more room, but bounds on its quotes."""
    cut = next((choice for choice in reply.choices if choice.stop == "length"), None)
    if cut and (reply.reasoning_tokens or cut.reasoning or not cut.visible):
        return [LOW_CAP]
    return [UNBOUNDED] if cut and '"quotes"' in cut.visible else []
