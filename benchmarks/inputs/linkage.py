"""The files that go with the scored pairs in a daily job: the records, a steward's pairs and old labels."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from benchmarks.harness.answers import smallest_members
from benchmarks.inputs.edges import Edges

# With so many for each of the three systems, about one cluster in ten holds a dataset twice.
_BRANCHES = 10
# Shares of the pairs. Of 16M, they are 20,000 and 22,000.
_KEPT_APART, _CHANGED = 1 / 800, 11 / 8000


def records(edges: Edges) -> Path:
    """Each `id`, in random order, with a `dataset` such as crm-4: its system and a branch of that."""

    def make() -> pa.Table:
        random = np.random.default_rng(0)
        ids = as_text(random.permutation(edges.ids))
        systems = pc.utf8_slice_codeunits(ids, 0, -16)
        branches = pa.array(random.integers(_BRANCHES, size=len(ids))).cast(pa.string())
        return pa.table({"id": ids, "dataset": pc.binary_join_element_wise(systems, branches, "")})

    return edges.kept("records", make)


def apart(edges: Edges) -> Path:
    """Pairs of records from one cluster. Some match each other, and some are joined only through others."""

    def make() -> pa.Table:
        links = edges.matrix(directed=True)
        firsts = _first_members(links)
        others = np.flatnonzero(firsts != np.arange(len(firsts)))
        chosen = np.random.default_rng(0).choice(others, round(_KEPT_APART * links.nnz), replace=False)
        return pa.table({"source": as_text(edges.ids[firsts[chosen]]), "target": as_text(edges.ids[chosen])})

    return edges.kept("apart", make)


def yesterday(edges: Edges) -> Path:
    """The components before half of the changed pairs were added, and the other half were withdrawn.

    Some withdrawn pairs name records that have been deleted since. So clusters merge, split, appear and go.
    """

    def make() -> pa.Table:
        random, pairs = np.random.default_rng(0), edges.matrix(directed=True).tocoo()
        half = round(_CHANGED * pairs.nnz / 2)
        deleted = np.array([b"crm-%016x" % number for number in random.integers(1 << 63, size=half // 2)])
        ids = np.concatenate([edges.ids, deleted])
        others = random.choice(len(edges.ids), 2 * half - len(deleted), replace=False)
        withdrawn = random.permutation(np.concatenate([others, np.arange(len(edges.ids), len(ids))]))
        older = np.delete(np.stack(pairs.coords), random.choice(pairs.nnz, half, replace=False), axis=1)
        ends = np.hstack([older, withdrawn.reshape(2, half)])
        order = np.argsort(ids, kind="stable")
        ids, ends = ids[order], np.argsort(order)[ends]
        firsts = _first_members(csr_array((np.ones(ends.shape[1]), tuple(ends)), shape=(len(ids), len(ids))))
        known = np.flatnonzero(np.bincount(ends.ravel()))
        return pa.table({"id": as_text(ids[known]), "component": as_text(ids[firsts[known]])})

    return edges.kept("yesterday", make)


def as_text(ids: np.ndarray) -> pa.Array | pa.ChunkedArray:
    return pa.array(ids).cast(pa.string())


def _first_members(links: csr_array) -> np.ndarray:
    return smallest_members(connected_components(links, connection="weak")[1])
