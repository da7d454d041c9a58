"""How often the search finds a failing topic, and how often it reports one that is not there.

Usage: python -m bench.findings_accuracy QUESTIONS.jsonl, where each row has `question` and `topic`.
"""

import argparse
import json
import random
from pathlib import Path
from statistics import mean

from llmguard.findings.topics import find_topics
from llmguard.findings.vectors import text_vectors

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


def measure(questions, seeds, even_runs, embed=text_vectors):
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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("questions", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[101, 102, 103])
    parser.add_argument("--even-runs", type=int, default=200)
    arguments = parser.parse_args()
    questions = [json.loads(line) for line in arguments.questions.read_text().splitlines()]
    measure(questions, arguments.seeds, arguments.even_runs)


if __name__ == "__main__":
    main()
