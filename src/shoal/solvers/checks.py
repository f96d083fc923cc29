"""What a solution is worth, or None if it is none. This shares no code with the solvers."""

from itertools import combinations, pairwise

import numpy as np

from shoal.solvers.instances import KnapsackInstance, Network, Terminals


def packing_profit(items: KnapsackInstance, chosen: list[int]) -> float | None:
    if not _are_distinct(chosen, len(items.profits)):
        return None
    fits = sum(items.weights[item - 1] for item in chosen) <= items.capacity
    return sum(items.profits[item - 1] for item in chosen) / items.scale if fits else None


def tour_length(distances: np.ndarray, tour: list[int]) -> int | None:
    if len(tour) != len(distances) or not _are_distinct(tour, len(distances)):
        return None
    return sum(int(distances[one - 1, other - 1]) for one, other in pairwise([*tour, tour[0]]))


def clique_size(network: Network, members: list[int]) -> int | None:
    pairs = {frozenset((one - 1, other - 1)) for one, other in combinations(members, 2)}
    is_clique = _are_distinct(members, network.vertex_count) and not pairs.difference(
        map(frozenset, network.edges)
    )
    return len(members) if is_clique else None


def tree_cost(instance: Terminals, tree: list[list[int]]) -> float | None:
    listed = sorted(zip(instance.costs, instance.network.edges, strict=True), reverse=True)
    cheapest = {frozenset(ends): cost for cost, ends in listed}
    edges = [frozenset(end - 1 for end in ends) for ends in tree]
    if not all(edge in cheapest for edge in edges):
        return None
    around: dict[int, set[int]] = {}
    for edge in edges:
        for end in edge:
            around.setdefault(end, set()).update(edge)
    reached, waiting = set(), instance.terminals[:1]
    while waiting:
        reached.add(vertex := waiting.pop())
        waiting += around.pop(vertex, ())
    is_tree = reached.issuperset(instance.terminals) and len(edges) == max(0, len(reached) - 1)
    return sum(cheapest[edge] for edge in edges) / instance.scale if is_tree else None


def _are_distinct(numbers: list[int], count: int) -> bool:
    return len(set(numbers)) == len(numbers) and all(1 <= number <= count for number in numbers)
