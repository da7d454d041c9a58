"""Texts as vectors, with no model."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from llmguard.text import folded

Vectors = NDArray[np.int8]  # a row for each text, at a byte a number; only a row's direction counts
Floats = NDArray[np.floating]
Indices = NDArray[np.intp]

DIMENSIONS = 2048
# In bytes of UTF-8: part of a word in English, and a character with parts of its neighbours in Chinese.
GRAM_SIZES = range(3, 6)
HASH_BITS = 21
BYTES_AT_ONCE = 50_000
ROWS_AT_ONCE = 512

_MIXER = np.uint64(0x9E3779B97F4A7C15)


def text_vectors(texts: Sequence[str]) -> Vectors:
    """What each text is about: TF-IDF, without the grams that no two texts share."""
    return _hashed(texts, lambda having: np.log((1 + len(texts)) / (0.5 + having)) * (having > 1))


def wording_vectors(texts: Sequence[str]) -> Vectors:
    """How each text is worded. Common grams count almost as much as rare ones, even among two texts."""
    return _hashed(texts, lambda having: np.sqrt(np.log(2 + len(texts) / having)))


def _hashed(texts: Sequence[str], weigh: Callable[[NDArray[np.int32]], Floats]) -> Vectors:
    """Short runs of bytes, weighed by how many texts have each, in a fixed number of dimensions."""
    encoded = [f" {folded(text)} ".encode(errors="replace") for text in texts]
    frequency = np.zeros(2**HASH_BITS, np.int32)
    for _, _, grams in _grams(encoded):
        np.add.at(frequency, grams, np.int32(1))
    vectors = np.zeros((len(texts), DIMENSIONS), np.int8)
    for rows, owners, grams in _grams(encoded):
        signs = 1 - 2 * (grams >> (HASH_BITS - 1))
        cells = owners * DIMENSIONS + grams % DIMENSIONS
        sums = np.bincount(cells, signs * weigh(frequency[grams]), (rows.stop - rows.start) * DIMENSIONS)
        vectors[rows] = packed(sums.reshape(-1, DIMENSIONS).astype(np.float32))
    return vectors


def _grams(encoded: Sequence[bytes]) -> Iterator[tuple[slice, Indices, Indices]]:
    """For a run of texts at a time: which texts, and each distinct pair of a text and a gram's hash."""
    lengths = np.array([len(text) for text in encoded], np.intp)
    batches = np.cumsum(np.maximum(lengths, BYTES_AT_ONCE // ROWS_AT_ONCE)) // BYTES_AT_ONCE
    starts = np.unique(batches, return_index=True)[1].tolist()
    for start, stop in pairwise([*starts, len(encoded)]):
        data = np.frombuffer(b"".join(encoded[start:stop]), np.uint8).astype(np.uint64)
        owners = np.repeat(np.arange(stop - start), lengths[start:stop])
        gram, pairs = data, []
        for size in range(2, GRAM_SIZES.stop):
            gram = gram[:-1] << np.uint64(8) | data[size - 1 :]
            if size in GRAM_SIZES:
                hashes = (gram * _MIXER >> np.uint64(64 - HASH_BITS)).astype(np.intp)
                owner = owners[: len(gram)]
                pairs.append((owner << HASH_BITS | hashes)[owner == owners[size - 1 :]])
        ordered = np.sort(np.concatenate(pairs))
        distinct = ordered[np.diff(ordered, prepend=-1) > 0]
        yield slice(start, stop), distinct >> HASH_BITS, distinct % 2**HASH_BITS


def packed(rows: Floats) -> Vectors:
    largest = np.abs(rows).max(axis=1, keepdims=True)
    result: Vectors = np.rint(127 * rows / np.where(largest, largest, 1)).astype(np.int8)
    return result


def unit(rows: Vectors | Floats) -> Floats:
    """Each row at length 1, so that a product is a cosine. A row of zeros stays as it is."""
    return normalise(rows.astype(np.float32))


def normalise(floats: Floats) -> Floats:
    """As `unit`, but in place."""
    lengths = np.sqrt(np.einsum("...i,...i", floats, floats))[..., None]
    floats /= np.where(lengths, lengths, 1)
    return floats


def cosines(vectors: Vectors, rows: Indices, direction: Floats) -> Floats:
    """Between each of these rows and one direction."""
    direction = unit(direction)
    batches = np.array_split(rows, len(rows) // ROWS_AT_ONCE + 1)
    return np.concatenate([unit(vectors[batch]) @ direction for batch in batches])


def centre(vectors: Vectors, rows: Indices) -> Floats:
    """The mean of these rows' directions, or of an even sample of them."""
    mean: Floats = unit(vectors[evenly(rows, ROWS_AT_ONCE)]).mean(axis=0)
    return mean


def evenly(rows: Indices, most: int) -> Indices:
    return rows[:: len(rows) // most + 1]
