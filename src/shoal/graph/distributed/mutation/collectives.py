"""Two collectives over keys that no worker has in advance, such as new ids."""

from collections.abc import Callable
from itertools import accumulate, pairwise

import numpy as np

from shoal.graph.primitives.shuffle import by_rank
from shoal.runtime.group.communicator import communicator

_SAMPLES = 128


def ask(ranks: np.ndarray, keys: np.ndarray, answer: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """The integer that `answer` gives for each key, on the worker of its rank."""
    group, routes = communicator(), list(by_rank(ranks))
    asked = group.all_to_all((rank, keys[places]) for rank, places in routes)
    answers = group.all_to_all((rank, answer(some)) for rank, stream in enumerate(asked) for some in stream)
    found = np.empty(len(keys), np.int64)
    for rank, places in routes:
        found[places] = next(answers[rank])
    return found


def count_before(keys: np.ndarray, counts: np.ndarray | None = None) -> tuple[np.ndarray, int]:
    """A prefix sum in order of key over all workers, and its total. By default each key counts 1.

    A worker's keys are sorted and distinct. A key that several workers have is counted once.
    """
    group = communicator()
    counts = np.ones(len(keys), np.int64) if counts is None else counts
    spans = [slice(*cut) for cut in pairwise([0, *np.searchsorted(keys, _splitters(keys)), len(keys)])]
    streams = group.all_to_all((rank, (keys[span], counts[span])) for rank, span in enumerate(spans))
    some_keys, some_counts = zip(*map(next, streams), strict=True)
    _, firsts, places = np.unique(np.concatenate(some_keys), return_index=True, return_inverse=True)
    distinct = np.concatenate(some_counts)[firsts]
    totals = group.all_gather(int(distinct.sum()))
    before = (sum(totals[: group.rank]) + np.cumsum(distinct) - distinct)[places]
    cuts = enumerate(pairwise(accumulate(map(len, some_keys), initial=0)))
    answers = group.all_to_all((rank, before[start:stop]) for rank, (start, stop) in cuts)
    return np.concatenate(list(map(next, answers))), sum(totals)


def _splitters(keys: np.ndarray) -> np.ndarray:
    """They cut the keys of all workers into a range for each, of about equal size."""
    group, step = communicator(), len(keys) // _SAMPLES + 1
    samples, steps = zip(*group.all_gather((keys[::step].copy(), step)), strict=True)
    weights, sample = np.repeat(steps, list(map(len, samples))), np.concatenate(samples)
    if not len(sample):
        return np.zeros(group.size - 1, keys.dtype)
    order = np.argsort(sample)
    shares = np.arange(1, group.size) * weights.sum() // group.size
    return sample[order][np.searchsorted(np.cumsum(weights[order]), shares, "right")]
