"""Where a check rule, a rubric or a scorer applies."""

from fnmatch import fnmatchcase
from typing import Protocol

from llmguard.environments import app_matches
from llmguard.exchange import Exchange


class Scoped(Protocol):
    @property
    def app(self) -> tuple[str, ...]: ...
    @property
    def model(self) -> tuple[str, ...]: ...
    @property
    def path(self) -> tuple[str, ...]: ...
    @property
    def tag(self) -> tuple[str, ...]: ...


def is_everywhere(scope: Scoped) -> bool:
    return not (scope.app or scope.model or scope.path or scope.tag)


def covers(scope: Scoped, exchange: Exchange, *, if_unknown: bool = False) -> bool:
    """`if_unknown` is the answer about the model when the exchange does not name one."""
    model = exchange.requested_model or exchange.model
    return (
        (not scope.app or any(app_matches(exchange.app, pattern) for pattern in scope.app))
        and _matches(scope.path, (exchange.path,))
        and _matches(scope.tag, exchange.tags)
        and (_matches(scope.model, (model,)) or (if_unknown and not model))
    )


def _matches(patterns: tuple[str, ...], values: tuple[str, ...]) -> bool:
    for pattern in patterns:
        for value in values:
            if fnmatchcase(value, pattern):
                return True
    return not patterns
