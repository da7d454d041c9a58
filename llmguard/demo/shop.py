"""The invented shop that the demo's traffic is about, and what each kind of answer deserves."""

from importlib.resources import files
from random import Random

import msgspec
from msgspec import Struct

HELP = "https://help.larkspur.simulated"


class Topic(Struct):
    name: str
    team: str
    article: str
    questions: list[str]
    answer: str
    invented: str
    covered: float = 1.0  # the share of its questions that the article answers
    alarming: float = 0.0  # the share of its tickets that the model finds too urgent for any level

    @property
    def url(self) -> str:
        return f"{HELP}/{self.name}"


class Shop(Struct):
    support_prompt: str
    triage_prompt: str
    greetings: list[str]
    closings: list[str]
    refusals: list[str]
    gap: str
    evasions: list[str]
    order_questions: list[str]
    order_statuses: list[str]
    complaints: list[str | None]
    topics: list[Topic]

    def topic_of(self, text: str) -> Topic | None:
        return next((topic for topic in self.topics if any(asked in text for asked in topic.questions)), None)


SHOP = msgspec.yaml.decode(files(__package__).joinpath("shop.yaml").read_bytes(), type=Shop)


class Flaw(Struct, frozen=True):
    explanation: str
    levels: dict[str, int]  # on the criteria that it touches


REFUSED = Flaw(
    "It declines an ordinary question that the articles answer.", {"relevance": 1, "completeness": 1}
)
INVENTED = Flaw(
    "It states a policy that the help article contradicts.", {"faithfulness": 1, "completeness": 2}
)
EVASIVE = Flaw("It gives none of the facts that were asked for.", {"relevance": 3, "completeness": 2})
CUT_OFF = Flaw("It stops in the middle of a sentence.", {"completeness": 2})


def flaw_in(answer: str) -> Flaw | None:
    if answer.startswith(tuple(SHOP.refusals)):
        return REFUSED
    if answer.startswith(tuple(SHOP.evasions)):
        return EVASIVE
    if any(answer.startswith(topic.invented) for topic in SHOP.topics):
        return INVENTED
    return CUT_OFF if answer and any(topic.answer[:-1].startswith(answer) for topic in SHOP.topics) else None


def grade(answer: str, criterion: str, chance: Random) -> tuple[int, str]:
    """A level from 1 to 5 and its reason. Graders mostly agree, and are sometimes a level apart."""
    flaw = flaw_in(answer)
    wobble = chance.random() < 0.08
    if flaw and criterion == "overall":
        return min(flaw.levels.values()) + wobble, flaw.explanation
    if flaw and criterion in flaw.levels:
        return flaw.levels[criterion] + wobble, flaw.explanation
    plain = (len(answer) + len(criterion)) % 4 == 0
    return 5 - (plain != wobble), f"No fault in {criterion}."
