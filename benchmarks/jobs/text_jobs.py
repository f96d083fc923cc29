"""MapReduce jobs as whole processes: `python -m benchmarks.jobs.text_jobs SYSTEM JOB TEXT OUTPUT`.

All systems call the same mappers. Spark and Dask add counts with `operator.add`, which is their fastest way.
"""

import json
import re
import sys
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import chain, repeat
from operator import add, itemgetter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

_WORD = re.compile(r"[a-z']+")


def ones(_: object, line: str) -> Iterator[tuple[str, int]]:
    for word in _WORD.findall(line.lower()):
        yield word, 1


def total(word: str, counts: Iterable[int]) -> Iterator[tuple[str, int]]:
    yield word, sum(counts)


def mentions(_: object, line: str) -> Iterator[tuple[str, int]]:
    number = int(line[: line.index(" ")])
    for word in set(_WORD.findall(line.lower())):
        yield word, number


def postings(word: str, numbers: Iterable[int]) -> Iterator[tuple[str, bytes]]:
    yield word, np.sort(array("I", numbers)).tobytes()


def shoal_count(text: str, output: str) -> None:
    import shoal

    shoal.map_reduce(text, ones, total, combiner=total).write(output)


def shoal_index(text: str, output: str) -> None:
    import shoal

    shoal.map_reduce(text, mentions, postings).write(output)


def pyspark_count(text: str, output: str) -> None:
    from benchmarks.peers.pyspark import session

    lines = session().sparkContext.textFile(text)
    _save_counts(lines.flatMap(partial(ones, None)).reduceByKey(add).collect(), output)


def pyspark_index(text: str, output: str) -> None:
    from benchmarks.peers.pyspark import session

    # With more than the default of 512 MB, its Python workers group without the disk.
    lines = session({"spark.python.worker.memory": "4g"}).sparkContext.textFile(text)
    groups = lines.flatMap(partial(mentions, None)).groupByKey()
    groups.flatMap(lambda group: postings(*group)).toDF("key string, value binary").write.parquet(output)


def dask_count(text: str, output: str) -> None:
    import dask.bag

    pairs = dask.bag.read_text(f"{text}/*", blocksize="32MB").map(partial(ones, None)).flatten()
    counts = pairs.foldby(
        itemgetter(0), lambda count, pair: count + pair[1], 0, add, 0, split_every=False
    ).compute()
    _save_counts(counts, output)


def pool_count(text: str, output: str) -> None:
    """Each file is added up in a dict, with no combiner, order, memory limit or recovery."""
    counts = Counter[str]()
    with ProcessPoolExecutor() as pool:
        for some in pool.map(_added_up, Path(text).iterdir()):
            counts.update(some)
    _save_counts(counts.items(), output)


def _added_up(path: Path) -> dict[str, int]:
    counts = defaultdict[str, int](int)
    with path.open() as lines:
        for word, count in chain.from_iterable(map(ones, repeat(None), lines)):
            counts[word] += count
    return counts


def _save_counts(pairs: Iterable[tuple[str, int]], output: str) -> None:
    pq.write_table(pa.table([*zip(*pairs, strict=True)], ["key", "value"]), output)


def written_counts(scratch: Path) -> pa.Table:
    return pq.read_table(scratch / "out.parquet").sort_by("key")


def written_index(scratch: Path) -> pa.Table:
    words, blobs = written_counts(scratch).columns
    lists = [np.frombuffer(blob.as_buffer(), np.uint32) for blob in blobs]
    return pa.table([words, [*map(len, lists)], [int(it.sum()) for it in lists]], ["word", "count", "sum"])


def json_counts(scratch: Path) -> pa.Table:
    lines = (line for part in (scratch / "out").glob("part-*") for line in part.read_text().splitlines())
    pairs = sorted(tuple(map(json.loads, line.split("\t"))) for line in lines)
    return pa.table([*zip(*pairs, strict=True)], ["key", "value"])


if __name__ == "__main__":
    system, job, *paths = sys.argv[1:]
    globals()[f"{system}_{job}"](*paths)
