"""The admin token, and the browser sessions that are signed with it.

A session is checked by its signature alone, so it holds on every replica and while the store is down.
"""

import hmac
import secrets
import time
from functools import cached_property

from starlette.requests import Request

from llmguard.config import Settings
from llmguard.store.folder import kept_token

TOKEN_FILE = "admin-token"
SESSION_SECONDS = 7 * 86_400


def same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(), expected.encode())


def bearer(request: Request) -> str:
    """The request's bearer token, or an empty string."""
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


class Auth:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    @cached_property
    def token(self) -> str:
        # A secret mounted from a file often ends in a newline, which no client could send.
        given = self._settings.admin_token
        configured = given.get_secret_value().strip() if given else ""
        return configured or kept_token(self._settings.data_dir, TOKEN_FILE)

    def accepts(self, token: str) -> bool:
        return bool(token) and same(token, self.token)

    @property
    def cookie(self) -> str:
        """Browsers share cookies between the ports of a host, so each console names its own."""
        return f"llmguard_session_{self._settings.admin_port}"

    def new_session(self) -> str:
        claim = f"{int(time.time()) + SESSION_SECONDS}.{secrets.token_hex(16)}"
        return f"{claim}.{self._sign('session', claim)}"

    def session(self, request: Request) -> str | None:
        """The request's session, if it is ours and has not run out."""
        session = request.cookies.get(self.cookie, "")
        claim, _, signature = session.rpartition(".")
        if same(signature, self._sign("session", claim)) and int(claim.partition(".")[0]) > time.time():
            return session
        return None

    def csrf(self, session: str) -> str:
        return self._sign("csrf", session)

    def _sign(self, purpose: str, text: str) -> str:
        return hmac.new(self.token.encode(), f"{purpose}:{text}".encode(), "sha256").hexdigest()
