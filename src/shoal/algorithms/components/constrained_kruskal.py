"""Kruskal's algorithm, where vertices hold tokens and no cluster may hold a token twice.

A cluster has a bit for each of the first 64 tokens, which is all that a column of datasets needs. A hash
table says which cluster holds which of the others. To join two clusters, the tokens of the smaller are looked
up in the larger and then moved there, so a token moves only a logarithmic number of times. Two clusters that
clash do so for good, so a refusal that took long is remembered.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shoal.graph.ids.sorting import sort_ids
from shoal.graph.primitives import arrays
from shoal.graph.primitives.index_table import Index, IndexTable
from shoal.graph.primitives.union_find import root_of, singletons
from shoal.jit.intrinsics import prefetch
from shoal.jit.kernel import inline, kernel
from shoal.jit.radix_sort import Keyed
from shoal.jit.ragged import Ragged
from shoal.jit.random import mix
from shoal.jit.signatures import Int64s, Matrix, UInt32s
from shoal.runtime.memory.pieces import copy_of, for_pieces

#: The tokens below this are bits.
_BITS = 64
#: A cluster of up to this size is checked again sooner than its refusals are looked up.
_FEW = 16
_AHEAD = 16
_ALL_BUT_SIGN = 2**63 - 1
#: A root's row has its bits, the number of its vertices and holdings less one, and its first holding.
_MASK, _SIZE, _FIRST = range(3)


class _Holdings(NamedTuple):
    """A holding is one vertex's token that is no bit. They are numbered from 1, so that 0 can end a list."""

    tokens: UInt32s
    #: The root of each one's cluster.
    owners: UInt32s
    #: The one after each in its cluster's list.
    in_cluster: UInt32s
    #: Lists by the hash of owner and token.
    slots: UInt32s
    in_slot: UInt32s


def link(
    ones: np.ndarray, others: np.ndarray, weights: np.ndarray, holders: np.ndarray, tokens: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The edges' vertices, and the smallest vertex of each one's cluster. All are global indexes."""
    edge_count = len(ones)
    indexes = arrays.buffer(2 * edge_count + len(holders), ones.dtype)
    _sort_edges(ones, others, weights, indexes[: 2 * edge_count].reshape(-1, 2))
    indexes[2 * edge_count :] = holders
    table = IndexTable(indexes)
    vertices, ends, holders = table.distinct, *np.split(table.codes, [2 * edge_count])
    del table, indexes

    held = int(np.count_nonzero(tokens >= _BITS)) + 1
    lengths = held, held, held, 1 << held.bit_length(), held
    holdings = _Holdings(*(arrays.zero_table(length, np.uint32) for length in lengths))
    parents, clusters = singletons(len(vertices)), arrays.zero_table((len(vertices), 3), np.int64)
    refused = arrays.zero_table(2 << edge_count.bit_length() if held > 1 else 1, np.int64)
    least = copy_of(vertices, is_table=True)
    with arrays.pin(*holdings, parents, clusters, refused, least, what="the clusters of a split component"):
        _hand_out(holders, tokens, clusters, holdings)
        _link(ends.reshape(-1, 2), parents, clusters, holdings, refused)
        _label(parents, least)
    return vertices, least


def _sort_edges(ones: np.ndarray, others: np.ndarray, weights: np.ndarray, ends: np.ndarray) -> None:
    """Give `ends` a row for each edge: by falling weight, then by the lower end, then by the higher."""
    end_type = ends.dtype.newbyteorder(">")  # so that the keys sort as their bytes do
    key_type = np.dtype([("weight", ">i8"), ("low", end_type), ("high", end_type)])
    count, size = len(ends), key_type.itemsize
    keys, offsets = arrays.zero_table(count, key_type), arrays.zero_table(count + 1, np.int64)
    keyed = Keyed(arrays.zero_table(count, np.uint64), arrays.zero_table(count, np.uint32))

    def write(span: slice) -> None:
        own, positions = keys[span], np.arange(span.start, span.stop)
        own["weight"] = _falling(weights[span])
        own["low"], own["high"] = np.minimum(ones[span], others[span]), np.maximum(ones[span], others[span])
        keyed.codes[span], offsets[1:][span] = positions, (positions + 1) * size

    def read(span: slice) -> None:
        own = keys.view(np.uint8).reshape(count, size).take(keyed.codes[span], 0).view(key_type)[:, 0]
        ends[span, 0], ends[span, 1] = own["low"], own["high"]

    with arrays.pin(keys, offsets, *keyed, what="the edges of a split component"):
        for_pieces(write, count, size)
        sort_ids(keyed, Ragged.of(offsets, keys.view(np.uint8)))
        for_pieces(read, count, size)


def _falling(weights: np.ndarray) -> np.ndarray:
    """Words that, read without a sign, rise as the weights fall."""
    if weights.dtype.kind == "f":
        bits = (weights + 0.0).view(np.int64)  # so that -0.0 is 0.0
        weights = bits ^ (bits >> 63 & _ALL_BUT_SIGN)
    return weights ^ _ALL_BUT_SIGN


@inline
def _hash(high: Any, low: Any, length: int) -> Any:
    return np.int64(mix(np.uint64(high) << np.uint64(32) | np.uint64(low)) & np.uint64(length - 1))


@inline
def _give(holdings: _Holdings, clusters: Matrix[np.int64], holding: Any, root: Any) -> None:
    slot = _hash(root, holdings.tokens[holding], len(holdings.slots))
    holdings.owners[holding] = root
    holdings.in_slot[holding], holdings.slots[slot] = holdings.slots[slot], holding
    holdings.in_cluster[holding], clusters[root, _FIRST] = clusters[root, _FIRST], holding


@inline
def _move_all(holdings: _Holdings, clusters: Matrix[np.int64], small: int, large: int) -> None:
    while clusters[small, _FIRST]:
        holding = clusters[small, _FIRST]
        clusters[small, _FIRST] = holdings.in_cluster[holding]
        slot = _hash(small, holdings.tokens[holding], len(holdings.slots))
        before = holdings.slots[slot]
        if before == holding:
            holdings.slots[slot] = holdings.in_slot[holding]
        else:
            while holdings.in_slot[before] != holding:
                before = holdings.in_slot[before]
            holdings.in_slot[before] = holdings.in_slot[holding]
        _give(holdings, clusters, holding, large)


@inline
def _clash(holdings: _Holdings, holding: int, root: int) -> bool:
    """Whether the root's cluster has a token of the list that starts with this holding."""
    while holding:
        token = holdings.tokens[holding]
        rival = holdings.slots[_hash(root, token, len(holdings.slots))]
        while rival:
            if holdings.owners[rival] == root and holdings.tokens[rival] == token:
                return True
            rival = holdings.in_slot[rival]
        holding = holdings.in_cluster[holding]
    return False


@inline
def _is_refused(
    holdings: _Holdings, clusters: Matrix[np.int64], refused: Int64s, small: int, large: int
) -> bool:
    """`refused` is a hash table of pairs of roots. The two differ, so no key is 0."""
    if clusters[small, _MASK] & clusters[large, _MASK]:
        return True
    if not (clusters[small, _FIRST] and clusters[large, _FIRST]):
        return False
    if clusters[small, _SIZE] < _FEW:
        return _clash(holdings, clusters[small, _FIRST], large)
    key, slot = small << 32 | large, _hash(small, large, len(refused))
    while refused[slot] and refused[slot] != key:
        slot = (slot + 1) & (len(refused) - 1)
    if not refused[slot] and _clash(holdings, clusters[small, _FIRST], large):
        refused[slot] = key
    return bool(refused[slot] != 0)


@kernel
def _hand_out(holders: UInt32s, tokens: UInt32s, clusters: Matrix[np.int64], holdings: _Holdings) -> None:
    holding = 0
    for place in range(len(tokens)):
        holder, token = holders[place], np.int64(tokens[place])
        if token < _BITS:
            clusters[holder, _MASK] |= 1 << token
        else:
            holding += 1
            holdings.tokens[holding] = token
            clusters[holder, _SIZE] += 1
            _give(holdings, clusters, holding, holder)


@kernel
def _link(
    ends: Matrix[np.uint32],
    parents: UInt32s,
    clusters: Matrix[np.int64],
    holdings: _Holdings,
    refused: Int64s,
) -> None:
    for edge in range(len(ends)):
        if edge + 2 * _AHEAD < len(ends):
            for end in range(2):
                prefetch(parents, ends[edge + 2 * _AHEAD, end])
                likely_root = np.int64(parents[ends[edge + _AHEAD, end]])
                prefetch(parents, likely_root)
                prefetch(clusters, 3 * likely_root + _MASK)
                prefetch(clusters, 3 * likely_root + _FIRST)
        one: Any = np.int64(ends[edge, 0])
        other: Any = np.int64(ends[edge, 1])
        small, large = root_of(parents, one, 0), root_of(parents, other, 0)
        if small == large:
            continue
        if clusters[small, _SIZE] > clusters[large, _SIZE]:
            small, large = large, small
        if not _is_refused(holdings, clusters, refused, small, large):
            _move_all(holdings, clusters, small, large)
            parents[small] = large
            clusters[large, _MASK] |= clusters[small, _MASK]
            clusters[large, _SIZE] += clusters[small, _SIZE] + 1


@kernel
def _label(parents: UInt32s, least: NDArray[Index]) -> None:
    """`least` starts as each vertex's global index."""
    for vertex in range(len(parents)):
        parents[vertex] = root = root_of(parents, vertex, 0)
        least[root] = min(least[root], least[vertex])
    for vertex in range(len(parents)):
        least[vertex] = least[parents[vertex]]
