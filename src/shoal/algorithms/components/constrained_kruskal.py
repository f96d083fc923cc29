"""Kruskal's algorithm, where vertices hold tokens and no cluster may hold a token twice.

A hash table says which cluster holds which token. To join two clusters, the tokens of the smaller are looked
up in the larger and then moved there, so a token moves only a logarithmic number of times. Two clusters that
clash do so for good, so a refusal that took long is remembered.
"""

from typing import Any, NamedTuple

import numpy as np

from shoal.graph.primitives import arrays
from shoal.graph.primitives.index_table import IndexTable
from shoal.graph.primitives.union_find import root_of
from shoal.jit.kernel import inline, kernel
from shoal.jit.random import mix
from shoal.jit.signatures import Int64s, UInt32s

#: A cluster of up to this size is checked again sooner than its refusals are looked up.
_FEW = 16


class _Holdings(NamedTuple):
    """A holding is one vertex's token. They are numbered from 1, so that 0 can end a list."""

    tokens: UInt32s
    #: The root of each one's cluster.
    owners: UInt32s
    #: Lists by cluster: the first holding of each root, and the one after each holding.
    firsts: UInt32s
    in_cluster: UInt32s
    #: Lists by the hash of owner and token.
    slots: UInt32s
    in_slot: UInt32s


def link(
    ones: np.ndarray, others: np.ndarray, holders: np.ndarray, tokens: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Take the edges in order. Returns their vertices, and the smallest vertex of each one's cluster."""
    table, count = IndexTable(np.concatenate([ones, others, holders])), len(ones)
    vertices, held = table.distinct, len(tokens) + 1
    lengths = held, held, len(vertices), held, 1 << held.bit_length(), held
    holdings = _Holdings(*(arrays.zero_table(length, np.uint32) for length in lengths))
    parents, sizes = np.arange(len(vertices), dtype=np.uint32), np.ones(len(vertices), np.int64)
    refused, least = arrays.zero_table(2 << count.bit_length(), np.int64), vertices.astype(np.int64)
    with arrays.pin(*holdings, refused, what="the components that break a constraint"):
        holdings.tokens[1:], holdings.owners[1:] = tokens, table.codes[2 * count :]
        _link(table.codes[:count], table.codes[count : 2 * count], holdings, parents, sizes, refused, least)
    return vertices, least


@inline
def _hash(high: Any, low: Any, length: int) -> Any:
    return np.int64(mix(np.uint64(high) << np.uint64(32) | np.uint64(low)) & np.uint64(length - 1))


@inline
def _give(holdings: _Holdings, holding: Any, root: Any) -> None:
    slot = _hash(root, holdings.tokens[holding], len(holdings.slots))
    holdings.owners[holding] = root
    holdings.in_slot[holding], holdings.slots[slot] = holdings.slots[slot], holding
    holdings.in_cluster[holding], holdings.firsts[root] = holdings.firsts[root], holding


@inline
def _move_all(holdings: _Holdings, small: int, large: int) -> None:
    while holdings.firsts[small]:
        holding = holdings.firsts[small]
        holdings.firsts[small] = holdings.in_cluster[holding]
        slot = _hash(small, holdings.tokens[holding], len(holdings.slots))
        before = holdings.slots[slot]
        if before == holding:
            holdings.slots[slot] = holdings.in_slot[holding]
        else:
            while holdings.in_slot[before] != holding:
                before = holdings.in_slot[before]
            holdings.in_slot[before] = holdings.in_slot[holding]
        _give(holdings, holding, large)


@inline
def _clash(holdings: _Holdings, small: int, large: int) -> bool:
    holding = holdings.firsts[small]
    while holding:
        token = holdings.tokens[holding]
        rival = holdings.slots[_hash(large, token, len(holdings.slots))]
        while rival:
            if holdings.owners[rival] == large and holdings.tokens[rival] == token:
                return True
            rival = holdings.in_slot[rival]
        holding = holdings.in_cluster[holding]
    return False


@inline
def _clash_remembered(holdings: _Holdings, small: int, large: int, refused: Int64s) -> bool:
    """`refused` is a hash table of pairs of roots. The two differ, so no key is 0."""
    key, slot = small << 32 | large, _hash(small, large, len(refused))
    while refused[slot] and refused[slot] != key:
        slot = (slot + 1) & (len(refused) - 1)
    if not refused[slot] and _clash(holdings, small, large):
        refused[slot] = key
    return bool(refused[slot] != 0)


@kernel
def _link(
    ones: UInt32s,
    others: UInt32s,
    holdings: _Holdings,
    parents: UInt32s,
    sizes: Int64s,
    refused: Int64s,
    least: Int64s,
) -> None:
    """A cluster's size counts its vertices and its tokens. `least` starts as each vertex's global index."""
    for holding in range(1, len(holdings.tokens)):
        _give(holdings, holding, holdings.owners[holding])
        sizes[holdings.owners[holding]] += 1
    for edge in range(len(ones)):
        one: Any = np.int64(ones[edge])
        other: Any = np.int64(others[edge])
        small, large = root_of(parents, one, 0), root_of(parents, other, 0)
        if small == large:
            continue
        if sizes[small] > sizes[large]:
            small, large = large, small
        if sizes[small] > _FEW:
            is_refused = _clash_remembered(holdings, small, large, refused)
        else:
            is_refused = _clash(holdings, small, large)
        if not is_refused:
            _move_all(holdings, small, large)
            parents[small], least[large] = large, min(least[small], least[large])
            sizes[large] += sizes[small]
    for vertex in range(len(parents)):
        least[vertex] = least[root_of(parents, vertex, 0)]
