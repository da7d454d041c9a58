"""Recognises retrieved context inside a prompt."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import re2

from llmguard.config.judge import Marker

_NOUN = (
    r"(?:(?:(?:retrieved|relevant|reference|source|search|provided|supporting|background)[ _-]?)?"
    r"(?:contexts?|documents?|docs?|passages?|sources?|excerpts?|snippets?|chunks?|articles?"
    r"|knowledge(?:[ _-]?base)?)|search[ _-]?results?|(?:relevant|retrieved) (?:information|content)"
    r"|kontext|contexte|contexto|contesto|dokumente|documentos|контекст|上下文|参考资料|已知信息|コンテキスト)"
)
# What follows an announcement of context: a line of some substance, after any rules and blank lines.
_PASSAGE = r"[\s=*`\"-]*[^\s=*`\"-].{15}"
_PATTERNS = (
    # A tag with something in it. An instruction such as "use the <context> tags" closes none.
    rf"[^>\s]\s*(?:</[\w-]+>\s*)*</{_NOUN}>",
    # A heading, or a label at the start of a line or a sentence.
    rf"^[ \t#*=\[-]*(?:begin |start of )?{_NOUN}(?: ?#?\[?\d+\]?)?[ *\]=-]*[:：\r\n]{_PASSAGE}",
    rf"[.?!] {_NOUN}:{_PASSAGE}",
    # A sentence that introduces it.
    rf"(?:(?:following|these|(?:here|below) (?:is|are)) (?:[\w'’-]+ ){{0,4}}{_NOUN}"
    rf"|{_NOUN}(?: information)? (?:is |are )?below)\b"
    rf"[^\n]*[:\n]{_PASSAGE}",
    # Numbered passages.
    r"^\[1\][ :].{20}(?s:.*)^\[2\][ :]",
)
# An instruction to answer from what follows, whatever that is called, unless it is a way of answering.
_GROUNDING = (
    r"\b(?:answer|respond|reply|help|base|ground|rely)\b[^.\n]{0,60}"
    r"\b(?:using|on|from|according to|with the help of)\b[^.\n]{0,30}\b(?:these|this|following|below)\b"
    r"[^.\n]{0,60}(?::|\.?\n)[\s=*`\"-]*[^\s=*`\"-].{39}"
)
_MANNER = (
    r"format|template|schema|structure|style|tone|rule|guideline|instruction|step|tool|function|example|list"
)


@cache
def _compiled(*alternatives: str) -> Any:
    return re2.compile("(?im)" + "|".join(alternatives))


def _announces_context(text: bytes) -> bool:
    if _compiled(*_PATTERNS).search(text):
        return True
    instructions = (
        found[0].partition(b":")[0].partition(b"\n")[0] for found in _compiled(_GROUNDING).finditer(text)
    )
    return any(not _compiled(_MANNER).search(instruction) for instruction in instructions)


def holds_context(text: str, markers: Sequence[Marker]) -> bool:
    """Whether a prompt carries passages to answer from. Markers, if given, replace the default patterns."""
    if not markers:
        return _announces_context(text.encode(errors="replace"))
    for marker in markers:
        for following in text.split(marker.start)[1:]:
            if (following.partition(marker.end)[0] if marker.end else following).strip():
                return True
    return False
