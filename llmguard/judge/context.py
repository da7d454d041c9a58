"""Recognises retrieved context inside a prompt, and the question beside it."""

import re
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
_LABELLED_QUESTION = r"(?:^|<)[ #*]*(?:user )?(?:question|query|问题|質問)\**[:：>]\s*"
_TAG = re.compile(r"</?[\w-]{1,40}(?: [^<>]{0,200})?>")
_END_OF_QUESTION = re.compile(rf"{_TAG.pattern}|\n\n|\n[\w #*]{{1,30}}[:：]")
_END_OF_LABEL = re.compile(r"[:：\n]")


@cache
def _compiled(*alternatives: str) -> Any:
    return re2.compile("(?im)" + "|".join(alternatives))


def _announcement(text: bytes) -> int | None:
    """Where the text says that it has context."""
    if found := _compiled(*_PATTERNS).search(text):
        return int(found.start())
    for found in _compiled(_GROUNDING).finditer(text):
        if not _compiled(_MANNER).search(found[0].partition(b":")[0].partition(b"\n")[0]):
            return int(found.start())
    return None


def holds_context(text: str, markers: Sequence[Marker]) -> bool:
    """Whether a prompt carries passages to answer from. Markers, if given, replace the default patterns."""
    if not markers:
        return _announcement(text.encode(errors="replace")) is not None
    for marker in markers:
        for following in text.split(marker.start)[1:]:
            if (following.partition(marker.end)[0] if marker.end else following).strip():
                return True
    return False


def without_context(text: str, markers: Sequence[Marker] = ()) -> str:
    """What the user asked. Retrieved passages would drown it, and are often about something else."""
    if not holds_context(text, markers):
        return text.strip()
    encoded = text.encode(errors="replace")
    if labels := list(_compiled(_LABELLED_QUESTION).finditer(encoded)):
        return _END_OF_QUESTION.split(encoded[labels[-1].end() :].decode(), maxsplit=1)[0].strip()
    for marker in markers:
        before, found, rest = text.partition(marker.start)
        if found:
            text = f"{before} {rest.rpartition(marker.end)[2] if marker.end else ''}"
    if len(outside := _TAG.split(text)) > 2:
        return f"{outside[0]} {outside[-1]}".strip()
    if markers:
        return text.strip()
    start = _announcement(encoded) or 0
    return _beside_passages(encoded[:start].decode(), encoded[start:].decode().strip())


def _beside_passages(before: str, passages: str) -> str:
    """Nothing marks where the passages end, so the question is what precedes them or the last paragraph."""
    if passages[0] in ".?!":
        before, passages = before + passages[0], passages[1:]
    last = passages.rpartition("\n\n" if "\n\n" in passages else "\n")[2]
    for part in (before, last):
        if "?" in part or "？" in part:
            return part.strip()
    label = "" if last == passages else _END_OF_LABEL.split(passages, maxsplit=1)[0] + ": "
    return " ".join(f"{before}{label}{last}".split())
