"""Knapsack files, DIMACS graphs and SteinLib's STP files. Vertices are numbered from 0."""

from decimal import Decimal
from itertools import dropwhile, islice
from typing import NamedTuple

from shoal.errors import InputError, warn
from shoal.solvers.lines import InstanceLine, lines_of, scaled

MOST_ITEMS, MOST_CLIQUE_VERTICES, MOST_STEINER_VERTICES = 50_000, 5_000, 100_000
_MOST_EDGES = 10**8
#: They change no answer.
_IDLE_SECTIONS = ("", "COMMENT", "COMMENTS", "COORDINATES", "TREEDECOMPOSITION")


class KnapsackInstance(NamedTuple):
    profits: list[int]
    weights: list[int]
    capacity: int
    #: What the file's profits were multiplied by.
    scale: int = 1


class Network(NamedTuple):
    vertex_count: int
    edges: list[tuple[int, int]]


class Terminals(NamedTuple):
    network: Network
    costs: list[int]
    terminals: list[int]
    scale: int = 1


def read_items(path: str) -> KnapsackInstance:
    lines = dropwhile(lambda line: not line.is_numbers, lines_of(path))
    if (first := next(lines, None)) is None:
        raise InputError(f"{path} has no line `items capacity`")
    # kplib has the capacity on a line of its own.
    second = next(lines, None) if len(first.fields) == 1 else None
    if second is None or len(second.fields) > 1:
        first.expect("items capacity")
    capacity = second.number(0, "the capacity") if second else first.number(1, "the capacity")
    count, profits, weights = first.whole(0, "the number of items", 0, MOST_ITEMS), [], []
    for line in islice(lines, count):
        line.expect("profit weight")
        profits.append(line.number(0, "a profit"))
        weights.append(line.number(1, "a weight"))
    _check_count(first, count, len(profits), "items")
    # Pisinger's files end with an optimal choice, which is only told from items that were not counted.
    rest = list(lines)
    marks = [field for line in rest for field in line.fields]
    if rest and (len(marks) != count or not {"0", "1"}.issuperset(marks)):
        raise rest[0].error(f"the file goes on after the {count:,} items that it announces")
    profits_scaled, scale = scaled(profits, f"{path}: the profits")
    sizes, _ = scaled([*weights, min(capacity, sum(weights, Decimal()))], f"{path}: the weights")
    return KnapsackInstance(profits_scaled, sizes[:-1], sizes[-1], scale)


def read_dimacs(path: str) -> Network:
    lines = dropwhile(lambda line: line.keyword not in ("P", "E"), lines_of(path))
    if (first := next(lines, None)) is None or first.keyword != "P":
        raise InputError(f"{path} has no line `p edge vertices edges` before its edges")
    first.expect("p edge vertices edges")
    count, edges = first.whole(2, "the number of vertices", 0, MOST_CLIQUE_VERTICES), []
    for line in lines:
        if line.keyword == "E":
            line.expect("e vertex vertex")
            edges.append((_vertex(line, 1, count), _vertex(line, 2, count)))
        elif not line.keyword.startswith("C"):
            raise line.error("expected an edge `e` or a comment `c`; weights are not supported")
    # Some published files count each edge once and list it twice, and some do the opposite.
    announced, distinct = first.whole(3, "the number of edges", 0, _MOST_EDGES), len({*map(frozenset, edges)})
    if announced == 2 * distinct != len(edges):
        warn(f"{first.place} announces twice the edges that the file has; is it whole?")
    elif announced != distinct:
        _check_count(first, announced, len(edges), "edges")
    return Network(count, edges)


def read_stp(path: str) -> Terminals:
    counts: dict[str, InstanceLine] = {}
    rows: dict[str, list[InstanceLine]] = {"E": [], "T": []}
    is_wanted = False
    for line in lines_of(path):
        if line.keyword in ("SECTION", "END"):
            name = "".join(line.fields[1:]).upper()
            if not (is_wanted := name in ("GRAPH", "TERMINALS")) and name not in _IDLE_SECTIONS:
                raise line.error(f"SECTION {name[:40]} is no part of a plain, undirected Steiner problem")
        elif is_wanted and line.keyword in rows:
            line.expect("E vertex vertex cost" if line.keyword == "E" else "T vertex")
            rows[line.keyword].append(line)
        elif is_wanted and line.keyword in ("NODES", "EDGES", "TERMINALS"):
            line.expect(f"{line.fields[0]} count")
            counts[line.keyword] = line
        elif is_wanted and not line.keyword.startswith("#"):
            raise line.error(f"{line.fields[0][:40]!r} is no part of a plain, undirected Steiner problem")
    if missing := [name for name in ("Nodes", "Edges", "Terminals") if name.upper() not in counts]:
        raise InputError(f"{path} has no line `{missing[0]} count` in a SECTION Graph or SECTION Terminals")
    count = counts["NODES"].whole(1, "the number of nodes", 1, MOST_STEINER_VERTICES)
    for name, listed in (("edges", rows["E"]), ("terminals", rows["T"])):
        line = counts[name.upper()]
        _check_count(line, line.whole(1, f"the number of {name}", 0, _MOST_EDGES), len(listed), name)
    network = Network(count, [(_vertex(row, 1, count), _vertex(row, 2, count)) for row in rows["E"]])
    costs, scale = scaled([row.number(3, "a cost") for row in rows["E"]], f"{path}: the costs")
    return Terminals(network, costs, sorted({_vertex(row, 1, count) for row in rows["T"]}), scale)


def _vertex(line: InstanceLine, position: int, count: int) -> int:
    return line.whole(position, "a vertex", 1, count) - 1


def _check_count(line: InstanceLine, announced: int, found: int, name: str) -> None:
    if announced != found:
        raise line.error(f"it announces {announced:,} {name}, but the file has {found:,}")
