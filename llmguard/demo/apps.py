"""The shop's apps, as the requests that they make: a support chat, a sorter of tickets and an agent."""

from random import Random

from llmguard.demo import agent
from llmguard.demo.models import LARGE, SMALL
from llmguard.demo.shop import SHOP
from llmguard.exchange import Exchange, Message, Tool

SUPPORT, TRIAGE = "support-chat", "ticket-triage"

_ORDER_TOOL = Tool(
    "look_up_order",
    "Gives the status of an order.",
    {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]},
)
_TICKET = {
    "type": "object",
    "properties": {
        "team": {"enum": sorted({topic.team for topic in SHOP.topics})},
        "urgency": {"enum": ["low", "normal", "high"]},
        "summary": {"type": "string"},
    },
    "required": ["team", "urgency", "summary"],
}


def any_request(chance: Random) -> Exchange:
    errands = [_help_request, _order_request, _triage_request, agent.first_request]
    [errand] = chance.choices(errands, [65, 10, 21, 4])
    return errand(chance)


def _help_request(chance: Random) -> Exchange:
    retrieved = chance.sample(SHOP.topics, 2)
    articles = "\n".join(f"{topic.url}\n{topic.article}" for topic in retrieved)
    question = chance.choice(SHOP.greetings) + chance.choice(retrieved[0].questions)
    return _chat([Message("user", f"{question}\n\n<context>\n{articles}\n</context>")], chance)


def follow_up(answered: Exchange, chance: Random) -> Exchange | None:
    """The next request, if the model called the tool."""
    if not answered.tool_calls:
        return None
    if answered.app == agent.APP:
        return agent.next_request(answered)
    result = Message("tool", chance.choice(SHOP.order_statuses), tool_call_id=answered.tool_calls[0].id)
    return _chat([*answered.messages[1:], Message("assistant", "", answered.tool_calls), result], chance)


def _order_request(chance: Random) -> Exchange:
    question = chance.choice(SHOP.order_questions).format(f"LO-{chance.randrange(10_000, 99_999)}")
    return _chat([Message("user", question + chance.choice(["", _signature(chance)]))], chance)


def _chat(conversation: list[Message], chance: Random) -> Exchange:
    return Exchange(
        app=SUPPORT,
        prompt="v12",
        format="openai-chat",
        requested_model=LARGE,
        messages=[Message("system", SHOP.support_prompt), *conversation],
        tools=(_ORDER_TOOL,),
        stream=chance.random() < 0.4,
    )


def _triage_request(chance: Random) -> Exchange:
    ticket = chance.choice(chance.choice(SHOP.topics).questions) + _signature(chance)
    return Exchange(
        app=TRIAGE,
        prompt="v3",
        format="anthropic-messages",
        requested_model=SMALL,
        messages=[Message("system", SHOP.triage_prompt), Message("user", ticket)],
        wants_json=True,
        schema=_TICKET,
    )


def _signature(chance: Random) -> str:
    return f" You can reach me at customer{chance.randrange(1000)}@mail.simulated."
