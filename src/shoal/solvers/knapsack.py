"""The most profitable items that fit: 0-1 knapsack."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from shoal.jit.packed.annotations import Array
from shoal.search.problem import SearchProblem
from shoal.solvers.instances import KnapsackInstance


class Packing(NamedTuple):
    #: The items before this one are decided.
    level: int
    room: int
    profit: int
    packed: int
    #: A bit for each item.
    chosen: Array[np.uint8]


class Knapsack(SearchProblem[Packing]):
    """Items are decided in order of profit for weight. The bound is the lesser of two.

    Dantzig's packs a part of the first item that does not fit. It is weak when profits follow weights, and
    there it helps to know how many items can fit at all: the second puts a price on room and on that count.
    """

    sense = "max"

    def __init__(self, items: KnapsackInstance) -> None:
        profits, weights = np.array(items.profits, np.int64), np.array(items.weights, np.int64)
        useful = np.flatnonzero((profits > 0) & (weights <= items.capacity))
        self.numbers = useful[_by_density(profits[useful], weights[useful])]
        self.profits, self.weights = profits[self.numbers], weights[self.numbers]
        self.profits_before, self.weights_before = (
            np.append(0, values.cumsum()) for values in (self.profits, self.weights)
        )
        self.capacity, self.scale = items.capacity, items.scale
        self.most_packed = int(np.searchsorted(np.sort(self.weights).cumsum(), self.capacity, "right"))

        prices = range(int(self.profits.max(initial=0)))
        self.item_price = bisect_left(
            prices, True, key=lambda price: self._priced(price + 1)[0] >= self._priced(price)[0]
        )
        _, self.room_price = self._priced(self.item_price)
        gains = np.maximum(self.profits - self.item_price - self.room_price * self.weights, 0)
        self.gains_from = np.append(gains[::-1].cumsum(dtype=np.longdouble)[::-1], 0).astype(float)
        self.rounding = 1e-14 * float(self.profits.sum())

    def _priced(self, item_price: int) -> tuple[float, float]:
        """Dantzig's bound when each item costs this price, and what room is then worth."""
        is_gain = self.profits > item_price
        profits, weights = self.profits[is_gain] - item_price, self.weights[is_gain]
        order = _by_density(profits, weights)
        split = np.searchsorted(weights[order].cumsum(), self.capacity, "right")
        price = profits[order[split]] / weights[order[split]] if split < len(order) else 0.0
        gains = np.maximum(profits - price * weights, 0).sum()
        return gains + price * self.capacity + item_price * self.most_packed, float(price)

    def root(self) -> Packing:
        return Packing(0, self.capacity, 0, 0, np.zeros(len(self.profits) // 8 + 1, np.uint8))

    def bound(self, node: Packing) -> float:
        level, count = node.level, len(self.profits)
        limit, split, past = self.weights_before[level] + node.room, level, count + 1
        while past - split > 1:
            middle = (split + past) // 2
            split, past = (middle, past) if self.weights_before[middle] <= limit else (split, middle)
        whole = self.profits_before[split] - self.profits_before[level]
        if split == count:
            return (node.profit + whole) / self.scale
        dantzig = whole + (limit - self.weights_before[split]) / self.weights[split] * self.profits[split]
        spare = self.room_price * node.room + self.item_price * (self.most_packed - node.packed)
        more = math.floor(min(dantzig, spare + self.gains_from[level]) + self.rounding)
        return (node.profit + more) / self.scale

    def objective(self, node: Packing) -> float:
        return node.profit / self.scale

    def branch(self, node: Packing) -> Iterator[Packing]:
        item, room, profit, packed, chosen = node
        while item < len(self.weights) and self.weights[item] > room:
            item += 1
        if item < len(self.weights):
            chosen[item // 8] ^= 1 << item % 8
            yield Packing(
                item + 1, room - self.weights[item], profit + self.profits[item], packed + 1, chosen
            )
            chosen[item // 8] ^= 1 << item % 8
            yield Packing(item + 1, room, profit, packed, chosen)

    def solution(self, node: Packing) -> list[int]:
        """The items, numbered from 1."""
        return sorted(
            (self.numbers[np.flatnonzero(np.unpackbits(node.chosen, bitorder="little"))] + 1).tolist()
        )


def _by_density(profits: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.argsort(weights / profits, kind="stable")
