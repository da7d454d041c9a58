"""Warnings about a data set that a worse app could pass: too small, too easy, or leaked into the prompt."""

from collections.abc import Iterable

from llmguard.datasets.cases import Case
from llmguard.datasets.identity import first_ids
from llmguard.text import folded

ENOUGH_CASES = 50
SHORTEST_LEAK = 16  # characters; a shorter question can be in a prompt by chance
EXAMPLE_GAP = 40  # characters between an example's question and its answer
MOST_PROMPTS = 20


def dataset_warnings(cases: Iterable[Case], prompts: Iterable[str] = ()) -> list[str]:
    """`prompts` are further prompts that the cases must not appear in: the live ones, or one under test."""
    leaks = _Leaks(prompts)
    count = easy = 0
    for case in cases:
        count += 1
        easy += case.difficulty == "easy"
        leaks.add(case)
    found = []
    if count < ENOUGH_CASES:
        found.append(
            f"The set has {count} of the {ENOUGH_CASES} cases that it takes to see all but large drops."
        )
    if easy > count / 2:
        found.append(f"The set is mostly easy ({easy:,} of {count:,} cases), so a worse model may pass it.")
    if leaked := leaks.found():
        found.append(
            f"These cases have leaked into the prompt as examples, so prove nothing: {first_ids(leaked)}."
        )
    return found


class _Leaks:
    """A question in its own case's prompt may just have been filled into a template. It is an example only
    when its answer follows it there, or when other questions are asked with the same prompt."""

    def __init__(self, prompts: Iterable[str]) -> None:
        self._prompts = set(map(folded, prompts))
        self._first_asked: dict[int, int] = {}
        self._questions: dict[str, str] = {}
        self._answered: set[str] = set()

    def add(self, case: Case) -> None:
        question = folded(case.question).rstrip("?.! ")
        prompt = folded(" ".join(message.content for message in case.messages[:-1]))
        shared = self._first_asked.setdefault(hash(prompt), hash(question)) != hash(question)
        if shared and len(self._prompts) < MOST_PROMPTS:
            self._prompts.add(prompt)
        if len(question) < SHORTEST_LEAK:
            return
        self._questions[case.id] = question[:500]
        reference = folded(case.reference or "")
        if reference and reference in prompt.partition(question)[2][: EXAMPLE_GAP + len(reference)]:
            self._answered.add(case.id)

    def found(self) -> list[str]:
        prompts = "\n".join(self._prompts)
        return [i for i, question in self._questions.items() if i in self._answered or question in prompts]
