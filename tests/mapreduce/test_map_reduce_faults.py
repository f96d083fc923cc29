"""Lost workers and machines change neither a job's pairs nor its counters."""

import os
import random
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import pytest
from clusters import this_node
from processes import note, notes, until

import shoal

LINES = 40_000


@pytest.fixture
def numbers(tmp_path):
    """So many that the mappers' runs stay on the machines that made them."""
    (path := tmp_path / "numbers.txt").write_text("".join(f"{number}\n" for number in range(LINES)))
    return path


def answers(result):
    return dict(zip(*result.to_arrow().to_pydict().values(), strict=True))


def test_workers_are_killed_in_each_phase(place, numbers, tmp_path):
    def die_once(phase):
        if note(tmp_path / phase) == 1:
            os.kill(os.getpid(), signal.SIGKILL)

    def mapper(_, line):
        shoal.count("lines")
        if line == "30000":
            die_once("mapper")
        yield int(line) % 7, 1

    def adding(phase):
        def add(key, counts):
            shoal.count(phase)
            if key == 5:
                die_once(phase)
            yield key, sum(counts)

        return add

    size = numbers.stat().st_size // 3 + 1
    result = shoal.map_reduce(
        numbers, mapper, adding("reducer"), combiner=adding("combiner"), split_size=size
    )
    assert answers(result) == Counter(number % 7 for number in range(LINES))
    assert result.counters == {"lines": LINES, "combiner": 3 * 7, "reducer": 7}
    assert all(len(notes(tmp_path / phase)) > 1 for phase in ("mapper", "combiner", "reducer"))


def test_nodes_are_killed_with_their_mappers_runs(cluster_nodes, numbers, tmp_path):
    mapped, waiting, struck = (tmp_path / name for name in ("mapped", "waiting", "struck"))

    def mapper(key, line):
        shoal.count("lines")
        if int(line) % 5000 == 0:
            note(mapped, this_node())
        yield int(line) % 100, random.Random(line).randbytes(100)

    def reducer(key, values):
        if not struck.exists():
            note(waiting)
            until(struck.exists)
        yield key, len(set(values))

    with shoal.Engine(cluster=cluster_nodes.address), ThreadPoolExecutor(1) as thread:
        job = thread.submit(
            copy_context().run,
            lambda: shoal.map_reduce(numbers, mapper, reducer, split_size=50_000, partitions=8),
        )
        until(lambda: notes(waiting) or job.done())
        # A node that survived could already hold copies of every run, and then no mapper would run again.
        for node in list(cluster_nodes.ids):
            cluster_nodes.kill(node)
        cluster_nodes.add()
        struck.touch()
        result = job.result()
    assert (answers(result), result.counters) == (dict.fromkeys(range(100), LINES // 100), {"lines": LINES})
    assert len(notes(mapped)) > LINES // 5000
