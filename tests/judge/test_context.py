import pytest
from hypothesis import given
from hypothesis import strategies as st

from llmguard.capture.prompts import Library
from llmguard.judge.context import holds_context, without_context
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


PASSAGES = (
    "Cards arrive within five working days of the order.\n\nTop-ups by bank transfer are free of charge."
)


@pytest.mark.parametrize(
    "template",
    [
        "Use the following pieces of context.\n\n{passages}\n\nQuestion: {question}\nHelpful Answer:",
        "Context information is below.\n-----\n{passages}\n-----\nAnswer it.\nQuery: {question}\nAnswer: ",
        "Use the retrieved context.\nQuestion: {question} \nContext: {passages} \nAnswer:",
        "Here are some help-centre articles:\n\n{passages}\n\n{question}",
        "{question}\n\nContext:\n{passages}",
        "{question} Context: {passages}",
        "<docs>{passages}</docs>{question}",
        "{question}",
    ],
)
def test_the_question_is_told_from_the_passages(template):
    asked = "Où est ma carte?"
    assert without_context(template.format(passages=PASSAGES, question=asked)) == asked
    stated = without_context(template.format(passages=PASSAGES, question="My card is lost."))
    assert "My card is lost." in stated
    assert "Cards arrive" not in stated


@given(
    st.lists(st.sampled_from([PASSAGES, "Context:", "Question:", "\n", "?", "é", "\ud800", "</docs>", " "]))
)
def test_any_text_gives_a_question(pieces):
    assert len(without_context(text := "".join(pieces))) <= len(text) + 1
