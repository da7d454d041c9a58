"""A small app that answers from articles, and judges of a known skill for it."""

import random

from tests.support.exchanges import make_exchange

ARTICLES = {
    "How long do I have to return shoes?": "Shoes can be returned within 30 days. They must be unworn.",
    "What does express delivery cost?": "Express delivery costs 12 euros. It arrives the next morning.",
    "When does the helpline open?": "The helpline opens at 8 on weekdays. It is closed on holidays.",
    "How long is the warranty on kettles?": "Kettles carry a warranty of 24 months. Keep your receipt.",
    "Where is the warehouse?": "Our warehouse is in Rotterdam. Visitors need an appointment.",
    "How many points earn a voucher?": "You earn a voucher at 500 points. Points never expire.",
    "What is the heaviest parcel you ship?": "Parcels may weigh up to 25 kilos. Larger goods go by freight.",
    "Who repairs bicycles?": "Bicycles are repaired by Jansen in town. Book a slot online first.",
    "How soon is a refund paid?": "Refunds are paid within 5 working days. They go to the original card.",
    "How large is the student discount?": "Students get 15 percent off. Show a valid card at the till.",
}
ANSWERS = list(ARTICLES.values())


def system_prompt(article):
    return f"Answer using these help-centre articles:\n\n{article}"


def traffic(**fields):
    return [
        make_exchange(article, question, system_prompt(article), **fields)
        for question, article in ARTICLES.items()
    ]


def catching(share, seed=0):
    """A mock judge's `score` that fails this share of the answers which hold no article whole."""
    chance = random.Random(seed)

    def score(call, _criterion):
        is_sound = any(answer in call.answer and call.text.count(answer) > 1 for answer in ANSWERS)
        return 5 if is_sound or chance.random() >= share else 2

    return score
