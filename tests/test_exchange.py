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
        ("<thought>I can't help with that.</thought>Seven minutes.", "Seven minutes."),
        ("<Thinking>a</Thinking>\n<think>b</think> Paris.", "Paris."),
        ("<seed:think>Hmm.</seed:think>Paris.", "Paris."),
        ("[THINK]Hmm.[/THINK]Paris.", "Paris."),
        ("◁think▷Hmm.◁/think▷Paris.", "Paris."),
        ("<|channel>thought\nHmm.<channel|>Paris.", "Paris."),
        ("<|START_THINKING|>Hmm.<|END_THINKING|><|START_RESPONSE|>Paris.<|END_RESPONSE|>", "Paris."),
        ("<|begin_of_thought|>a<|end_of_thought|>\n<|begin_of_solution|>Paris.<|end_of_solution|>", "Paris."),
        (
            "<|channel|>analysis<|message|>Hmm.<|end|><|start|>assistant<|channel|>final<|message|>Paris.<|return|>",
            "Paris.",
        ),
        ("analysisThe user asks.assistantfinalParis.", "Paris."),
        ("Here is my thought process: Hmm. Here is my response: Paris.", "Paris."),
        ("Hmm.</think>Paris.", "Paris."),
        ("Hmm.\n</thought>\nParis.", "Paris."),
        ("analysis is hard.", "analysis is hard."),
        ("Here is my thought process: add them.", "Here is my thought process: add them."),
        ("It ends at </think> and no sooner.", "It ends at </think> and no sooner."),
        ("```\nx\n</think>\n```", "```\nx\n</think>\n```"),
        ('{"quote": "Hmm.</think>Paris."}', '{"quote": "Hmm.</think>Paris."}'),
    ],
)
def test_inline_reasoning_is_not_part_of_the_visible_answer(text, visible):
    assert Choice(text).visible == visible
