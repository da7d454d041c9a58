"""Rebuilds llmguard/checks/refusal/model.json: python scripts/train_refusal.py LABELLED_DIR

The folder holds refusals.jsonl (text, refusal, source) and ordinary.jsonl (answer); docs/methods/checks.md
credits them. A quarter of the rows, chosen by a hash of their text, is left out of training.
"""

import json
import sys
import zlib
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from scipy import optimize, sparse, special

from llmguard.checks import refusal
from llmguard.checks.refusal.opening import decline_in, opening_of, terms_of

FEWEST_ROWS = 5
PENALTY = 4.0
# In hundredths. Cross-validation on the training rows puts the best F1 a little under even odds.
LOG_ODDS = -25
SMALLEST_WEIGHT = 4


def in_test_quarter(text):
    return zlib.crc32(text.encode()) % 4 == 0


def read(path):
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def examples(folder):
    """The terms, label and source of each training row that the rule leaves to the model."""
    rows = [(row["text"], row["refusal"], row["source"]) for row in read(folder / "refusals.jsonl")]
    rows += [(row["answer"], False, "ordinary") for row in read(folder / "ordinary.jsonl")]
    for text, label, source in rows:
        opening = "" if in_test_quarter(text) else opening_of(text)
        decline = decline_in(opening, text)
        if decline != "firm" and (terms := terms_of(opening, decline, len(text))):
            yield terms, label, source.partition("/")[0]


def vocabulary(rows):
    """A term that only one source uses tells its topics apart, not refusals from answers."""
    counts, sources = Counter(), defaultdict(set)
    for terms, _, source in rows:
        counts.update(terms)
        for term in terms:
            sources[term].add(source)
    return sorted(term for term in counts if counts[term] >= FEWEST_ROWS and len(sources[term]) > 1)


def train(rows):
    """Logistic regression, whose L2 penalty is lighter on terms that lean far to one side."""
    terms = vocabulary(rows)
    present = sparse.csr_array([[term in row[0] for term in terms] for row in rows], dtype=float)
    labels = np.array([row[1] for row in rows], dtype=float)
    in_refusals, in_answers = ((present.T @ side + 1) / side.sum() for side in (labels, 1 - labels))
    scale = np.abs(np.log(in_refusals / in_answers))
    scale[[term.startswith("#") for term in terms]] = 2

    def loss(parameters):
        weights = parameters[1:]
        logits = present @ (weights * scale) + parameters[0]
        errors = special.expit(logits) - labels
        value = np.logaddexp(0, logits).sum() - labels @ logits + PENALTY * weights @ weights / 2
        return value, np.concatenate([[errors.sum()], present.T @ errors * scale + PENALTY * weights])

    fitted = optimize.minimize(loss, np.zeros(len(terms) + 1), jac=True, method="L-BFGS-B").x
    bias, *weights = (round(100 * float(value)) for value in (fitted[0], *fitted[1:] * scale))
    kept = {
        term: weight for term, weight in zip(terms, weights, strict=True) if abs(weight) >= SMALLEST_WEIGHT
    }
    return {"threshold": LOG_ODDS - bias, "weights": kept}


if __name__ == "__main__":
    model = train(list(examples(Path(sys.argv[1]))))
    target = Path(refusal.__file__).with_name("model.json")
    target.write_text(json.dumps(model, indent=0) + "\n")
    print(f"{len(model['weights'])} weights in {target}")
