"""Made-up logs for the MapReduce rows. The answers are added up from the drawn numbers, not from the text."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.inputs.corpus import FILES, FOLDER, vocabulary, zipf
from benchmarks.inputs.datasets import ANSWER

_KEYS = 50_000
_STEP_LINES = 20_000
_STATUSES = np.array([200] * 16 + [206, 304, 404, 500])
_AGENTS = ("curl/8.5.0", "Mozilla/5.0 (X11; Linux x86_64; rv:121.0) Gecko/20100101 Firefox/121.0")

#: From a generator and a number of lines to the lines, and to the keys and amounts that they add.
Draw = Callable[[np.random.Generator, int], tuple[Iterable[str], np.ndarray, np.ndarray]]


def requests(size: int, folder: Path) -> None:
    """A web server's log in the combined format. The answer is the bytes sent for each path, errors aside."""
    words = vocabulary()
    paths = [f"/{words[at % 40]}/{words[at]}.html" for at in range(_KEYS)]

    def draw(random: np.random.Generator, count: int) -> tuple[Iterable[str], np.ndarray, np.ndarray]:
        chosen, statuses = zipf(random, _KEYS, count), random.choice(_STATUSES, count)
        sizes, hosts = random.integers(1, 200_000, count), random.integers(0, 1 << 16, count)
        rows = zip(chosen.tolist(), statuses.tolist(), sizes.tolist(), hosts.tolist(), strict=True)
        lines = (
            f"198.18.{host >> 8}.{host & 255} - - [12/Mar/2026:{host % 24:02}:{sent % 60:02}:07 +0000] "
            f'"GET {paths[path]} HTTP/1.1" {status} {"-" if status == 304 else sent} '
            f'"-" "{_AGENTS[host & 1]}"'
            for path, status, sent, host in rows
        )
        return lines, chosen[statuses < 300], sizes[statuses < 300]

    _write(size, folder, paths, draw)


def events(size: int, folder: Path) -> None:
    """Posts as JSON lines. The answer is the likes of the posts that have each hashtag."""
    words = vocabulary()[:_KEYS]

    def draw(random: np.random.Generator, count: int) -> tuple[Iterable[str], np.ndarray, np.ndarray]:
        chosen, likes = zipf(random, _KEYS, (count, 12)), random.integers(1, 500, count)
        is_tag = random.random(chosen.shape) < 0.2
        texts = map(" ".join, np.where(is_tag, "#" + words[chosen], words[chosen]).tolist())
        lines = (
            json.dumps({"user": f"user{like * 7919}", "lang": "en", "likes": like, "text": text})
            for like, text in zip(likes.tolist(), texts, strict=True)
        )
        return lines, chosen[is_tag], likes[is_tag.nonzero()[0]]

    _write(size, folder, words.tolist(), draw)


def _write(size: int, folder: Path, keys: list[str], draw: Draw) -> None:
    (folder / FOLDER).mkdir(parents=True)
    random, sums = np.random.default_rng(2), np.zeros(len(keys), np.int64)
    for part in range(FILES):
        with open(folder / FOLDER / f"part-{part}.log", "w") as file:
            while file.tell() < size // FILES:
                lines, chosen, amounts = draw(random, min(_STEP_LINES, size // FILES // 4000 + 1))
                file.write("\n".join([*lines, ""]))
                np.add.at(sums, chosen, amounts)
    pq.write_table(pa.table({"key": keys, "sum": sums}).filter(sums > 0).sort_by("key"), folder / ANSWER)
