"""Separates the reasoning that open models write into their text from the answer that follows it."""

import re

# How each family of models opens and closes its reasoning.
_MARKERS = [
    (
        r"<(?:\w+:)?(?:think(?:ing)?|thoughts?|reasoning)>",
        r"</(?:\w+:)?(?:think(?:ing)?|thoughts?|reasoning)>",
    ),
    (r"\[THINK]", r"\[/THINK]"),  # Mistral
    (r"◁think▷", r"◁/think▷"),  # Kimi
    (r"<\|channel>thought", r"<channel\|>"),  # Gemma
    (r"<unused94>", r"<unused95>"),  # MedGemma
    (r"<\|START_THINKING\|>", r"<\|END_THINKING\|>"),  # Command
    (r"<\|begin_of_thought\|>", r"<\|end_of_thought\|>"),  # OpenThinker
    (r"<\|inner_prefix\|>", r"<\|inner_suffix\|>"),  # Apertus
    (r"(?:<\|start\|>assistant)?<\|channel\|>analysis<\|message\|>", r"<\|end\|>"),  # gpt-oss
]
# These open with ordinary words, so they count only when they are closed.
_WORDED_MARKERS = [
    (r"(?-i:analysis)", r"(?-i:assistantfinal)"),  # gpt-oss, with its special tokens removed
    (r"Here(?: is|'s) my thought process:", r"Here(?: is|'s) my response:"),  # Granite
    (r"Here are my reasoning steps:", r"\[BEGIN FINAL RESPONSE]"),  # Apriel
]
_ALL_MARKERS = _MARKERS + _WORDED_MARKERS
_OPENING = re.compile(r"\s*+(?:" + "|".join(f"({opening})" for opening, _ in _ALL_MARKERS) + ")", re.I)
_CLOSINGS = [re.compile(closing, re.I) for _, closing in _ALL_MARKERS]

# Some chat templates put the opening marker in the prompt, so that only the closing one is generated.
_LONE_CLOSING = re.compile(r"/(?:(?<=</)(?:seed:)?(?:think|thought)>|(?<=\[/)THINK])")

# Special tokens around the answer itself.
_ANSWER_START = re.compile(
    r"\s*(?:(?:<\|start\|>assistant)?<\|channel\|>final(?: ?<\|constrain\|>\w+)?<\|message\|>"
    r"|<\|START_RESPONSE\|>|<\|begin_of_solution\|>)?\s*"
)
_ANSWER_END = re.compile(r"(?:<\|(?:return|end|END_RESPONSE|end_of_solution)\|>|\[END FINAL RESPONSE])\s*\Z")


def split_reasoning(text: str) -> tuple[str, str]:
    """The leading reasoning with its markers, and the answer. Unclosed reasoning leaves no answer."""
    end = _end_of_marked_blocks(text) or _end_of_unopened_block(text)
    if not end:
        return "", text
    start = _ANSWER_START.match(text, end)
    return text[:end], _ANSWER_END.sub("", text[start.end() if start else end :])


def _end_of_marked_blocks(text: str) -> int:
    end = 0
    while opening := _OPENING.match(text, end):
        family = (opening.lastindex or 1) - 1
        closing = _CLOSINGS[family].search(text, opening.end())
        if not closing:
            return len(text) if family < len(_MARKERS) else end
        end = closing.end()
    return end


def _end_of_unopened_block(text: str) -> int:
    """Zero if the closing marker is only mentioned: in a sentence, in code, in JSON, or with its opening."""
    closing = _LONE_CLOSING.search(text) if "/" in text else None
    if not closing:
        return 0
    before = text[: closing.start() - 1]
    opening = text[closing.start() - 1] + closing[0][1:]
    quoted = before.count("`") % 2 or before.endswith((" ", '"', "'"))
    in_json = before.lstrip().startswith(("{", "[")) and not before.endswith("\n")
    return 0 if quoted or in_json or opening in before else closing.end()
