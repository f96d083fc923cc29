"""Which columns of a file or DataFrame hold the ends, the weight, the direction and the vertex id."""

import re
from collections.abc import Sequence
from itertools import filterfalse
from typing import Any, Literal, NamedTuple, TypeAlias

import pyarrow as pa

from shoal.errors import InputError
from shoal.formats.arrow.arrays import is_numeric
from shoal.formats.arrow.column_names import matching
from shoal.formats.name_pairs import (
    VERTEX,
    WEIGHT,
    is_row_index,
    names_id,
    names_measure,
    names_weight,
    neo4j_field,
    words_of,
)
from shoal.formats.source import Source
from shoal.graph.ingest.column_samples import Gather, sample_columns
from shoal.graph.ingest.guess_ends import (
    guess_both_ends,
    guess_other_end,
    listed_columns,
)
from shoal.runtime.lazy import LazyModule

pc = LazyModule("pyarrow.compute")

#: One column, or several that together make an id.
Key: TypeAlias = str | Sequence[str]
Weight: TypeAlias = str | Literal[False] | None

_DISPLACED_WEIGHT = re.compile("weight_+", re.I)
_TYPED_WEIGHT = re.compile(r"weight:(int|long|float|double)", re.I)
_DIRECTIONS = {"directed": True, "undirected": False}


class EdgeColumns(NamedTuple):
    source: tuple[str, ...]
    target: tuple[str, ...]
    weight: str | None
    #: Of the sources and of the targets, if vertices have kinds.
    kinds: tuple[str, str] | None = None


def names_in(*keys: Key | Weight) -> list[str]:
    names: list[Any] = [
        name
        for key in keys
        if key is not None and key is not False
        for name in (key if isinstance(key, list | tuple) else [key])
    ]
    if wrong := [name for name in names if not isinstance(name, str)]:
        raise InputError(f"columns are chosen by name, not by {wrong[0]!r}")
    return names


def edge_columns(
    table: Source, source: Key | None, target: Key | None, weight: Weight, gather: Gather
) -> EdgeColumns:
    sources, targets = _resolve(table, source), _resolve(table, target)
    weights = _resolve(table, weight) or (_usual_weight(table) if weight is None else ())
    if not (sources and targets):
        free = [name for name in table.names if name not in (*sources, *targets, *weights)]
        free.sort(key=lambda name: name not in table.reading.index or is_row_index(name))
        if len(free) < (not sources) + (not targets):
            raise InputError(
                f"{table.label} needs a source and a target column, but has only {listed_columns(table)}"
            )
        if sources or targets:
            other = guess_other_end(table, free, sources, targets, gather)
            sources, targets = sources or other, targets or other
        else:
            sources, targets = guess_both_ends(table, free, gather)
        for name in (*sources, *targets):
            _resolve(table, name)  # two columns may have this name
    if len(sources) != len(targets) or sources == targets or len(weights) > 1:
        raise InputError(
            f"source ({', '.join(sources)}) and target ({', '.join(targets)}) must be different columns, "
            "and as many of each, and the weight one column"
        )
    follows_ends = table.names[2:3] == ["column2"] and {*sources, *targets} == {"column0", "column1"}
    if weight is None and not table.reading.named and follows_ends:
        weights = ("column2",)
    return EdgeColumns(sources, targets, weights[0] if weights else None, _id_spaces(sources, targets))


def _usual_weight(table: Source) -> tuple[str, ...]:
    """Never `weight_`, which is the name that an export gives to a column that is not the weight."""
    found = _resolve_if_there(table, WEIGHT, [*filterfalse(_DISPLACED_WEIGHT.fullmatch, table.names)])
    return found or tuple(filter(_TYPED_WEIGHT.fullmatch, table.names))


def _id_spaces(sources: tuple[str, ...], targets: tuple[str, ...]) -> tuple[str, str] | None:
    """Neo4j's ids are unique only within their space. One that names none is in the global space."""
    start, end = neo4j_field(sources[0]), neo4j_field(targets[0])
    if not (start and end) or start[1] == end[1] or len(sources) > 1:
        return None
    return start[1] or "global", end[1] or "global"


def is_directed(table: Source, columns: EdgeColumns, directed: bool | None, gather: Gather) -> bool:
    """What the user says, else the format, else a column `Type` as Gephi writes it, else True."""
    if directed is not None:
        return bool(directed)
    if table.reading.directed is not None:
        return table.reading.directed
    names = [name for name in matching("Type", table.names) if name not in (*columns.source, *columns.target)]
    if len(names) != 1:
        return True
    if _DIRECTIONS.keys().isdisjoint(map(str.lower, sample_columns(table, names, gather)[names[0]].values)):
        return True
    own: set[str] = set()
    for batch in table.loose_batches(names):
        own.update(pc.unique(batch[0].cast(pa.string())).drop_null().to_pylist())
    stated = sorted({value.lower() for values in gather(own) for value in values} - {""})
    if len(stated) > 1:
        raise InputError(
            f"column {names[0]!r} of {table.label} has both {stated[0]!r} and {stated[1]!r}, but a graph has "
            "one sort of edge; choose with --directed or --undirected (directed= in Python)"
        )
    return _DIRECTIONS[stated[0]]


def likely_weights(types: dict[str, pa.DataType]) -> list[str]:
    """The edge columns that the user may have meant as weights, those with a telling name first."""
    numbers = [
        name
        for name, kind in types.items()
        if is_numeric(kind) and not (names_id(words_of(name)) or is_row_index(name) or name == "row")
    ]
    named = [
        name for name in types if names_measure(words_of(name)) and not pa.types.is_temporal(types[name])
    ]
    return sorted(
        dict.fromkeys([*numbers, *named]),
        key=lambda name: (name not in numbers, not names_weight(words_of(name)), name not in named),
    )


def record_names(names: Sequence[str]) -> tuple[str, ...]:
    """Splink's records have `unique_id` where its pairs have `unique_id_l`."""
    return tuple(name.removesuffix("_l") for name in names if name.endswith("_l"))


def id_columns(table: Source, key: Key, like: tuple[str, ...] = ()) -> tuple[str, ...]:
    """`like` are the edges' source columns, whose names the vertices may share."""
    if key != "id":
        return _resolve(table, key)
    if len(like) > 1 and all(name in table.names for name in like):
        return like
    stems = record_names(like)
    if like and len(stems) == len(like) and all(name in table.names for name in stems):
        return stems
    for name in VERTEX:
        if found := _resolve_if_there(table, name, table.names):
            return found
    if len(declared := tuple(filter(neo4j_field, table.names))) == 1:
        return declared
    if not table.names or (table.reading.named and len(table.names) > 1):
        raise InputError(
            f"{table.label} has no column 'id', only {listed_columns(table)}: name it with id= (--id)"
        )
    return (table.names[0],)


def _resolve(table: Source, key: Key | Weight) -> tuple[str, ...]:
    if absent := [name for name in names_in(key) if not matching(name, table.names)]:
        raise InputError(f"{table.label} has no column {absent[0]!r}, only {listed_columns(table)}")
    return tuple(_resolve_if_there(table, name, table.names)[0] for name in names_in(key))


def _resolve_if_there(table: Source, name: str, among: list[str]) -> tuple[str, ...]:
    found = matching(name, among)
    if len(found) > 1 or (found and table.names.count(found[0]) > 1):
        raise InputError(
            f"{table.label} has more than one column that could be {name!r}: {listed_columns(table)}"
        )
    return tuple(found)
