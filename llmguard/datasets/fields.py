"""The fields of a row, and the other names that they have in other tools. A dot leads into a value."""

from llmguard.datasets.columns import Fields

QUESTION_NAMES = ("question", "query", "user_input", "input")
ANSWER_NAMES = ("answer", "response", "actual_output", "output", "completion")
TIME_NAMES = ("timestamp", "ts", "created_at", "datetime", "date")

# What the checks look at.
ANSWER_FIELDS: Fields = {
    "answer": (*ANSWER_NAMES, "result.message"),
    "messages": ("conversation", "conversations", "turns", "inputs.messages", "input.messages"),
    "question": (*QUESTION_NAMES, *(f"inputs.{name}" for name in QUESTION_NAMES), "prompt.raw"),
    "inputs": ("vars",),
    "prompt": (),
    "system": ("system_prompt",),
    "retrieval_context": ("retrieved_contexts", "retrieved_context"),
    "context": ("contexts", "inputs.context", "input.context", "vars.context"),
    "tool_calls": ("tools_called",),
    "stop": ("choices.0.stop",),
    "finish": ("finish_reason", "stop_reason", "response.finish_reason"),
    **dict.fromkeys(("tools", "schema", "wants_json", "unseen", "citations", "redactions"), ()),
    **dict.fromkeys(("app", "model", "path", "tags", "latency", "cost", "probability"), ()),
    # Only shows that a RAGAS row is a whole conversation, and so has an answer without a column for it.
    "first_turn": ("user_input.0.content",),
}
CASE_FIELDS: Fields = {
    **ANSWER_FIELDS,
    "id": ("case_id", "example_id", "query_id", "qid"),
    "reference": (
        *("reference_answer", "ground_truth", "ground_truths", "expected_output", "expected_answer"),
        *("expected", "ideal", "outputs", *(f"outputs.{name}" for name in ANSWER_NAMES)),
    ),
    "category": ("metadata.category",),
    "difficulty": ("metadata.difficulty",),
    "criteria": ("criterion", "expected_outcome"),
    "assert": ("test_case.assert",),
    "relevant_doc_ids": ("relevant_ids", "reference_context_ids"),
    "retrieved_doc_ids": ("retrieved_ids", "retrieved_context_ids"),
    **dict.fromkeys(("relevance", "variables", "parameters"), ()),
    **dict.fromkeys(("origin", "change_reason", "export_hash"), ()),
}
