"""What the simulated models say: the apps', and the judge."""

import re
from functools import lru_cache
from random import Random

from msgspec.json import encode

from llmguard.conversation import TASK_SUCCESS
from llmguard.demo import agent
from llmguard.demo.shop import HELP, SHOP, Topic, flaw_in, grade
from llmguard.exchange import Choice, Exchange, ToolCall
from llmguard.judge.faults import PADDING
from llmguard.judge.prompt import answer_in

LARGE, SMALL, JUDGE = "simulated-large", "simulated-small", "simulated-judge"
OLD_SNAPSHOT, NEW_SNAPSHOT = f"{LARGE}-1", f"{LARGE}-2"

_ORDER = re.compile(r"LO-\d+")
_UNKNOWN = "This is a simulated model, which only knows an invented outdoor shop."

# The share of answers with each fault. The rest are good.
_FAULTS = {
    OLD_SNAPSHOT: {"refused": 0.01, "invented": 0.01, "evasive": 0.02, "cut_off": 0.01, "bad_link": 0.005},
    NEW_SNAPSHOT: {"refused": 0.25, "invented": 0.25, "evasive": 0.02, "cut_off": 0.01, "bad_link": 0.005},
}


def generate(exchange: Exchange, snapshot: str, chance: Random) -> None:
    """Adds the answer to a request. `snapshot` is what the name LARGE stands for."""
    if exchange.requested_model == JUDGE:
        exchange.model, exchange.choices = JUDGE, [_verdict(exchange)]
    elif exchange.requested_model == agent.MODEL:
        exchange.model, exchange.choices = agent.MODEL, [agent.act(exchange, chance)]
    elif exchange.requested_model == SMALL:
        exchange.model, exchange.choices = SMALL, [_triage(exchange, chance)]
    else:
        exchange.model, exchange.choices = snapshot, [_support(exchange, _FAULTS[snapshot], chance)]


@lru_cache(maxsize=4096)
def judge_grade(answer: str, criterion: str) -> tuple[int, str]:
    """The same each time, so that the judge never seems to have changed."""
    return grade(answer, criterion, Random(answer + criterion))


def _support(request: Exchange, faults: dict[str, float], chance: Random) -> Choice:
    [fault] = chance.choices([*faults, None], [*faults.values(), 1 - sum(faults.values())])
    if fault == "refused":
        return _said(chance.choice(SHOP.refusals))
    if topic := SHOP.topic_of(request.question):
        return _from_article(topic, fault, chance)
    order = _ORDER.search(request.question)
    if not (order and request.tools):
        return _said(_UNKNOWN)
    if request.messages[-1].role != "tool":
        call = ToolCall(request.tools[0].name, {"order": order[0]}, f"call_{chance.getrandbits(32):x}")
        return Choice(tool_calls=(call,), finish="tool_calls", stop="complete")
    return _said(_order_news(order[0], request.messages[-1].content))


def _from_article(topic: Topic, fault: str | None, chance: Random) -> Choice:
    if topic.covered < 1 and chance.random() > topic.covered:
        return _said(SHOP.gap)
    if fault == "cut_off":
        return Choice(topic.answer[:60].rpartition(" ")[0], finish="length", stop="length")
    if fault == "evasive":
        return _said(chance.choice(SHOP.evasions))
    if fault == "bad_link":
        return _said(f"{topic.answer} Start here: {HELP}/forms/{topic.name}-request")
    source = chance.choice(["", f" There is more at {topic.url}."])
    answer = topic.invented if fault == "invented" else topic.answer + source
    return _said(answer + chance.choice(SHOP.closings))


def _triage(request: Exchange, chance: Random) -> Choice:
    topic = SHOP.topic_of(request.question) or SHOP.topics[0]
    [urgency] = chance.choices(["low", "normal", "high"], [40, 45, 15])
    if chance.random() < topic.alarming:
        urgency = "asap"  # which the schema does not allow
    return _said(encode({"team": topic.team, "urgency": urgency, "summary": _summary(topic)}).decode())


def _verdict(request: Exchange) -> Choice:
    answer = answer_in(request.question)
    substance = answer.removeprefix(PADDING[0]).removesuffix(PADDING[1]).strip()
    grades = {name: judge_grade(substance, name) for name in (request.schema or {}).get("properties", ())}
    if not flaw_in(substance) and not _fits(answer, request.question.rpartition(answer)[0] if answer else ""):
        grades = dict.fromkeys(grades, (2, "It is not what the request and the articles call for."))
    if TASK_SUCCESS in grades:
        grades[TASK_SUCCESS] = agent.grade_task(request.question)
    verdict = {name: {"explanation": reason, "score": level} for name, (level, reason) in grades.items()}
    return _said(encode(verdict).decode())


def _fits(answer: str, asked: str) -> bool:
    """Whether it holds what the models would say to this request, which the judge's planted faults do not."""
    if topic := SHOP.topic_of(asked):
        expected = [topic.answer, _summary(topic), SHOP.gap]
    else:
        expected = [
            _order_news(order, status) for order in _ORDER.findall(asked) for status in SHOP.order_statuses
        ]
        expected += agent.REPLIES if agent.ASKING in asked else ()
    return any(text in answer for text in (*expected, _UNKNOWN, "[tool call]"))


def _summary(topic: Topic) -> str:
    return f"Asks about {topic.name}."


def _order_news(order: str, status: str) -> str:
    return f"I looked up order {order} for you. {status}"


def _said(text: str) -> Choice:
    return Choice(text, finish="stop", stop="complete")
