import pytest

from llmguard.exchange import Choice


@pytest.mark.parametrize(
    ("text", "visible"),
    [
        ("Paris.", "Paris."),
        ("\n<think>Hmm.</think>\n\nParis.", "Paris."),
        ("<think>Hmm, cut off", ""),
        ("Hmm.\n</think>\n\nParis.", "Paris."),
        ("Close it with `</think>`.", "Close it with `</think>`."),
        ("Like so:\n<think>\nx\n</think>\nDone.", "Like so:\n<think>\nx\n</think>\nDone."),
    ],
)
def test_inline_reasoning_is_not_part_of_the_visible_answer(text, visible):
    assert Choice(text).visible == visible
