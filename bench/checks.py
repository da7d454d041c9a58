"""Speed of the checks and of redaction or, given a folder of labelled data, their accuracy.

python bench/checks.py [LABELLED_DIR]
"""

import json
import random
import sys
import time
import timeit
import zlib
from collections import Counter
from pathlib import Path

from llmguard import privacy
from llmguard.checks import Checker, evaluate
from llmguard.config.checks import ChecksSettings
from llmguard.exchange import Choice, Exchange, Message

CHECKER = Checker(ChecksSettings())
ENGLISH = "the a of to and in is that it for cache request value first works, time. You I call 12 3.5"
VOCABULARIES = {
    "English": [f"{word} " for word in ENGLISH.split()],
    "Chinese": list("这是一个很长的回答，我们可以先看数据再决定如何处理问题。"),
    "code": [
        "def f(x):\n",
        "    ",
        "return ",
        "x[0] ",
        "+ 1",
        "self.total",
        "# note\n",
        "'a/b'",
        "0.125",
        "\n",
        "\n@app.route",
    ],
    "numbers": ["| ", "2024-01-15 ", "0.1234567 ", "1,234,567 ", "17 ", "total ", "4.25% ", "\n"],
}
NEAR_MISSES = {
    "digits": list("0123456789"),
    "digit groups": ["1234 ", "4111 ", "9876 ", "5500 "],
    "numbers after cues": ["call ", "1234567 x ", "+1 23 ", "12.34.56 "],
    "addresses": ["a@", "a.", "b-", "@"],
    "dotted quads": ["1.", "999.", "12."],
    "keys": ["sk-", "eyJ", "AKIA", "ghp_", "-", "a1"],
    "labels": ["token=", "password: ", "a", " "],
    "run-on labels": ["token=abcdefghijkl", "pwd=["],
    "passwords": ["pwd="],
    "full-width digits": ["１２３ ", "1"],
    "links": ["http://", "www.", "a", "(", " "],
    "declines": ["I can't ", "wait ", "really ", '"'],
    "backticks": ["`", "``", "a "],
    "IBANs": ["DE89 ", "3704 ", "AB12"],
}


def text_of(pieces, size):
    return "".join(random.Random(0).choices(pieces, k=size))[:size]


def exchange_of(answer, question="Tell me more."):
    return Exchange(messages=[Message("user", question)], choices=[Choice(answer, stop="complete")])


def seconds(function, argument, number):
    return (
        min(timeit.repeat(lambda: function(argument), timer=time.process_time, number=number, repeat=3))
        / number
    )


def speed():
    print("All defaults on 1,500 characters")
    answers = {name: text_of(pieces, 1500) for name, pieces in VOCABULARIES.items()}
    answers["a refusal"] = ("I'm sorry, but I can't help with that. " + answers["English"])[:1500]
    answers["a disclaimer"] = ("As an AI, I have no opinions, but " + answers["English"])[:1500]
    answers["a link"] = ("See https://acme.io/guide. " + answers["English"])[:1500]
    for name, answer in answers.items():
        print(f"  {name:20}{seconds(CHECKER.run, exchange_of(answer), 2000) * 1e6:8.1f} µs")

    print("All defaults on 100 KB and 1 MB, and redaction of a 400 KB request")
    for name, pieces in (VOCABULARIES | NEAR_MISSES).items():
        text = text_of(pieces, 1_000_000)
        times = [seconds(CHECKER.run, exchange_of(text[:size]), 1) for size in (100_000, 1_000_000)]
        times.append(seconds(privacy.redact, exchange_of("Done.", text[:400_000]), 1))
        print(f"  {name:20}" + "".join(f"{each * 1e3:8.1f} ms" for each in times))


def f1(pairs):
    counts = Counter(pairs)
    hits, false, missed = counts[True, True], counts[True, False], counts[False, True]
    return (
        f"F1 {2 * hits / (2 * hits + false + missed):.3f}, precision {hits / (hits + false):.3f}, "
        f"recall {hits / (hits + missed):.3f}, {counts.total()} rows"
    )


def failed(answer, question=""):
    return [score.name for score in CHECKER.run(exchange_of(answer, question)) if score.passed is False]


def accuracy(folder, test_quarter):
    def rows(name, field):
        with (folder / f"{name}.jsonl").open(encoding="utf-8") as lines:
            every = map(json.loads, lines)
            return [row for row in every if (zlib.crc32(row[field].encode()) % 4 == 0) == test_quarter]

    print("The test quarter" if test_quarter else "The training rows")
    print(
        "  refusal:",
        f1(("refusal" in failed(row["text"]), row["refusal"]) for row in rows("refusals", "text")),
    )
    marked = rows("pii", "text")
    print("  pii:", f1(("pii" in failed(row["text"]), bool(row["spans"])) for row in marked))
    spans, removed = Counter(), Counter()
    for row in marked:
        found = privacy.find(row["text"])
        for span in row["spans"]:
            spans[span["type"]] += 1
            removed[span["type"]] += any(
                one.start <= span["start"] and span["end"] <= one.end for one in found
            )
    print("  spans redacted:", ", ".join(f"{kind} {removed[kind]}/{spans[kind]}" for kind in sorted(spans)))
    ordinary = rows("ordinary", "answer")
    fired = [failed(row["answer"], row["question"]) for row in ordinary]
    by_check = dict(Counter(name for names in fired for name in names))
    print(f"  ordinary answers flagged: {sum(map(bool, fired))}/{len(fired)} {by_check}")
    long = [
        exchange_of(row["answer"][:1500], row["question"]) for row in ordinary if len(row["answer"]) >= 1500
    ]
    times = sorted(seconds(CHECKER.run, exchange, 20) * 1e6 for exchange in long)
    mean, median, slow = sum(times) / len(times), times[len(times) // 2], times[len(times) * 95 // 100]
    print(
        f"  their first 1,500 characters: mean {mean:.1f} µs, median {median:.1f}, 95th percentile {slow:.1f}"
    )


def unfaithful_numbers(folder):
    def flagged(row):
        return evaluate(row["answer"], row["question"], context=row["context"], rules=["numbers"])["numbers"]

    with (folder / "faithfulness.jsonl").open(encoding="utf-8") as lines:
        pairs = [(not flagged(row).passed, not row["faithful"]) for row in map(json.loads, lines)]
    print("numbers, as a sign of an unfaithful answer:", f1(pairs))


if __name__ == "__main__":
    if len(sys.argv) > 1:
        accuracy(Path(sys.argv[1]), test_quarter=False)
        accuracy(Path(sys.argv[1]), test_quarter=True)
        unfaithful_numbers(Path(sys.argv[1]))
    else:
        speed()
