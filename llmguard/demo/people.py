"""Simulated customers and reviewers, who reach llmguard over HTTP as real ones would."""

import asyncio
from contextlib import suppress
from itertools import count
from random import Random

import httpx2

from llmguard.conversation import TASK_SUCCESS
from llmguard.demo import agent, apps
from llmguard.demo.shop import SHOP, flaw_in, grade
from llmguard.exchange import Exchange
from llmguard.formats import FORMATS

REVIEWERS = ("simulated reviewer 1", "simulated reviewer 2")


def thumb(exchange: Exchange, chance: Random) -> bool | None:
    """Most customers give none, and more do when the answer is bad."""
    flawed = flaw_in(exchange.answer) is not None
    if exchange.app != apps.SUPPORT or exchange.tool_calls or chance.random() > (0.25 if flawed else 0.1):
        return None
    return chance.random() < (0.1 if flawed else 0.95)


class Customers:
    def __init__(self, proxy: httpx2.AsyncClient, admin: httpx2.AsyncClient) -> None:
        self._proxy, self._admin = proxy, admin
        self._chance = Random(2)

    async def visit(self) -> None:
        chance = self._chance
        session, exchange = f"{chance.getrandbits(48):x}", apps.any_request(chance)
        if chance.random() < 0.03:
            await self._proxy.post("/v1/embeddings", json={"input": exchange.question})
        if not await self._send(exchange, session):
            return
        if exchange.tool_calls:
            await self._finish_task(exchange, session)
        elif (liked := thumb(exchange, chance)) is not None:
            comment = None if liked else chance.choice(SHOP.complaints)
            feedback = {"id": exchange.id, "thumb": "up" if liked else "down", "comment": comment}
            await self._admin.post("/api/feedback", json=feedback)
        elif chance.random() < (0.2 if flaw_in(exchange.answer) else 0.02):
            await self._send(exchange, session)  # the "regenerate" button

    async def _finish_task(self, exchange: Exchange, session: str) -> None:
        conversation = exchange.id
        while following := apps.follow_up(exchange, self._chance):
            if not await self._send(exchange := following, session):
                return
        if exchange.app == agent.APP:
            thumb = "up" if agent.was_resolved(exchange) else "down"
            outcome = {"conversation": conversation, "name": "resolved", "thumb": thumb}
            await self._admin.post("/api/feedback", json=outcome)

    async def _send(self, exchange: Exchange, session: str) -> bool:
        """Adds the answer, unless there is an error or the customer presses stop."""
        wire = FORMATS[exchange.format]
        path, body = wire.write_request(exchange)
        labels = {"app": exchange.app, "prompt": exchange.prompt, "session": session, "tags": "simulated"}
        headers = {f"x-llmguard-{name}": value for name, value in labels.items()}
        async with self._proxy.stream("POST", path, content=body, headers=headers) as response:
            if not response.is_success or (exchange.stream and self._chance.random() < 0.02):
                return False
            wire.read_response(exchange, await response.aread())
        exchange.id = response.headers["x-llmguard-id"]
        return True


async def review(admin: httpx2.AsyncClient, reviewer: str) -> None:
    """Works through the queue ever more slowly, which leaves items for whoever is watching."""
    chance = Random(reviewer)
    for pause in count(2, 2):
        await asyncio.sleep(pause)
        with suppress(httpx2.HTTPError):
            found = await admin.post("/api/review/next", json={"reviewer": reviewer})
            if item := found.raise_for_status().json()["item"]:
                exchange, criterion = item["exchange"], item["rubric"]["name"]
                if criterion == TASK_SUCCESS:
                    said = [*(message["content"] for message in exchange["messages"]), exchange["answer"]]
                    level, _ = agent.grade_task("\n".join(said))
                else:
                    level, _ = grade(exchange["answer"], criterion, chance)
                await admin.post(f"/api/review/{item['id']}/score", json={"score": level})
