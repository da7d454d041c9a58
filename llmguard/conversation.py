"""The stored calls of one conversation, and the transcript that they make together."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import msgspec

from llmguard.exchange import CUT_ANSWER, CUT_QUESTION, CUT_REQUEST, UNSEEN_HISTORY, Exchange, Message
from llmguard.reasoning import split_reasoning
from llmguard.score import Score

TASK_SUCCESS = "task_success"
_ABOUT_ONE_ANSWER = "feedback"
_DIGITS = re.compile(r"\d+")
_LAST_TURNS = 4  # enough to tell a request from another that has the same parent


def is_outcome(score: Score) -> bool:
    """Whether a score is about the whole conversation, and not the exchange that it is stored with."""
    return score.name == TASK_SUCCESS or (score.source == "user" and score.name != _ABOUT_ONE_ANSWER)


def answer_of(exchange: Exchange) -> list[Message]:
    """The answer as the next request would repeat it, if there is one."""
    return [
        Message("assistant", choice.text or choice.refusal or choice.transcript, choice.tool_calls)
        for choice in exchange.choices[:1]
    ]


class History(NamedTuple):
    """What a provider carries over to the call that names a response."""

    messages: list[Message]
    unseen: tuple[str, ...]


def history_of(exchange: Exchange) -> History:
    unseen = [CUT_REQUEST if kind in (CUT_QUESTION, CUT_ANSWER) else kind for kind in exchange.unseen]
    return History([*exchange.messages[exchange.has_instructions :], *answer_of(exchange)], tuple(unseen))


def continue_from(exchange: Exchange, history: History) -> None:
    """Gives an exchange the messages that it named by `previous_response`."""
    own, start = exchange.messages, int(exchange.has_instructions)
    exchange.messages = [*own[:start], *history.messages, *own[start:]]
    exchange.inherited = len(history.messages)
    unseen = [*(kind for kind in exchange.unseen if kind != UNSEEN_HISTORY), *history.unseen]
    exchange.unseen = tuple(dict.fromkeys(unseen))


class Step(NamedTuple):
    exchange: Exchange
    messages: list[Message]  # those that this call added, without its answer
    superseded: bool  # the same request was made again, and the conversation went on from the other answer


@dataclass(frozen=True)
class Conversation:
    id: str
    exchanges: list[Exchange]  # in order, and at least one

    @property
    def app(self) -> str:
        return self.exchanges[0].app

    @property
    def started(self) -> float:
        return self.exchanges[0].time

    @property
    def ended(self) -> float:
        return max(exchange.time + (exchange.latency or 0) for exchange in self.exchanges)

    @property
    def cost(self) -> float | None:
        """Of the calls that have a price."""
        costs = [exchange.cost for exchange in self.exchanges if exchange.cost is not None]
        return sum(costs) if costs else None

    @property
    def probability(self) -> float | None:
        """The chance that it had of being stored. None: not drawn at random, so in no estimate."""
        return max(filter(None, (exchange.probability for exchange in self.exchanges)), default=None)

    @property
    def scores(self) -> list[Score]:
        latest = {
            (score.source, score.name, score.judge if score.source == "human" else ""): score
            for exchange in self.exchanges
            for score in filter(is_outcome, exchange.scores)
        }
        return list(latest.values())

    @cached_property
    def steps(self) -> list[Step]:
        answers: set[str] = set()
        prompts: set[str] = set()
        steps = []
        superseded = _superseded(self.exchanges)
        for exchange in self.exchanges:
            if exchange.id in superseded:  # nothing builds on it, so it must not hide what its twin shows
                steps.append(Step(exchange, _added(exchange, answers, prompts.copy()), True))
            else:
                steps.append(Step(exchange, _added(exchange, answers, prompts), False))
                answers.update(_gist(Message("assistant", c.text, c.tool_calls)) for c in exchange.choices)
        return steps

    @property
    def messages(self) -> list[Message]:
        """The whole transcript, with each message once."""
        kept = [step for step in self.steps if not step.superseded]
        return [message for step in kept for message in (*step.messages, *answer_of(step.exchange))]

    def exported(self) -> dict[str, Any]:
        ids = [exchange.id for exchange in self.exchanges]
        fields = ("messages", "scores", "probability", "cost", "started", "ended")
        return {"id": self.id, "app": self.app, "exchanges": ids} | {f: getattr(self, f) for f in fields}


def _gist(answer: Message) -> str:
    """What is left of an answer however an SDK rewrites it for the history."""
    if answer.tool_calls:
        call = answer.tool_calls[-1]
        return msgspec.json.encode((call.name, call.arguments or None), order="sorted").decode()
    return "".join(split_reasoning(answer.content)[1].split())


def _added(exchange: Exchange, answers: set[str], prompts: set[str]) -> list[Message]:
    """The messages after the last answer that is already known, and any new system prompt, which is noted."""
    messages = exchange.messages
    newest_first = range(len(messages))[::-1]
    known = (n for n in newest_first if messages[n].role == "assistant" and _gist(messages[n]) in answers)
    if exchange.parent and answers and not exchange.previous_response:
        # Its parent's answer is in there, even if redaction or a cut has made the two copies differ.
        last_known = next(known, next((n for n in newest_first if messages[n].role == "assistant"), -1))
    else:
        last_known = next(known, -1)
    added = []
    for index, message in enumerate(messages):
        if message.role == "system":
            # A prompt in which only the time has changed is not new.
            if (prompt := _DIGITS.sub("", message.content)) not in prompts:
                prompts.add(prompt)
                added.append(message)
        elif index > last_known:
            added.append(message)
    return added


def _superseded(exchanges: list[Exchange]) -> set[str]:
    continued = {exchange.parent for exchange in exchanges}
    tries: dict[bytes, list[str]] = {}
    for exchange in exchanges:
        if turns := [message for message in exchange.messages if message.role != "system"]:
            agent = exchange.parent or _DIGITS.sub("", exchange.system_prompt)
            request = (agent, exchange.previous_response, len(turns), turns[-_LAST_TURNS:])
            tries.setdefault(msgspec.json.encode(request), []).append(exchange.id)
    superseded: set[str] = set()
    for ids in tries.values():
        superseded.update(set(ids) - (continued.intersection(ids) or {ids[-1]}))
    return superseded
