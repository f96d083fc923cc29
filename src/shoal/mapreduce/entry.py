"""`map_reduce` itself. This module loads quickly, so that a worker can start before the driver's imports."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from glob import iglob
from itertools import islice
from typing import TYPE_CHECKING, Any

from shoal.mapreduce.self_contained import is_self_contained
from shoal.runtime.engine import current_engine
from shoal.runtime.executors.processes import starting_early
from shoal.runtime.machine import import_numpy_quietly
from shoal.runtime.monitor.watching import watched

if TYPE_CHECKING:
    from shoal.dataflow.result import Result

#: About what one worker maps in the time that another takes to start.
_BYTES_PER_WORKER = 4 << 20
_MOST_FILES_SEEN = 1000
#: Between two blocks a thread holds the GIL, so many threads pay only where starting is much of the job.
_FEW_THREADS, _MOST_BYTES_ON_THREADS = 4, 256 << 20


@watched()
def map_reduce(
    source: Any,
    /,
    mapper: Callable[..., Any],
    reducer: Callable[..., Any] | None = None,
    *,
    combiner: Callable[..., Any] | None = None,
    partitions: int | None = None,
    partitioner: Callable[..., int] | None = None,
    sort_values: bool | Callable[[Any], Any] = False,
    split_size: int | str | None = None,
    encoding: str | None = None,
    skip_records: int = 0,
) -> Result:
    """Run a MapReduce job now, on all cores or on the cluster.

    The mapper turns each record into pairs of a key and a value. The pairs are grouped by key, and the
    reducer turns each group into the pairs of the result.

    Parameters
    ----------
    source
        Text files, globs or folders; a table; or the result of another job.
    mapper
        `mapper(key, value)` yields pairs. From text it gets `(path, offset), line`. From a table of
        `key` and `value` it gets those pairs, and from any other table `None, row`, with the row as a
        dict.
    reducer
        `reducer(key, values)` yields pairs, and can read the values once. Without a reducer, the
        mapper's pairs are the result, in the order of the input.
    combiner
        A reducer for the values that one mapper holds. It may be applied to any part of a key's values.
    partitions
        The number of reducers, and so of part files. By default it follows the size of the input.
    partitioner
        `partitioner(key)` or `partitioner(key, partitions)` gives a key's partition, from 0. The
        default is a hash.
    sort_values
        True, or a function like the `key` of `sorted`. Otherwise values come in the order of the input.
    split_size
        How much text one mapper task reads, in bytes or as a size such as "64MB".
    encoding
        The encoding of text files. The default is UTF-8.
    skip_records
        The number of records on which the mapper may fail. The counter `skipped_records` counts them.

    Returns
    -------
    Result
        The columns `key` and `value`. With a reducer, each partition is sorted by key.

    Raises
    ------
    InputError
        If the source cannot be read, or the options do not fit each other.
    ProgramError
        If one of the functions raises an exception, beyond what `skip_records` allows.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("play.txt").write_text("to be or not to be")
    >>> def mapper(place, line):
    ...     for word in line.split():
    ...         yield word, 1
    >>> def reducer(word, counts):
    ...     yield word, sum(counts)
    >>> shoal.map_reduce("play.txt", mapper, reducer, combiner=reducer).sort("key").to_arrow().to_pydict()
    {'key': ['be', 'not', 'or', 'to'], 'value': [2, 1, 1, 2]}
    """
    engine, size = current_engine(), _size_at_a_glance(source)
    in_driver = (
        partitioner is None
        and sort_values is False
        and not skip_records
        and all(map(is_self_contained, (mapper, combiner, reducer)))
        and (engine.workers <= _FEW_THREADS or 0 < size <= _MOST_BYTES_ON_THREADS)
    )
    # Any others start when a task asks for one.
    early = (
        0 if engine.cluster or (in_driver and size) else min(engine.workers, 1 + size // _BYTES_PER_WORKER)
    )
    with starting_early("shoal.mapreduce.preload", early):
        import_numpy_quietly()
        from shoal.mapreduce.functions import run_job

        return run_job(
            source,
            mapper,
            reducer,
            combiner=combiner,
            partitions=partitions,
            partitioner=partitioner,
            sort_values=sort_values,
            split_size=split_size,
            encoding=encoding,
            skip_records=skip_records,
            in_driver=in_driver,
        )


def _size_at_a_glance(source: Any) -> int:
    """Of a local file, glob or folder. Of anything else it is 0."""
    if isinstance(source, str | os.PathLike):
        with suppress(OSError, ValueError):  # The job itself says what is wrong with its input.
            path = os.fsdecode(source)
            pattern = os.path.join(path, "*") if os.path.isdir(path) else path
            return sum(map(os.path.getsize, islice(iglob(pattern), _MOST_FILES_SEEN)))
    return 0
