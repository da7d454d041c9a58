"""One result, for a program or for a person."""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def show(result: T, describe: Callable[[T], str], as_json: bool) -> None:
    import msgspec

    print(msgspec.json.encode(result).decode() if as_json else describe(result))
