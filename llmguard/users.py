"""The people who use the console and its API, and what each may do."""

from typing import Literal, get_args

from msgspec import Struct

from llmguard.errors import LlmguardError

Role = Literal["viewer", "reviewer", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)  # each may do all that those before it may
LONGEST_NAME = 60


class User(Struct, frozen=True):
    name: str  # empty for the admin token, which belongs to nobody in particular
    role: Role

    def can(self, role: Role) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)


ADMIN = User("", "admin")


def checked_name(given: str) -> str:
    name = " ".join(given.split())
    if not name or len(name) > LONGEST_NAME or not name.isprintable():
        raise LlmguardError(f"a name must be 1 to {LONGEST_NAME} printable characters")
    return name
