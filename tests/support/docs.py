"""The pages of the manual, and the examples in them."""

import re
from dataclasses import dataclass
from pathlib import Path

from tests.support.needs import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
_FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


@dataclass
class Block:
    page: Path
    language: str
    text: str


def name_of(page):
    return str(page.relative_to(ROOT)).removeprefix("docs/")


def blocks(*languages, page=None):
    found = [Block(path, *match) for path in PAGES for match in _FENCE.findall(path.read_text())]
    return [block for block in found if block.language in languages and page in (None, name_of(block.page))]


def example(page, language, holding=""):
    """The text of the one block of a page that holds these words."""
    [text] = [block.text for block in blocks(language, page=page) if holding in block.text]
    return text


def prose(page):
    return _FENCE.sub("", page.read_text())
