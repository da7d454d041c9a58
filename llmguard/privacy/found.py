"""Finds the values in all the texts of an exchange. This is the slow half of redaction."""

from collections import OrderedDict
from collections.abc import Callable
from itertools import pairwise

from llmguard.exchange import Exchange
from llmguard.privacy import cues
from llmguard.privacy.filling import stand_ins_of
from llmguard.privacy.placeholder import read_redactions
from llmguard.privacy.repeats import Repeats
from llmguard.privacy.search import SearchedText, search
from llmguard.privacy.texts import texts_of

_ENTRY_CHARACTERS = 100  # about what an entry and each of its findings cost, in characters of text


class SearchCache:
    """Searches a text once, though each call of a conversation repeats it. For one thread at a time."""

    def __init__(self, max_characters: int) -> None:
        self._room = max_characters
        self._searched = OrderedDict[str, SearchedText]()

    def __call__(self, text: str) -> SearchedText:
        if searched := self._searched.get(text):
            self._searched.move_to_end(text)
        else:
            searched = self._searched[text] = search(text)
            self._room -= _cost(searched)
            while self._room < 0:
                self._room += _cost(self._searched.popitem(last=False)[1])
        return searched


def _cost(searched: SearchedText) -> int:
    return len(searched.text) + _ENTRY_CHARACTERS * (1 + len(searched.findings))


class FoundValues:
    """Every text is searched first, since a value found in one is also taken out of the others."""

    def __init__(
        self, exchange: Exchange, *more_texts: str, search: Callable[[str], SearchedText] = search
    ) -> None:
        self.exchange = exchange
        self.texts = {text: search(text) for text in dict.fromkeys([*texts_of(exchange), *more_texts])}
        self._add_replies()

    def teach(self, repeats: Repeats) -> Repeats:
        for searched in self.texts.values():
            for finding in searched.findings:
                repeats.learn(searched.text[finding.start : finding.end], finding)
        return repeats

    def add_repeats(self, repeats: Repeats) -> None:
        if repeats:
            self.texts = {text: searched.with_repeats(repeats) for text, searched in self.texts.items()}

    def add_stand_ins(self) -> None:
        """In an exchange that was filled, each stand-in gets its own placeholder back."""
        if not self.exchange.redactions:
            return
        repeats = Repeats()
        for value, finding in stand_ins_of(read_redactions(self.exchange)):
            repeats.learn_spelling(value, finding)
        for text, searched in self.texts.items():
            stand_ins = {(found.start, found.end): found for found in repeats.spelt_alike(searched.text)}
            kept = [stand_ins.get((found.start, found.end), found) for found in searched.findings]
            self.texts[text] = searched.with_findings([*kept, *stand_ins.values()])

    def _add_replies(self) -> None:
        turns = [message.content for message in self.exchange.messages if message.role != "system"]
        for question, reply in pairwise([*turns, self.exchange.answer]):
            if question and 0 < len(reply) <= cues.LONGEST_REPLY and reply[0] not in "{[":
                searched = self.texts[reply]
                self.texts[reply] = searched.with_more(
                    cues.requested_values(self.texts[question].text, searched.text)
                )
