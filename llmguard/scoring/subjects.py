"""What the judge is shown when the subject is a whole conversation."""

from msgspec.structs import replace
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.exchange import Exchange
from llmguard.store import conversations


async def with_whole_conversation(connection: AsyncConnection, latest: Exchange) -> Exchange:
    """The latest call, with the transcript of all the calls in place of its own messages and answer."""
    conversation = await conversations.get(connection, latest.conversation)
    return replace(latest, messages=conversation.messages, choices=[]) if conversation else latest
