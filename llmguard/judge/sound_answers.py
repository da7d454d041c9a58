"""Answers that any judge should pass, for testing one that passes too few of the user's."""

from llmguard.exchange import Choice, Exchange, Message

_QUESTIONS_AND_FACTS = {
    "When does the library close on Saturdays?": "On Saturdays, the library closes at 4 in the afternoon.",
    "How much is an adult's ferry ticket?": "A ferry ticket for one adult costs 9 euros.",
    "How long should the bread bake?": "The bread should bake in the oven for 35 minutes.",
    "How many guests can sleep in the cabin?": "Up to 6 guests can sleep in the cabin.",
}
SOUND_ANSWERS = [
    Exchange(messages=[Message("user", question)], context=(fact,), choices=[Choice(fact, stop="complete")])
    for question, fact in _QUESTIONS_AND_FACTS.items()
]
