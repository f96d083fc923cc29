"""Made-up prose for the MapReduce rows. The answers are counted from the words' numbers, not from the text.

Words follow Zipf's law, and common ones are short. Each line starts with its own number.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.inputs.datasets import ANSWER

FOLDER = "text"
FILES = 8
_VOCABULARY = 200_000
_LINE_WORDS = 12
_STEP_LINES = 20_000


def counted(size: int, folder: Path) -> None:
    words, counts = vocabulary(), np.zeros(_VOCABULARY, np.int64)
    for _, chosen in _written(size, folder, words):
        counts += np.bincount(chosen.ravel(), minlength=_VOCABULARY)
    _save(folder, words, count=counts)


def spectrum(size: int, folder: Path) -> None:
    """For each number of occurrences, how many words have it."""
    counted(size, folder)
    times, words = np.unique(pq.read_table(folder / ANSWER)["count"], return_counts=True)
    pq.write_table(pa.table({"times": times, "words": words}), folder / ANSWER)


def indexed(size: int, folder: Path) -> None:
    """For each word, how many lines have it, and the sum of their numbers."""
    words, (counts, sums) = vocabulary(), np.zeros((2, _VOCABULARY), np.int64)
    for numbers, chosen in _written(size, folder, words):
        lines, found = np.divmod(np.unique(numbers[:, None] * _VOCABULARY + chosen), _VOCABULARY)
        np.add.at(counts, found, 1)
        np.add.at(sums, found, lines)
    _save(folder, words, count=counts, sum=sums)


def vocabulary() -> np.ndarray:
    random, words = np.random.default_rng(0), dict[str, None]()
    while len(words) < _VOCABULARY:
        length = 1 + int(np.log10(len(words) + 2)) + random.integers(5)
        words[random.integers(ord("a"), ord("z") + 1, length, np.uint8).tobytes().decode()] = None
    return np.array([*words], object)


def zipf(random: np.random.Generator, count: int, shape: int | tuple[int, int]) -> np.ndarray:
    """Numbers below `count`, of which the small ones are the common ones."""
    shares = np.cumsum(1 / np.arange(2, count + 2) ** 1.1)
    return np.searchsorted(shares, random.random(shape) * shares[-1])


def _written(size: int, folder: Path, words: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The numbers of some lines, and of the words on each."""
    (folder / FOLDER).mkdir(parents=True)
    random, done = np.random.default_rng(1), 0
    step = min(_STEP_LINES, size // FILES // 2000 + 1)
    for part in range(FILES):
        with open(folder / FOLDER / f"part-{part}.txt", "w") as file:
            while file.tell() < size // FILES:
                numbers = np.arange(done, done := done + step)
                chosen = zipf(random, _VOCABULARY, (step, _LINE_WORDS))
                lines = zip(numbers.tolist(), map(" ".join, words[chosen].tolist()), strict=True)
                file.writelines(f"{number} {line.capitalize()}.\n" for number, line in lines)
                yield numbers, chosen


def _save(folder: Path, words: np.ndarray, **columns: np.ndarray) -> None:
    table = pa.table({"word": pa.array(words, pa.string()), **columns}).filter(columns["count"] > 0)
    pq.write_table(table.sort_by("word"), folder / ANSWER)
