"""How much redaction removes and what it costs: `python bench/redaction.py FOLDER_OF_LABELLED_DATA`."""

import json
import sys
import time
from collections import Counter
from pathlib import Path

from llmguard import privacy
from llmguard.exchange import Choice, Exchange, Message

LINES = {
    "prose": lambda n: "The ferry leaves at noon, and the tide turns an hour later. ",
    "contacts": lambda n: f"user{n}x@acme.io, +1 415 {200 + n % 700} {n % 10000:04}, password: Tr0ub{n}dor\n",
    "records": lambda n: json.dumps({"first_name": "Mia", "phone": 4152000000 + n, "dob": "1970-01-02"}),
}


def rows(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def accuracy(folder):
    ordinary = rows(folder / "ordinary.jsonl")
    kinds, changed = Counter(), 0
    for row in ordinary:
        exchange = Exchange(messages=[Message("user", row["question"])], choices=[Choice(row["answer"])])
        answer = privacy.redact(exchange).answer
        if answer != row["answer"]:
            changed += 1
            kinds.update({name[1:].partition("_")[0] for name in privacy.placeholders(answer)})
    print(f"ordinary answers changed: {changed}/{len(ordinary)} {dict(kinds)}")
    removed = [
        row["text"][span["start"] : span["end"]] not in privacy.redact_text(row["text"])
        for row in rows(folder / "pii.jsonl")
        for span in row["spans"]
    ]
    print(f"marked values removed: {sum(removed)}/{len(removed)}")


def speed():
    for name, line in LINES.items():
        for size in (250_000, 1_000_000):
            text = "".join(map(line, range(size // len(line(0)))))[:size]
            start = time.process_time()
            privacy.redact(Exchange(messages=[Message("user", text)]))
            print(f"{name}, {size:,} characters: {time.process_time() - start:.2f} s of CPU")


if __name__ == "__main__":
    accuracy(Path(sys.argv[1]))
    speed()
