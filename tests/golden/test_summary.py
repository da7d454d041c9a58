import pytest
from msgspec.structs import replace

from llmguard import golden
from llmguard.datasets import Case
from llmguard.datasets.identity import content_version
from llmguard.datasets.validation import dataset_warnings
from llmguard.exchange import Message, Tool
from tests.support.exchanges import make_exchange
from tests.support.stores import put

RESET = "How do I reset my password?"


def case(question, system="", **fields):
    messages = [*([Message("system", system)] if system else []), Message("user", question)]
    return Case(id=question[:12], messages=messages, **fields)


def leaked(cases, prompts=()):
    return [warning for warning in dataset_warnings(cases, prompts) if "leaked" in warning]


def test_the_version_follows_what_is_asked_and_expected():
    one, two = case("One?"), case("Two?")
    version = content_version([one, two])
    assert content_version([two, replace(one, answer="1", change_reason="x", line=3)]) == version
    edits = [{"reference": "1"}, {"criteria": ("tone",)}, {"context": ("c",)}, {"id": "other"}]
    versions = {content_version([replace(one, **edit), two]) for edit in edits}
    assert len(versions | {version, content_version([one])}) == 6


@pytest.mark.parametrize(
    ("count", "easy", "expected"), [(49, 0, ["49 of the 50"]), (50, 25, []), (50, 26, ["mostly easy"])]
)
def test_small_and_easy_sets_are_warned_of(count, easy, expected):
    found = dataset_warnings(case(f"{n}?", difficulty="easy" if n < easy else "") for n in range(count))
    assert len(found) == len(expected)
    assert all(words in warning for words, warning in zip(expected, found, strict=True))


def test_a_case_used_as_an_example_has_leaked():
    prompt = "Be brief. Example:\nQ: how do I  reset my password\nA: Use the link."
    assert leaked([case(RESET)], [prompt])
    assert leaked([case(RESET, prompt, reference="Use the link.")])
    (warning,) = leaked([case(RESET, prompt), case("Where is my order just now?", prompt)])
    assert warning.endswith("'How do I res'.")


def test_a_question_filled_into_a_template_or_asked_in_an_earlier_turn_has_not():
    filled = case(RESET, f"Passages: Use the link.\nAnswer this: {RESET}", reference="Use the link.")
    later = Case(
        id="2", messages=[Message("user", RESET), Message("assistant", "So."), Message("user", "Thanks")]
    )
    assert not leaked([filled, later, case("Hi")], ["Say hi."])
    assert "leaked" not in str(golden.describe([filled], [filled.to_exchange()]).warnings)


async def test_the_summary_compares_the_set_with_live_traffic(store):
    prompt = f"Example: {RESET}"
    retrieved = "<context>Administratively speaking...</context> https://internationalisation.example/terms"
    await put(
        store,
        [make_exchange(question=f"Where is order {n}?", system=prompt, app="shop") for n in range(30)]
        + [
            make_exchange(question=f"{retrieved} Cancel my subscription", app="billing", probability=0.25)
            for _ in range(5)
        ]
        + [make_exchange(question="Where is order 1?", app="shop", tools=(Tool("t"),)) for _ in range(10)]
        + [make_exchange(question="Brought by feedback", probability=None) for _ in range(50)],
    )
    cases = [case(f"Where is order {n}?", category="shop", difficulty="easy") for n in range(9)] + [
        case(RESET)
    ]

    async with store.read() as connection:
        found = await golden.summarise(connection, cases)

    assert (found.categories, found.difficulties) == ({"shop": 9, "none": 1}, {"easy": 9, "none": 1})
    assert {gap.kind: (round(gap.traffic, 2), gap.cases) for gap in found.under_covered} == {
        "the app billing": (0.33, 0),
        'questions that mention "subscription"': (0.33, 0),
        "requests that offer tools": (0.17, 0),
    }
    assert len(found.warnings) == 3


async def test_an_empty_store_has_a_summary(store):
    async with store.read() as connection:
        found = await golden.summarise(connection)
    assert (found.cases, found.under_covered) == (0, [])
