"""MapReduce jobs as whole processes: `python -m benchmarks.jobs.text_jobs SYSTEM JOB TEXT OUTPUT`.

All systems call the same mappers, and import only what they need. Spark and Dask add with `operator.add`,
which is their fastest way.
"""

import json
import re
import sys
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, repeat
from operator import add, itemgetter
from pathlib import Path

Mapper = Callable[[object, str], Iterator[tuple[str, int]]]

_HASHTAG = re.compile(r"#(\w+)")


def words(_: object, line: str) -> Iterator[tuple[str, int]]:
    _, _, text = line.partition(" ")
    for word in text.lower().rstrip(".\n").split():
        yield word, 1


def requests(_: object, line: str) -> Iterator[tuple[str, int]]:
    fields = line.split()
    if int(fields[8]) < 400 and fields[9] != "-":
        yield fields[6], int(fields[9])


def hashtags(_: object, line: str) -> Iterator[tuple[str, int]]:
    post = json.loads(line)
    for tag in _HASHTAG.findall(post["text"]):
        yield tag, post["likes"]


def total(key: str, amounts: Iterable[int]) -> Iterator[tuple[str, int]]:
    yield key, sum(amounts)


def mentions(_: object, line: str) -> Iterator[tuple[str, int]]:
    number, _, text = line.partition(" ")
    for word in set(text.lower().rstrip(".").split()):
        yield word, int(number)


def postings(word: str, numbers: Iterable[int]) -> Iterator[tuple[str, list[int]]]:
    yield word, sorted(numbers)


def shoal_sum(mapper: Mapper, text: str, output: str) -> None:
    import shoal

    shoal.map_reduce(text, mapper, total, combiner=total).write(output)


def shoal_index(text: str, output: str) -> None:
    import shoal

    shoal.map_reduce(text, mentions, postings).write(output)


def pyspark_sum(mapper: Mapper, text: str, output: str) -> None:
    from benchmarks.peers.pyspark import session

    lines = session().sparkContext.textFile(text)
    _save_sums(lines.flatMap(partial(mapper, None)).reduceByKey(add).collect(), output)


def pyspark_index(text: str, output: str) -> None:
    from benchmarks.peers.pyspark import session

    # With more than the default of 512 MB, its Python workers group without the disk.
    lines = session({"spark.python.worker.memory": "4g"}).sparkContext.textFile(text)
    lists = lines.flatMap(partial(mentions, None)).groupByKey().flatMap(lambda group: postings(*group))
    # An array reaches the JVM much sooner than a list does.
    arrays = lists.mapValues(partial(array, "i")).toDF("key string, value array<int>")
    arrays.write.parquet(output)


def dask_sum(mapper: Mapper, text: str, output: str) -> None:
    import dask.bag

    pairs = dask.bag.read_text(f"{text}/*", blocksize="32MB").map(partial(mapper, None)).flatten()
    sums = pairs.foldby(itemgetter(0), lambda held, pair: held + pair[1], 0, add, 0, split_every=False)
    _save_sums(sums.compute(), output)


def pool_sum(mapper: Mapper, text: str, output: str) -> None:
    """Each file is added up in a dict, with no combiner, order, memory limit or recovery."""
    from multiprocessing import Pool

    sums = Counter[str]()
    with Pool() as pool:
        for some in pool.imap_unordered(partial(_added_up, mapper), Path(text).iterdir()):
            sums.update(some)
    _save_sums(sums.items(), output)


def _added_up(mapper: Mapper, path: Path) -> dict[str, int]:
    sums = defaultdict[str, int](int)
    with path.open() as lines:
        for key, amount in chain.from_iterable(map(mapper, repeat(None), lines)):
            sums[key] += amount
    return sums


def _save_sums(pairs: Iterable[tuple[str, int]], output: str) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    pq.write_table(pa.table([*zip(*pairs, strict=True)], ["key", "value"]), output)


if __name__ == "__main__":
    system, job, *paths = sys.argv[1:]
    if job == "index":
        globals()[f"{system}_index"](*paths)
    else:
        globals()[f"{system}_sum"](globals()[job], *paths)
