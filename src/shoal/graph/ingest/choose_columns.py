"""What the columns of a table mean: which hold the ends, the weight, the direction and the vertex id.

Files and DataFrames both come here. The ends are the columns that the user names, else a pair of names
wherever it stands, else the first two columns. A guess is made only if no other reading is plausible, since
the wrong columns give a graph that looks right. Otherwise the error shows the options that settle it.
"""

import re
import shlex
from collections.abc import Sequence
from itertools import combinations
from typing import Any, Literal, NamedTuple, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from shoal.errors import InputError, warn
from shoal.formats.arrow.column_names import folded, matching
from shoal.formats.name_pairs import (
    VERTEX,
    WEIGHT,
    Pair,
    end_named,
    names_id,
    names_measure,
    names_weight,
    neo4j_field,
    pairs_in,
    words_of,
)
from shoal.formats.source import Source
from shoal.graph.ingest.column_samples import TELLING_DIGITS, ColumnSample, Gather, sample_columns

#: One column, or several that together make an id.
Key: TypeAlias = str | Sequence[str]
Weight: TypeAlias = str | Literal[False] | None
Ends: TypeAlias = tuple[tuple[str, ...], tuple[str, ...]]
Samples: TypeAlias = dict[str, ColumnSample]

#: Of a wide table, only so many columns are examined, and listed in an error.
_MOST_COLUMNS = 40
_MOST_READINGS = 3
#: So few small numbers, such as ratings, say nothing by being among the ids.
_FEW_VALUES = 10
#: What pandas, Polars and R call a column of row labels, when folded.
_ROW_INDEX = re.compile(r"unnamed0\d*|(index)?level\d|rownames|rownr|")
#: Names that a tool makes up, such as column2, _c2 and V3, say no more than a position does.
_MADE_UP = re.compile(r"(column|col|c|v|x|f|field|)\d+|[a-z]")
_TYPED_WEIGHT = re.compile(r"weight:(int|long|float|double)", re.I)
_CYTOSCAPE_EDGE = re.compile(r".+ \(.+\) .+")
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
        free.sort(key=lambda name: name not in table.reading.index or _is_row_index(name))
        if len(free) < (not sources) + (not targets):
            raise InputError(
                f"{table.label} needs a source and a target column, but has only {_listing(table)}"
            )
        if sources or targets:
            other = _other_end(table, free, sources, targets, gather)
            sources, targets = sources or other, targets or other
        else:
            sources, targets = _both_ends(table, free, gather)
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
    return _resolve_if_there(table, WEIGHT) or tuple(filter(_TYPED_WEIGHT.fullmatch, table.names))


def _id_spaces(sources: tuple[str, ...], targets: tuple[str, ...]) -> tuple[str, str] | None:
    """Neo4j's ids are unique only within their space. One that names none is in the global space."""
    start, end = neo4j_field(sources[0]), neo4j_field(targets[0])
    if not (start and end) or start[1] == end[1] or len(sources) > 1:
        return None
    return start[1] or "global", end[1] or "global"


def _both_ends(table: Source, free: list[str], gather: Gather) -> Ends:
    if table.reading.header_guessed:
        warn(
            f"the first row of {table.label} ({_listing(table)}) was taken as a header; "
            "if it is an edge, pass header=False (--no-header)"
        )
    # A frame that pandas has saved twice has two row indexes, which are no pair.
    pairs = [pair for pair in pairs_in(free) if pair.sides[0] or not _is_row_index(pair.source)]
    candidates = _without_bookkeeping(free)
    if free[:2] == ["Unnamed: 0", "column1"]:  # pandas writes an index of two levels with two empty names
        pairs.append(Pair(free[0], free[1], ("0", "1"), ("unnamed",)))
    if pairs and _needs_no_sample(pairs, free, candidates):
        return _with_datasets(pairs[0], pairs)
    if len(free) == 2 or (len(candidates) == 2 and not _is_row_index(free[0])):
        return _by_position(table, *candidates)
    paired = [name for pair in pairs[:_MOST_COLUMNS] for name in pair.names]
    samples = sample_columns(table, list(dict.fromkeys([*free[:_MOST_COLUMNS], *paired])), gather)
    candidates = [name for name in candidates if name in samples]
    if not any(pair.is_plain or pair.is_usual for pair in pairs) and _is_matrix(table, samples):
        raise _unclear(
            table,
            "the rows look like an adjacency or incidence matrix, which shoal.Graph takes only as a square "
            "SciPy array; list its entries as rows of source, target and weight",
        )
    if pair := _id_pair(table, pairs[:_MOST_COLUMNS], candidates, samples):
        return _with_datasets(pair, pairs)
    _check_lists_edges(table, candidates, samples)
    if doubt := _against_position(candidates, samples):
        raise _unclear(table, doubt, *_readings(candidates, samples))
    return _by_position(table, *candidates[:2])


def _by_position(table: Source, first: str, second: str) -> Ends:
    if second in table.reading.folder_keys and end_named(first) is None and end_named(second) is None:
        reason = f"{second!r} comes from the names of folders, so its position says nothing"
        raise _unclear(table, reason, (second, first), (first, second))
    return _oriented(first, second)


def _is_row_index(name: str) -> bool:
    return _ROW_INDEX.fullmatch(folded(name)) is not None


def _without_bookkeeping(names: list[str]) -> list[str]:
    """Without row labels, an unused weight and the columns of `origin`, unless too few would be left."""
    own = names[:-2] if names[-2:] == ["file", "row"] else names
    kept = [name for name in own if not _is_row_index(name) and folded(name) != WEIGHT]
    return kept if len(kept) > 1 else names


def _needs_no_sample(pairs: list[Pair], free: list[str], candidates: list[str]) -> bool:
    """Whether the names alone show that the first pair holds the ends. `from` and `to` may also be dates."""
    pair = pairs[0]
    if pair.is_usual and pair.sides[0] != "from":
        return True
    if names_measure(pair.stem) or _is_dataset(pair):
        return False
    is_first = len(pairs) == 1 and set(free[:2]) == set(pair.names) and not _is_row_index(pair.source)
    return (is_first and not pair.is_usual) or all(
        name in pair.names or names_measure(words_of(name)) for name in candidates
    )


def _oriented(first: str, second: str) -> Ends:
    """One usual name still says which end it is."""
    is_reversed = (end_named(first), end_named(second)) in ((1, None), (None, 0), (1, 0))
    return ((second,), (first,)) if is_reversed else ((first,), (second,))


def _is_dataset(pair: Pair) -> bool:
    return pair.stem in (("source", "dataset"), ("dataset",))


def _with_datasets(ends: Pair, pairs: Sequence[Pair]) -> Ends:
    """A record's id is unique only in its dataset, if a pair of columns names one, as Splink's do."""
    datasets = [pair for pair in pairs if _is_dataset(pair) and pair.sides == ends.sides and pair != ends]
    parts = [*datasets, ends]
    return tuple(pair.source for pair in parts), tuple(pair.target for pair in parts)


def _may_be_end(name: str, samples: Samples) -> bool:
    words = words_of(name)
    return samples[name].may_be_ids and (
        _is_made_up(name) or words[:1] == ("id",) or not names_measure(words)
    )


def _is_made_up(name: str) -> bool:
    return _MADE_UP.fullmatch(folded(name)) is not None


def _id_pair(table: Source, pairs: list[Pair], candidates: list[str], samples: Samples) -> Pair | None:
    """The pair of names that holds the ids, among those that describe the two ends."""
    pairs = [
        pair
        for pair in pairs
        if not (names_measure(pair.stem) or _is_dataset(pair))
        and all(samples[name].form != "time" for name in pair.names)
        and (pair.is_usual or all(samples[name].form != "measure" for name in pair.names))
    ]
    if not pairs:
        return None
    if pairs[0].is_usual:
        pair = pairs[0]
        ids = [name for name in candidates if name not in pair.names and _may_be_end(name, samples)]
        if len(ids) > 1 and samples[pair.source].starts_periods(samples[pair.target]):
            raise _unclear(table, f"{pair.source!r} and {pair.target!r} may be times", ids[:2], pair.names)
        return pair
    best = [it for it in pairs if it.is_plain] or [it for it in pairs if names_id(it.stem)] or pairs
    pair, position = best[0], min(map(table.names.index, best[0].names))
    rivals = [other.names for other in best[1:]]
    if not pair.is_plain:
        # from_bank_id does not outrank an earlier from_account, but from_bank_name only describes it.
        earlier = [name for name in candidates if table.names.index(name) < position]
        rivals += [it.names for it in pairs if it.source in earlier and it.stem[:1] != pair.stem[:1]]
        ids = [name for name in earlier if _may_be_end(name, samples)]
        ids = [name for name in ids if names_id(words_of(name)) or not names_id(pair.stem)]
        rivals += [(ids[0], ids[1])] if len(ids) > 1 else []
    elif _is_row_index(pair.source):
        # recordlinkage keeps its pairs in the index, beside scores. Other frames keep mere row labels there.
        others = [name for name in candidates if name not in pair.names and _may_be_end(name, samples)]
        rivals += combinations([name for name in others if not samples[name].is_binary], 2)
    if rivals:
        reason = f"they may be {' and '.join(map(repr, pair.names))}, or {' and '.join(map(repr, rivals[0]))}"
        raise _unclear(table, reason, pair.names, rivals[0])
    return pair


def _is_matrix(table: Source, samples: Samples) -> bool:
    (first, labels), *rest = samples.items()
    if any(column.form == "text" for _, column in rest):
        return False
    if labels.cells[1:] and all(name == cell for (name, _), cell in zip(rest, labels.cells, strict=False)):
        return True
    if len(rest) > 2 and _is_row_index(first) and labels.form == "text" and not pairs_in(table.names):
        return True
    is_binary = all(column.is_binary for _, column in rest)
    return is_binary and len(labels.cells) > 2 and (len(rest) > 2 or labels.form == "text")


def _check_lists_edges(table: Source, names: list[str], samples: Samples) -> None:
    """Refuse the usual tables whose rows are no edges."""
    first, second = samples[names[0]], samples[names[1]]
    if not first.cells or len(names) == 2:
        return
    if not table.reading.named and _are_neighbor_lists([samples[name] for name in names]):
        reason = (
            "the rows differ in length; pass --format adjlist (format= in Python) if they list neighbours"
        )
        raise _unclear(table, reason, names[:2])
    if any(it.values and all(map(_CYTOSCAPE_EDGE.fullmatch, it.values)) for it in samples.values()):
        reason = "Cytoscape's edge table has both ends in one cell; export the network as SIF or GraphML"
        raise _unclear(table, reason)
    if cluster := next((name for name in names if "cluster" in words_of(name)), None):
        records = [name for name in names if name != cluster and _may_be_end(name, samples)]
        reason = (
            f"the rows may be records with their {cluster!r}, so add --kinds record,cluster "
            "(kinds=('record', 'cluster') in Python) to keep record 1 and cluster 1 apart"
        )
        raise _unclear(table, reason, *((name, cluster) for name in records[:1]))
    if folded(names[0]) == "id" and first.is_key and first.form != second.form:
        links = [name for name in names[2:] if samples[name].form == first.form and names_id(words_of(name))]
        reason = f"{names[0]!r} seems to identify the rows, like those of a table of vertices"
        raise _unclear(table, reason, *((names[0], name) for name in links[:2]))


def _against_position(names: list[str], samples: Samples) -> str | None:
    """Why the first two columns may not be the ends, or None if nothing else is plausible."""
    first, second = samples[names[0]], samples[names[1]]
    if not first.cells or len(names) == 2:
        return None
    for name in names[:2]:
        if samples[name].form != "empty" and not _may_be_end(name, samples) and not first.shares_ids(second):
            return f"{name!r} does not seem to hold ids"
    later = [name for name in names[2:] if _may_be_end(name, samples)]
    if rival := next((name for name in later if _is_rival(name, first, second, samples[name])), None):
        return f"{rival!r} may be an end as well as {names[0]!r} or {names[1]!r}"
    for one, other in combinations(later, 2):
        if samples[one].form == "text" and samples[one].shares_ids(samples[other]):
            return f"{one!r} and {other!r} have values in common"
    return None


def _are_neighbor_lists(columns: Sequence[ColumnSample]) -> bool:
    filled = [it for it in columns if it.values]
    is_ragged = len(filled) > 3 and None in filled[-1].cells
    return is_ragged and all(it.form == "integer" for it in filled)


def _is_rival(name: str, first: ColumnSample, second: ColumnSample, later: ColumnSample) -> bool:
    """Whether a later column, which may hold ids, could take the place of one of the first two."""
    if end_named(name) is not None or later.shares_ids(first) or later.shares_ids(second):
        return True
    if first.shares_ids(second) or later.form == "whole":
        return False
    if names_id(words_of(name)):
        return True
    if later.form == "text" and "text" in (first.form, second.form):
        return True  # as in a list of subject, predicate and object
    # There are fewer predicates than objects, but more items than ratings.
    if (first.form, second.form, later.form) == ("integer", "text", "integer") and (
        len(later.values) > len(second.values) or min(map(len, later.values)) >= TELLING_DIGITS
    ):
        return True
    likeness = max(later.likeness(first), later.likeness(second))
    if (
        not _is_made_up(name)
        and len(later.values) > _FEW_VALUES
        and likeness > max(0.5, first.likeness(second))
    ):
        return True
    if len(later.values) > _FEW_VALUES and _has_odd_one_out(first, second, later):
        return True
    # The first column may identify the rows, as the id of a payment does.
    if not first.is_key or len(first.cells) < 2:
        return False
    if _is_made_up(name):
        return len(first.cells) > 2 and later.overlaps(second) and not first.overlaps(second)
    if later.form == "integer" and second.form == "text":
        return False
    return later.overlaps(second) or not first.overlaps(second)


def _has_odd_one_out(first: ColumnSample, second: ColumnSample, later: ColumnSample) -> bool:
    """As in `time i j`, `index i j` and `head relation tail`. Weights are often like the ids by chance."""
    if len(first.values) <= _FEW_VALUES:
        return False
    if later.likeness(second) > max(0.5, first.likeness(second)):
        return first.is_counter or not first.overlaps(second)
    return later.likeness(first) > 0.5 and 3 * len(second.values) < len(first.values)


def _readings(names: list[str], samples: Samples) -> list[tuple[str, str]]:
    """The pairs of columns to offer, best first."""

    def merit(pair: tuple[str, str]) -> tuple[float, ...]:
        one, other = samples[pair[0]], samples[pair[1]]
        numbers_rows = one.is_key and one.form == "integer"
        variety = min(len(one.values), len(other.values))  # there are fewer predicates than ends
        return one.shares_ids(other), one.form == other.form, not numbers_rows, one.likeness(other), variety

    ids = [name for name in names if _may_be_end(name, samples)]
    return sorted(combinations(ids, 2), key=merit, reverse=True)[:_MOST_READINGS]


def _other_end(
    table: Source, free: list[str], sources: tuple[str, ...], targets: tuple[str, ...], gather: Gather
) -> tuple[str, ...]:
    """The end that the user has not named."""
    given, end = (sources, 1) if sources else (targets, 0)
    partners = {
        name: other
        for pair in reversed(pairs_in(table.names))
        for name, other in (pair.names, pair.names[::-1])
        if other in free
    }
    if all(name in partners for name in given):
        return tuple(partners[name] for name in given)
    names = [name for name in free if end_named(name) == end] or _without_bookkeeping(free)[:_MOST_COLUMNS]
    if len(names) > 1:
        samples = sample_columns(table, names, gather)
        # In a file with no header, numbers after the first two columns are weights and times.
        is_list = not table.reading.named and given[0] in table.names[:2]
        if not (is_list and all(samples[name].form != "text" for name in names[1:])):
            names = [name for name in names if _may_be_end(name, samples)] or names
            if len(names) > 1:
                reason = f"the other end may be {names[0]!r} or {names[1]!r}"
                raise _unclear(table, reason, (given[0], names[0]) if sources else (names[0], given[0]))
    return (names[0],)


def _unclear(table: Source, reason: str, *readings: Sequence[str]) -> InputError:
    """Each plausible reading is shown, since people paste a lone example without a thought."""
    examples = " or ".join(
        f"--source {shlex.quote(source)} --target {shlex.quote(target)} "
        f"(source={source!r}, target={target!r} in Python)"
        for source, target in readings
    )
    return InputError(
        f"cannot tell which columns of {table.label} are the ends of the edges: {reason}. Its columns are "
        f"{_listing(table)}. If two of them are the ends, name them"
        + (f", as in {examples}" if readings else " with --source and --target (source=, target= in Python)")
    )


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
        if (pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))
        and not (names_id(words_of(name)) or _is_row_index(name) or name == "row")
    ]
    named = [it for it in types if names_measure(words_of(it)) and not pa.types.is_temporal(types[it])]
    return sorted(
        dict.fromkeys([*numbers, *named]),
        key=lambda it: (it not in numbers, not names_weight(words_of(it)), it not in named),
    )


def id_columns(table: Source, key: Key, like: tuple[str, ...] = ()) -> tuple[str, ...]:
    """`like` are the edges' source columns, whose names the vertices may share."""
    if key != "id":
        return _resolve(table, key)
    if len(like) > 1 and all(name in table.names for name in like):
        return like
    # Splink's records have `unique_id` where its pairs have `unique_id_l`.
    stems = tuple(name.removesuffix("_l") for name in like)
    if stems != like and all(name in table.names for name in stems):
        return stems
    for name in VERTEX:
        if found := _resolve_if_there(table, name):
            return found
    if len(declared := tuple(filter(neo4j_field, table.names))) == 1:
        return declared
    if not table.names or (table.reading.named and len(table.names) > 1):
        raise InputError(f"{table.label} has no column 'id', only {_listing(table)}: name it with id= (--id)")
    return (table.names[0],)


def _resolve(table: Source, key: Key | Weight) -> tuple[str, ...]:
    for name in names_in(key):
        if not matching(name, table.names):
            raise InputError(f"{table.label} has no column {name!r}, only {_listing(table)}")
    return tuple(_resolve_if_there(table, name)[0] for name in names_in(key))


def _resolve_if_there(table: Source, name: str) -> tuple[str, ...]:
    found = matching(name, table.names)
    if len(found) > 1 or (found and table.names.count(found[0]) > 1):
        raise InputError(f"{table.label} has more than one column that could be {name!r}: {_listing(table)}")
    return tuple(found)


def _listing(table: Source) -> str:
    more = len(table.names) - _MOST_COLUMNS
    listed = ", ".join(map(repr, table.names[:_MOST_COLUMNS])) or "no columns"
    return f"{listed} and {more:,} more" if more > 0 else listed
