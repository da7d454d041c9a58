"""Invented traffic for a store: chats of a few turns, single questions with passages, and an agent's runs."""

import json
from collections.abc import Iterator
from random import Random
from string import ascii_lowercase

from llmguard.conversation import answer_of
from llmguard.exchange import Choice, Exchange, Message, Tool, ToolCall

CHAT, SEARCH, AGENT = "support", "search", "billing"
APPS = {CHAT: 40, f"{CHAT} (staging)": 3, SEARCH: 45, AGENT: 12}  # by their share of the conversations
MODELS = ("model-a", "model-b")
PROMPTS = ("v1", "v2")
TOPICS, FAILING_TOPICS = 80, 3
REFUSAL = "I'm sorry, but I can't help with that request."
COMMON_WORDS = ("the", "your", "order", "is", "and", "account", "with", "refund", "please", "invoice")

_NUMBER = {"type": "object", "properties": {"number": {"type": "integer"}}, "required": ["number"]}
TOOLS = tuple(Tool(name, f"Runs {name}.", _NUMBER) for name in ("find_order", "issue_refund", "send_email"))


class Traffic:
    """Words are as unevenly common as in real text, and no two requests are the same."""

    def __init__(self, seed: int = 0) -> None:
        self.chance = chance = Random(seed)
        invented = ["".join(chance.choices(ascii_lowercase, k=chance.randint(3, 9))) for _ in range(5000)]
        self._words = [*COMMON_WORDS, *invented]
        self._topics = [chance.sample(invented, 10) for _ in range(TOPICS)]
        self._instructions = {app: self.text(120) for app in APPS}

    def text(self, words: int) -> str:
        return " ".join(self._words[int(5000 ** self.chance.random()) - 1] for _ in range(words))

    def question(self, topic: int) -> str:
        return f"{self.text(10)} {' '.join(self.chance.sample(self._topics[topic], 4))} {self.text(10)}"

    def fails(self, topic: int) -> bool:
        return self.chance.random() < (0.5 if topic < FAILING_TOPICS else 0.04)

    def conversation(self, start: int) -> list[Exchange]:
        chance = self.chance
        [app], topic = chance.choices(list(APPS), list(APPS.values())), chance.randrange(TOPICS)
        shared = {
            "format": "openai-chat",
            "app": app,
            "model": chance.choice(MODELS),
            "prompt": chance.choice(PROMPTS),
            "session": self._id(64),
            "user": self._id(64),
            "traceparent": f"00-{self._id(128)}-{self._id(64)}-01",
            "tools": TOOLS if app == AGENT else (),
            "probability": 0.1,
        }
        messages, calls = [Message("system", self._instructions[app])], []
        for said, answer in {SEARCH: self._search, AGENT: self._run}.get(app, self._chat)(topic):
            messages.append(said)
            call = Exchange(
                id=self._id(72),
                time=float(start + 2 * len(calls)),
                parent=calls[-1].id if calls else "",
                earlier_calls=len(calls),
                messages=list(messages),
                choices=[answer],
                input_tokens=sum(len(message.content) for message in messages) // 4,
                output_tokens=len(answer.text) // 4 + 10,
                latency=chance.uniform(0.3, 2),
                cost=chance.uniform(0.0002, 0.003),
                **shared,
            )
            calls.append(call)
            call.conversation, call.response_id = calls[0].id, f"chatcmpl-{call.id}"
            messages += answer_of(call)
        return calls

    def _id(self, bits: int) -> str:
        return f"{self.chance.getrandbits(bits):0{bits // 4}x}"

    def _answer(self, topic: int) -> Choice:
        if self.fails(topic):
            return Choice(REFUSAL, finish="stop", stop="complete")
        finish, stop = ("length", "length") if self.chance.random() < 0.02 else ("stop", "complete")
        return Choice(self.text(self.chance.randint(30, 120)), finish=finish, stop=stop)

    def _chat(self, topic: int) -> Iterator[tuple[Message, Choice]]:
        for _ in range(self.chance.choice((1, 1, 2, 3, 5))):
            yield Message("user", self.question(topic)), self._answer(topic)

    def _search(self, topic: int) -> Iterator[tuple[Message, Choice]]:
        asked = f"{self.question(topic)}\n\n<context>\n{self.text(150)}\n</context>"
        yield Message("user", asked), self._answer(topic)

    def _run(self, topic: int) -> Iterator[tuple[Message, Choice]]:
        """A run that is stuck makes one failing call again and again."""
        chance, said = self.chance, Message("user", self.question(topic))
        is_stuck, number = chance.random() < 0.08, chance.randrange(10**6)
        for step in range(chance.choice((2, 3, 4, 6, 12))):
            tool = TOOLS[1] if is_stuck else chance.choice(TOOLS)
            call = ToolCall(tool.name, {"number": number + (0 if is_stuck else step)}, f"call_{self._id(32)}")
            yield said, Choice(tool_calls=(call,), finish="tool_calls", stop="complete")
            result = f"Error: order {number} is locked" if is_stuck else json.dumps({"note": self.text(40)})
            said = Message("tool", result, tool_call_id=call.id)
        yield said, self._answer(topic)
