"""How often the search finds a failing topic, and how often it reports one that is not there.

Usage: python -m bench.findings_accuracy QUESTIONS.jsonl, where each row has `question` and `topic`.
"""

import argparse
import asyncio
import json
import random
from pathlib import Path
from statistics import mean

from llmguard.config import Settings
from llmguard.findings.embeddings import Embedder, embedding_client
from llmguard.findings.observations import REQUEST_ENDS
from llmguard.findings.topics import find_topics
from llmguard.findings.vectors import text_vectors
from llmguard.llm.spend import Meter
from llmguard.text import ends

ROWS, TOPIC_RATE, OTHER_RATE = 3000, 0.5, 0.04


def trial(questions, topic, seed, embed):
    """Whether a topic was reported, whether it was the right one, and its F1 on the topic's failures."""
    chance = random.Random(f"{seed} {topic}")
    rows = chance.sample(questions, ROWS)
    failed = [chance.random() < (TOPIC_RATE if row["topic"] == topic else OTHER_RATE) for row in rows]
    topics = find_topics([row["question"] for row in rows], failed, embed=embed)
    if not topics:
        return False, False, 0.0
    wanted = {number for number, row in enumerate(rows) if failed[number] and row["topic"] == topic}
    given = {number for number in topics[0].members if failed[number]}
    right = len(wanted & given)
    return True, 2 * right >= len(given), 2 * right / (len(wanted) + len(given))


def measure(questions, seeds, even_runs, embed):
    topics = sorted({row["topic"] for row in questions})
    _, found, f1 = zip(
        *(trial(questions, topic, seed, embed) for seed in seeds for topic in topics), strict=True
    )
    print(
        f"{len(found)} runs with a failing topic: found in {mean(found):.1%}, mean F1 {mean(f1):.3f}",
        flush=True,
    )
    reported = sum(trial(questions, None, f"{seeds[0]} {run}", embed)[0] for run in range(even_runs))
    print(f"{even_runs} runs with none: {reported} reported one")


async def embedded(settings, texts):
    """Asks for each text's vector once, and gives a function that looks them up."""
    async with embedding_client(settings) as client:
        vectors = await Embedder(client, settings.findings.embedding_model, Meter()).vectors(texts, {})
    rows = {ends(text, REQUEST_ENDS): row for row, text in enumerate(texts)}
    return lambda wanted: vectors[[rows[text] for text in wanted]]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("questions", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[101, 102, 103])
    parser.add_argument("--even-runs", type=int, default=200)
    parser.add_argument("--embedding-model")
    parser.add_argument("--embedding-url")
    arguments = parser.parse_args()
    questions = [json.loads(line) for line in arguments.questions.read_text().splitlines()]
    embed = text_vectors
    if arguments.embedding_model:
        named = {"embedding_model": arguments.embedding_model, "embedding_url": arguments.embedding_url}
        embed = asyncio.run(embedded(Settings(findings=named), [row["question"] for row in questions]))
    measure(questions, arguments.seeds, arguments.even_runs, embed)


if __name__ == "__main__":
    main()
