"""One thing that the doctor found."""

from typing import Literal

from msgspec import Struct

from llmguard.text import printable


class Diagnosis(Struct, frozen=True):
    level: Literal["ok", "warning", "problem"]
    subject: str
    text: str

    def __str__(self) -> str:
        return f"{self.level:<8} {self.subject:<9} {' '.join(printable(self.text).split())}"
