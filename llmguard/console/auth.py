"""The admin token, and the browser sessions that are signed with it.

A signature makes a session valid on every replica, and the store records those that were signed out of.
"""

import hmac
import secrets
import time
from functools import cached_property
from typing import NamedTuple

from starlette.requests import Request

from llmguard.config import Settings
from llmguard.data_folder import kept_token
from llmguard.periods import WEEK
from llmguard.store import Store, sign_outs

TOKEN_FILE = "admin-token"
SESSION_SECONDS = WEEK


def same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(), expected.encode())


def bearer(request: Request) -> str:
    """The request's bearer token, or an empty string."""
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def admin_token(settings: Settings) -> str:
    # A secret mounted from a file often ends in a newline, which no client could send.
    configured = settings.admin_token.get_secret_value().strip() if settings.admin_token else ""
    return configured or kept_token(settings.data_dir, TOKEN_FILE)


class Session(NamedTuple):
    expires: int
    id: str


class Auth:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings = settings
        self._store = store

    @cached_property
    def token(self) -> str:
        return admin_token(self._settings)

    def accepts(self, token: str) -> bool:
        return bool(token) and same(token, self.token)

    @property
    def cookie(self) -> str:
        """Browsers share cookies between the ports of a host, so each console names its own."""
        return f"llmguard_session_{self._settings.admin_port}"

    def new_cookie(self) -> str:
        claim = f"{int(time.time()) + SESSION_SECONDS}.{secrets.token_hex(16)}"
        return f"{claim}.{self._sign('cookie', claim)}"

    async def session(self, request: Request) -> Session | None:
        """The request's session, if it is ours, has not run out and was not signed out of."""
        claim, _, signature = request.cookies.get(self.cookie, "").rpartition(".")
        if not same(signature, self._sign("cookie", claim)):
            return None
        expires, _, session_id = claim.partition(".")
        if int(expires) <= time.time():
            return None
        async with self._store.read() as connection:
            ended = await sign_outs.includes(connection, session_id)
        return None if ended else Session(int(expires), session_id)

    async def sign_out(self, session: Session) -> None:
        async with self._store.write() as connection:
            await sign_outs.add(connection, session.id, session.expires)

    def csrf(self, session: Session) -> str:
        return self._sign("csrf", session.id)

    def _sign(self, purpose: str, text: str) -> str:
        return hmac.new(self.token.encode(), f"{purpose}:{text}".encode(), "sha256").hexdigest()
