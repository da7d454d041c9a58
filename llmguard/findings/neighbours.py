"""Each request's nearest neighbours, in time that grows with the number of requests and not its square.

Nothing here knows which requests failed, which the test of significance relies on.
"""

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from llmguard.findings.vectors import (
    ROWS_AT_ONCE,
    Floats,
    Indices,
    Vectors,
    cosines,
    evenly,
    normalise,
    packed,
    unit,
)

NEIGHBOURS = 128
LEVELS = 32
BLOCK_ROWS = 3200  # neighbours are looked for within a block of similar requests
BLENDED = 10
OWN_SHARE = 0.5
SPLIT_SAMPLE = 1500
SPLIT_ROUNDS = 6


class Neighbours(NamedTuple):
    """A row for each request: itself, then the others, the nearest first."""

    numbers: NDArray[np.int32]
    closeness: NDArray[
        np.uint8
    ]  # from 0 for the farthest in the row, up to LEVELS - 1 for the request itself


def blend_and_link(vectors: Vectors) -> Neighbours:
    """Blends each vector in place with its closest few, so that two wordings of one topic draw together."""
    everything = np.arange(len(vectors))
    usual = unit(vectors[evenly(everything, BLOCK_ROWS)]).mean(axis=0)
    shape = len(vectors), min(NEIGHBOURS, len(vectors))
    neighbours = Neighbours(np.empty(shape, np.int32), np.empty(shape, np.uint8))
    # Among few requests, ten neighbours would reach into other topics.
    blended = min(BLENDED, len(vectors) // 20 + 1)
    for block in _blocks(vectors, everything):
        vectors[block] = _blend(vectors[block], usual, blended)
        nearest, similar = _nearest(unit(vectors[block]), shape[1])
        distances = np.maximum(1 - similar, 1e-6)
        neighbours.numbers[block] = block[nearest]
        neighbours.closeness[block] = np.rint((LEVELS - 1) * (1 - distances / distances[:, -1:]))
    return neighbours


def _blend(block: Vectors, usual: Floats, count: int) -> Vectors:
    """In place where it can be, since a block as floats is among the largest things in memory."""
    own = unit(block)
    own -= usual
    nearest = _nearest(normalise(own), count)[0]
    for start in range(0, len(own), ROWS_AT_ONCE):
        rows = slice(start, start + ROWS_AT_ONCE)
        around = reduce(np.add, (own[column] for column in nearest[rows].T))
        block[rows] = packed(unit(around) + OWN_SHARE * own[rows])
    return block


def _nearest(directions: Floats, count: int) -> tuple[Indices, Floats]:
    """For each row, the nearest rows and their cosines."""
    similar = directions @ directions.T
    np.fill_diagonal(similar, 2)
    nearest = np.empty((len(similar), count), np.intp)
    for number, row in enumerate(similar):
        closest = np.argpartition(row, -count)[-count:]
        nearest[number] = closest[np.argsort(-row[closest], kind="stable")]
    return nearest, np.take_along_axis(similar, nearest, axis=1)


def _blocks(vectors: Vectors, rows: Indices) -> Iterator[Indices]:
    if len(rows) <= BLOCK_ROWS:
        yield rows
    else:
        for half in _halves(vectors, rows):
            yield from _blocks(vectors, np.sort(half))


def _halves(vectors: Vectors, rows: Indices) -> list[Indices]:
    """Divides the rows between two centres, as k-means would."""
    sample = unit(vectors[evenly(rows, SPLIT_SAMPLE)])
    sample -= sample.mean(axis=0)
    axis = sample[0]
    for _ in range(SPLIT_ROUNDS):
        axis = np.sign(sample @ axis) @ sample
    along = cosines(vectors, rows, axis)
    middle = (along.min() + along.max()) / 2
    cut = np.clip(np.count_nonzero(along < middle), len(rows) // 4, 3 * len(rows) // 4)
    return np.split(rows[np.argsort(along, kind="stable")], [cut])
