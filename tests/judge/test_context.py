import pytest

from llmguard.capture.prompts import Library
from llmguard.judge.context import holds_context
from tests.support.exchanges import make_exchange
from tests.support.help_centre import ANSWERS

PASSAGE = ANSWERS[0]


@pytest.mark.parametrize(
    "opening",
    [
        "Use these help-centre articles:",
        "Here are some relevant internal wiki excerpts.",
        "Answer only from the following policy notes:",
        "Base your reply on the handbook pages below.",
    ],
)
def test_passages_are_found_whatever_they_are_called(opening):
    assert holds_context(f"You work for a shop. {opening}\n\n{PASSAGE}", [])


@pytest.mark.parametrize("manner", ["format", "JSON schema", "rules", "tone of voice"])
def test_a_way_of_answering_is_not_context(manner):
    assert not holds_context(f"Answer using the following {manner}:\n{PASSAGE}", [])


def learns_passages(prompts):
    library = Library()
    return [library.find(prompt) for prompt in prompts][-1].has_passages


@pytest.mark.parametrize(
    "template",
    [
        "You are the assistant of a shop. Be brief. What we know:\n{} {}\nNever make anything up.",
        "Du bist der Assistent eines Ladens und antwortest kurz.\n\n{}\n\n{}",
    ],
)
def test_a_template_shows_passages_that_nothing_announces(template):
    prompts = [template.format(*ANSWERS[n : n + 2]) for n in (0, 2, 4, 6)]
    assert not any(holds_context(prompt, []) for prompt in prompts)
    assert learns_passages(prompts)


@pytest.mark.parametrize(
    "template",
    [
        "You are the assistant of a shop. Be brief. Today is 2027-01-0{n}. You are talking to Ann{n}.",
        "You are the assistant of a shop. Be brief. Your memories of the user:\n{text}\nBe kind.",
    ],
)
def test_other_slots_are_not_passages(template):
    assert not learns_passages(
        [template.format(n=n, text=" ".join(ANSWERS[n : n + 2])) for n in (1, 3, 5, 7)]
    )


async def test_such_a_prompt_is_judged_for_faithfulness(judged):
    assert "faithfulness" not in await judged(make_exchange(system=PASSAGE))
    assert "faithfulness" in await judged(make_exchange(system=PASSAGE, has_passages=True))
