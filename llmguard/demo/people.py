"""Simulated customers and reviewers, who reach llmguard over HTTP as real ones would."""

import asyncio
from collections import Counter
from contextlib import suppress
from itertools import count
from random import Random

import httpx2

from llmguard.demo.provider import LARGE, SMALL
from llmguard.demo.shop import SHOP, flaw_in, grade
from llmguard.exchange import Exchange, Message, Tool
from llmguard.formats import FORMATS

SUPPORT, TRIAGE = "support-chat", "ticket-triage"

_ORDER_TOOL = Tool(
    "look_up_order",
    "Gives the status of an order.",
    {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]},
)
_ORDER_QUESTIONS = ["Where is order {}?", "Has {} shipped yet?", "Order {} still hasn't come. Any news?"]
_ORDER_STATUSES = [
    "It is being packed.",
    "It shipped on Monday and is due on Thursday.",
    "It is out for delivery.",
]
_TICKET = {
    "type": "object",
    "properties": {
        "team": {"enum": sorted({topic.team for topic in SHOP.topics})},
        "urgency": {"enum": ["low", "normal", "high"]},
        "summary": {"type": "string"},
    },
    "required": ["team", "urgency", "summary"],
}
_COMPLAINTS = [None, None, "That didn't answer my question.", "Your website says something else."]


class Customers:
    def __init__(self, proxy: httpx2.AsyncClient, admin: httpx2.AsyncClient) -> None:
        self._proxy, self._admin = proxy, admin
        self._chance = Random(2)
        self.answers: Counter[str] = Counter()  # by app

    async def visit(self) -> None:
        session = f"session-{self._chance.getrandbits(48):x}"
        [errand] = self._chance.choices([self._ask, self._track_order, self._file_ticket], [65, 10, 25])
        await errand(session)

    async def _ask(self, session: str) -> None:
        chance = self._chance
        retrieved = chance.sample(SHOP.topics, 2)
        articles = "\n".join(f"{topic.url}\n{topic.article}" for topic in retrieved)
        question = chance.choice(SHOP.greetings) + chance.choice(retrieved[0].questions)
        messages = [Message("user", f"{question}\n\n<context>\n{articles}\n</context>")]
        if chance.random() < 0.05:
            await self._proxy.post("/v1/embeddings", json={"model": SMALL, "input": question})
        exchange = await self._chat(session, messages)
        if exchange is None:
            return
        flawed = flaw_in(exchange.answer) is not None
        if chance.random() < (0.25 if flawed else 0.08):
            pleased = chance.random() < (0.1 if flawed else 0.95)
            feedback = {"id": exchange.id, "thumb": "up" if pleased else "down"}
            comment = None if pleased else chance.choice(_COMPLAINTS)
            await self._admin.post("/api/feedback", json=feedback | {"comment": comment})
        elif chance.random() < (0.2 if flawed else 0.01):
            await self._chat(session, messages)  # the "regenerate" button

    async def _track_order(self, session: str) -> None:
        chance = self._chance
        question = chance.choice(_ORDER_QUESTIONS).format(f"LO-{chance.randrange(10_000, 99_999)}")
        messages = [Message("user", question + chance.choice(["", self._signature()]))]
        exchange = await self._chat(session, messages)
        if exchange and exchange.tool_calls:
            result = Message("tool", chance.choice(_ORDER_STATUSES), tool_call_id=exchange.tool_calls[0].id)
            await self._chat(session, [*messages, Message("assistant", "", exchange.tool_calls), result])

    async def _file_ticket(self, session: str) -> None:
        ticket = self._chance.choice(self._chance.choice(SHOP.topics).questions) + self._signature()
        messages = [Message("system", SHOP.triage_prompt), Message("user", ticket)]
        request = Exchange(requested_model=SMALL, messages=messages, schema=_TICKET)
        await self._send("anthropic-messages", request, app=TRIAGE, prompt="v3", session=session)

    def _signature(self) -> str:
        return f" You can reach me at customer{self._chance.randrange(1000)}@larkspur-mail.example."

    async def _chat(self, session: str, messages: list[Message]) -> Exchange | None:
        request = Exchange(
            requested_model=LARGE,
            messages=[Message("system", SHOP.support_prompt), *messages],
            tools=(_ORDER_TOOL,),
            stream=self._chance.random() < 0.4,
        )
        return await self._send("openai-chat", request, app=SUPPORT, prompt="v12", session=session)

    async def _send(self, wire_name: str, exchange: Exchange, **labels: str) -> Exchange | None:
        """The exchange with its answer, or None if there was an error or the customer pressed stop."""
        wire = FORMATS[wire_name]
        path, body = wire.write_request(exchange)
        headers = {f"x-llmguard-{name}": value for name, value in (labels | {"tags": "simulated"}).items()}
        async with self._proxy.stream("POST", path, content=body, headers=headers) as response:
            if exchange.stream and self._chance.random() < 0.02:
                return None
            answer = await response.aread()
        if not response.is_success:
            return None
        wire.read_response(exchange, answer)
        exchange.id = response.headers["x-llmguard-id"]
        self.answers[labels["app"]] += 1
        return exchange


async def review(admin: httpx2.AsyncClient, reviewer: str) -> None:
    """Works through the queue for ever, slowly enough to leave items for whoever is watching."""
    chance = Random(reviewer)
    for turn in count(1):
        await asyncio.sleep(0.4 if turn < 200 else 10)
        with suppress(httpx2.HTTPError):
            found = await admin.post("/api/review/next", json={"reviewer": reviewer})
            if item := found.raise_for_status().json()["item"]:
                level, _ = grade(item["exchange"]["answer"], item["rubric"]["name"], chance)
                await admin.post(f"/api/review/{item['id']}/score", json={"score": level})
            if turn % 10 == 0:
                await admin.get("/api/calibration")  # a look at the report also refreshes its metrics
