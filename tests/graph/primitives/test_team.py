"""Traversals on a team of threads, and components from built rows, against SciPy and igraph."""

import igraph
import numpy as np
import pyarrow as pa
import pytest
from graphs import Setup, under
from scipy.sparse import csgraph, csr_array

import shoal
from shoal.graph.primitives import edge_map, giant, team
from shoal.graph.tuning import Tuning
from shoal.jit.kernel import generic_kernel
from shoal.runtime.group.communicator import in_process_workers
from shoal.runtime.memory.manager import forced_budget


def grid(side, random):
    ids = np.arange(side * side).reshape(side, side)
    ends = np.hstack([[ids[:, :-1].ravel(), ids[:, 1:].ravel()], [ids[:-1].ravel(), ids[1:].ravel()]])
    return ends[:, random.random(ends.shape[1]) < 0.8]


def skewed(count, random):
    """Its hubs' rows overflow a mailbox."""
    return np.unique((count * random.random((2, 8 * count)) ** 4).astype(int), axis=1)


def built(ends, directed, random):
    """The graph, and the same as a matrix over its sorted ids."""
    weights = random.integers(1, 100, ends.shape[1]).astype(float)
    table = pa.table({"source": ends[0], "target": ends[1], "weight": weights})
    ids, dense = np.unique(ends, return_inverse=True)
    matrix = csr_array((weights, tuple(dense.reshape(2, -1))), (len(ids), len(ids)))
    return shoal.Graph(table, directed=directed), matrix


def column(result, name):
    return result.to_arrow()[name].cast(pa.float64()).fill_null(np.inf).to_numpy()


@pytest.fixture
def team_sizes(monkeypatch):
    sizes, run = [], team.Team.run
    monkeypatch.setattr(edge_map, "usable_cores", lambda: 64)
    monkeypatch.setattr(team.Team, "run", lambda self, work: sizes.append(self.size) or run(self, work))
    return sizes


@pytest.mark.parametrize("threads", [2, 3, 5])
@pytest.mark.parametrize("shape", ["grid", "skewed"])
def test_a_team_gives_the_answers_of_one_thread(threads, shape, team_sizes):
    random = np.random.default_rng(threads)
    ends, directed = (grid(70, random), False) if shape == "grid" else (skewed(3000, random), True)
    with under(Setup(threads, Tuning(partition_size=3000, block_size=1000, grain=100))):
        graph, matrix = built(ends, directed, random)
        start = int(np.diff(matrix.indptr).argmax())
        start_id = int(np.unique(ends)[start])
        hops, distances = graph.bfs(start_id), graph.shortest_paths(start_id)
        cores = graph.core_numbers()
    np.testing.assert_array_equal(
        column(hops, "hops"), csgraph.dijkstra(matrix, directed, start, unweighted=True)
    )
    np.testing.assert_array_equal(column(distances, "distance"), csgraph.dijkstra(matrix, directed, start))
    simple = igraph.Graph(matrix.shape[0], np.transpose(matrix.nonzero()).tolist()).simplify()
    assert column(cores, "core").tolist() == simple.coreness()
    assert threads in team_sizes or is_elsewhere()


def is_elsewhere():
    """Whether the whole suite is being run on disk or on workers, where there are no teams."""
    return bool(forced_budget.get() or in_process_workers.get())


@generic_kernel
def wait_at_a_meeting(threads, thread):
    return team.meet(threads, thread, 1)


def test_a_thread_that_fails_does_not_leave_the_others_waiting():
    threads, outcomes = team.Team.over(np.arange(100), 3), []

    def work(thread):
        if thread == 1:
            raise KeyError("lost")
        outcomes.append(wait_at_a_meeting(threads, thread))

    with pytest.raises(KeyError, match="lost"):
        threads.run(work)
    assert outcomes == [-1, -1]


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize("share", [0.2, 0.6, 1.0])
def test_components_of_built_rows_with_and_without_a_giant(directed, share, monkeypatch):
    """Beside a dense part there are cliques, and chains that lead into it or out of it."""
    random, count = np.random.default_rng(1), 4000
    dense = int(share * count)
    cliques = random.integers(dense, count + 1, 5 * (count - dense)) // 8 * 8 + count
    tails = np.arange(3 * count, 3 * count + 300)
    hooked = np.where(tails % 10, tails - 1, random.integers(dense, size=300))
    parts = [
        random.integers(dense, size=(2, 8 * dense)),
        cliques + random.integers(8, size=(2, len(cliques))),
        np.where(tails % 20 < 10, [tails, hooked], [hooked, tails]),
    ]
    ends = random.permutation(4 * count)[np.unique(np.hstack(parts), axis=1)]
    planted, plant = [], giant._plant
    monkeypatch.setattr(giant, "_plant", lambda *arguments: planted.append(plant(*arguments)))
    with under(Setup(3, Tuning(partition_size=3000, block_size=1000, grain=100))):
        graph, matrix = built(ends, directed, random)
        graph.hits() if directed else graph.bfs(int(ends[0, 0]))
        found = graph.components().to_arrow()["component"].to_numpy()
    labels = csgraph.connected_components(matrix, connection="weak")[1]
    np.testing.assert_array_equal(found, np.unique(ends)[np.unique(labels, return_index=True)[1][labels]])
    assert bool(planted) == (share > 0.5) or is_elsewhere()
