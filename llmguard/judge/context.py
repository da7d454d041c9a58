"""Recognises retrieved context inside a prompt."""

from collections.abc import Sequence

import re2

from llmguard.config.judge import Marker

_NOUN = (
    r"(?:(?:retrieved|relevant|reference|source|search|provided|supporting|background)[ _-]?)?"
    r"(?:contexts?|documents?|docs?|passages?|sources?|excerpts?|snippets?|chunks?|articles?"
    r"|knowledge(?:[ _-]?base)?)|search[ _-]?results?|(?:relevant|retrieved) (?:information|content)"
    r"|kontext|contexte|contexto|contesto|dokumente|documentos|контекст|上下文|参考资料|已知信息|コンテキスト"
)
_USUAL = re2.compile(
    "(?im)"
    + "|".join(
        [
            # A tag with something in it. Instructions such as "use the <context> tags" close none.
            rf"[^>\s]\s*(?:</[\w-]+>\s*)*</(?:{_NOUN})>",
            # A heading or a label that starts a line, with some text after it.
            rf"^[ \t#*=\[-]*(?:begin |start of )?(?:{_NOUN})(?: ?#?\[?\d+\]?)?[ *\]=-]*(?:[:：][ *]*|\r?\n)\s*\S.{{15}}",
            rf"(?:following|these) (?:pieces of )?(?:{_NOUN})\b[^\n]{{0,300}}(?::|\n)\s*\S.{{15}}",
            rf"(?:{_NOUN})(?: information)? (?:is |are )?below\b[^\n]{{0,300}}(?::|\n)\s*\S.{{15}}",
            rf"[.?!] (?:{_NOUN}): \S.{{15}}",
            r"^\[1\][ :].{20}(?s:.*)^\[2\][ :]",
        ]
    )
)
_EMPTY_LABEL = re2.compile(rf"(?im)^(?:{_NOUN}):\s*(?:question|query|user):")


def holds_context(text: str, markers: Sequence[Marker]) -> bool:
    """Whether a prompt carries passages to answer from. Markers, if there are any, replace the usual signs."""
    if not markers:
        return _USUAL.search(text) is not None and _EMPTY_LABEL.search(text) is None
    for marker in markers:
        for following in text.split(marker.start)[1:]:
            if (following.partition(marker.end)[0] if marker.end else following).strip():
                return True
    return False
