"""Who a request is from: the holder of the admin token or a named user, by a bearer token or a session."""

import hmac
import secrets
from collections.abc import Callable
from functools import cached_property
from typing import TypeVar

from starlette.requests import Request
from starlette.routing import Route

from llmguard.config import Settings
from llmguard.data_folder import kept_token
from llmguard.periods import WEEK
from llmguard.store import Store, users
from llmguard.users import ADMIN, Role, User

Endpoint = TypeVar("Endpoint")

TOKEN_FILE = "admin-token"
SESSION_SECONDS = WEEK
READS = ("GET", "HEAD")


def needs(role: Role) -> Callable[[Endpoint], Endpoint]:
    """Declares the lowest role that may call an endpoint, by any method."""

    def declare(endpoint: Endpoint) -> Endpoint:
        vars(endpoint)["role"] = role
        return endpoint

    return declare


def role_needed(route: Route, method: str) -> Role:
    """Unless its endpoint declares otherwise, anyone may read, and only an admin may change anything."""
    role: Role = getattr(route.endpoint, "role", "viewer" if method in READS else "admin")
    return role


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


def _sign(key: str, text: str) -> str:
    return hmac.new(key.encode(), text.encode(), "sha256").hexdigest()


class Auth:
    """Asks the store on every request, so that a user who is added or removed is so on all replicas."""

    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings = settings
        self._store = store

    @cached_property
    def token(self) -> str:
        return admin_token(self._settings)

    def accepts(self, token: str) -> bool:
        return bool(token) and same(token, self.token)

    async def user_with(self, token: str) -> User | None:
        if self.accepts(token):
            return ADMIN
        if not token.startswith(users.TOKEN_PREFIX):
            return None
        async with self._store.read() as connection:
            return await users.with_token(connection, token)

    @property
    def cookie(self) -> str:
        """Browsers share cookies between the ports of a host, so each console names its own."""
        return f"llmguard_session_{self._settings.admin_port}"

    async def sign_in(self, user: User) -> str:
        """Starts a session, and gives the value of its cookie."""
        cookie = secrets.token_urlsafe(32)
        named, admin = self._secrets(cookie)
        async with self._store.write() as connection:
            await users.start_session(connection, admin if user == ADMIN else named, user, SESSION_SECONDS)
        return cookie

    async def signed_in(self, request: Request) -> User | None:
        if not (cookie := request.cookies.get(self.cookie)):
            return None
        async with self._store.read() as connection:
            return await users.with_session(connection, *self._secrets(cookie))

    async def sign_out(self, request: Request) -> None:
        async with self._store.write() as connection:
            await users.end_session(connection, *self._secrets(request.cookies.get(self.cookie, "")))

    def csrf(self, request: Request) -> str:
        return _sign(request.cookies.get(self.cookie, ""), "csrf")

    def _secrets(self, cookie: str) -> tuple[str, str]:
        """A named user's, and the admin's, which depends on the admin token so that it ends with it."""
        return _sign(cookie, "user"), _sign(cookie, f"admin {self.token}")
