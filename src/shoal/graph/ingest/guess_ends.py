"""Which columns hold the ends of the edges, where the user has not said.

They are a pair of names wherever it stands, else the first two columns. A guess is made only if no other
reading is plausible, since the wrong columns give a graph that looks right. Otherwise the error shows the
options that settle it.
"""

import re
import shlex
from collections.abc import Sequence
from itertools import combinations
from typing import TypeAlias

from shoal.errors import InputError, warn
from shoal.formats.arrow.column_names import folded
from shoal.formats.name_pairs import (
    WEIGHT,
    Pair,
    end_named,
    is_row_index,
    names_id,
    names_measure,
    pairs_in,
    words_of,
)
from shoal.formats.source import Source
from shoal.graph.ingest.column_samples import Gather, Samples, sample_columns
from shoal.graph.ingest.rival_columns import (
    are_neighbor_lists,
    doubt_of_position,
    is_matrix,
    likely_ends,
    may_be_end,
)

Ends: TypeAlias = tuple[tuple[str, ...], tuple[str, ...]]
#: Of a wide table, only so many columns are examined, and listed in an error.
_MOST_COLUMNS = 40
_CYTOSCAPE_EDGE = re.compile(r".+ \(.+\) .+")


def guess_both_ends(table: Source, free: list[str], gather: Gather) -> Ends:
    if table.reading.header_guessed:
        warn(
            f"the first row of {table.label} ({listed_columns(table)}) was taken as a header; "
            "if it is an edge, pass header=False (--no-header)"
        )
    # A frame that pandas has saved twice has two row indexes, which are no pair.
    pairs = [pair for pair in pairs_in(free) if pair.sides[0] or not is_row_index(pair.source)]
    candidates = _without_bookkeeping(free)
    if free[:2] == ["Unnamed: 0", "column1"]:  # pandas writes an index of two levels with two empty names
        pairs.append(Pair(free[0], free[1], ("0", "1"), ("unnamed",)))
    if pairs and _needs_no_sample(pairs, free, candidates):
        return _with_datasets(pairs[0], pairs)
    if len(free) == 2 or (len(candidates) == 2 and not is_row_index(free[0])):
        return _by_position(table, *candidates)
    paired = [name for pair in pairs[:_MOST_COLUMNS] for name in pair.names]
    samples = sample_columns(table, list(dict.fromkeys([*free[:_MOST_COLUMNS], *paired])), gather)
    candidates = [name for name in candidates if name in samples]
    if not any(pair.is_plain or pair.is_usual for pair in pairs) and is_matrix(table, samples):
        raise _unclear(
            table,
            "the rows look like an adjacency or incidence matrix, which shoal.Graph takes only as a square "
            "SciPy array; list its entries as rows of source, target and weight",
        )
    if pair := _id_pair(table, pairs[:_MOST_COLUMNS], candidates, samples):
        return _with_datasets(pair, pairs)
    _check_lists_edges(table, candidates, samples)
    if doubt := doubt_of_position(candidates, samples):
        raise _unclear(table, doubt, *likely_ends(candidates, samples))
    return _by_position(table, *candidates[:2])


def guess_other_end(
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
            names = [name for name in names if may_be_end(name, samples)] or names
            if len(names) > 1:
                reason = f"the other end may be {names[0]!r} or {names[1]!r}"
                raise _unclear(table, reason, (given[0], names[0]) if sources else (names[0], given[0]))
    return (names[0],)


def _by_position(table: Source, first: str, second: str) -> Ends:
    if second in table.reading.folder_keys and end_named(first) is None and end_named(second) is None:
        reason = f"{second!r} comes from the names of folders, so its position says nothing"
        raise _unclear(table, reason, (second, first), (first, second))
    return _oriented(first, second)


def _without_bookkeeping(names: list[str]) -> list[str]:
    """Without row labels, an unused weight and the columns of `origin`, unless too few would be left."""
    own = names[:-2] if names[-2:] == ["file", "row"] else names
    kept = [name for name in own if not is_row_index(name) and folded(name) != WEIGHT]
    return kept if len(kept) > 1 else names


def _needs_no_sample(pairs: list[Pair], free: list[str], candidates: list[str]) -> bool:
    """Whether the names alone show that the first pair holds the ends. `from` and `to` may also be dates."""
    pair = pairs[0]
    if pair.is_usual and pair.sides[0] != "from":
        return True
    if names_measure(pair.stem) or _is_dataset(pair):
        return False
    is_first = len(pairs) == 1 and set(free[:2]) == set(pair.names) and not is_row_index(pair.source)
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
        ids = [name for name in candidates if name not in pair.names and may_be_end(name, samples)]
        if len(ids) > 1 and samples[pair.source].starts_periods(samples[pair.target]):
            raise _unclear(table, f"{pair.source!r} and {pair.target!r} may be times", ids[:2], pair.names)
        return pair
    best = (
        [pair for pair in pairs if pair.is_plain] or [pair for pair in pairs if names_id(pair.stem)] or pairs
    )
    pair, position = best[0], min(map(table.names.index, best[0].names))
    rivals = [other.names for other in best[1:]]
    if not pair.is_plain:
        # from_bank_id does not outrank an earlier from_account, but from_bank_name only describes it.
        earlier = [name for name in candidates if table.names.index(name) < position]
        rivals += [
            other.names for other in pairs if other.source in earlier and other.stem[:1] != pair.stem[:1]
        ]
        ids = [name for name in earlier if may_be_end(name, samples)]
        ids = [name for name in ids if names_id(words_of(name)) or not names_id(pair.stem)]
        rivals += [(ids[0], ids[1])] if len(ids) > 1 else []
    elif is_row_index(pair.source):
        # recordlinkage keeps its pairs in the index, beside scores. Other frames keep mere row labels there.
        others = [name for name in candidates if name not in pair.names and may_be_end(name, samples)]
        rivals += combinations([name for name in others if not samples[name].is_binary], 2)
    if rivals:
        reason = f"they may be {' and '.join(map(repr, pair.names))}, or {' and '.join(map(repr, rivals[0]))}"
        raise _unclear(table, reason, pair.names, rivals[0])
    return pair


def _check_lists_edges(table: Source, names: list[str], samples: Samples) -> None:
    """Refuse the usual tables whose rows are no edges."""
    first, second = samples[names[0]], samples[names[1]]
    if not first.cells or len(names) == 2:
        return
    if not table.reading.named and are_neighbor_lists([samples[name] for name in names]):
        reason = (
            "the rows differ in length; pass --format adjlist (format= in Python) if they list neighbours"
        )
        raise _unclear(table, reason, names[:2])
    if any(
        sample.values and all(map(_CYTOSCAPE_EDGE.fullmatch, sample.values)) for sample in samples.values()
    ):
        reason = "Cytoscape's edge table has both ends in one cell; export the network as SIF or GraphML"
        raise _unclear(table, reason)
    if cluster := next((name for name in names if "cluster" in words_of(name)), None):
        records = [name for name in names if name != cluster and may_be_end(name, samples)]
        reason = (
            f"the rows may be records with their {cluster!r}, so add --kinds record,cluster "
            "(kinds=('record', 'cluster') in Python) to keep record 1 and cluster 1 apart"
        )
        raise _unclear(table, reason, *((name, cluster) for name in records[:1]))
    if folded(names[0]) == "id" and first.is_key and first.form != second.form:
        links = [name for name in names[2:] if samples[name].form == first.form and names_id(words_of(name))]
        reason = f"{names[0]!r} seems to identify the rows, like those of a table of vertices"
        raise _unclear(table, reason, *((names[0], name) for name in links[:2]))


def _unclear(table: Source, reason: str, *readings: Sequence[str]) -> InputError:
    """Each plausible reading is shown, since people paste a lone example without a thought."""
    examples = " or ".join(
        f"--source {shlex.quote(source)} --target {shlex.quote(target)} "
        f"(source={source!r}, target={target!r} in Python)"
        for source, target in readings
    )
    return InputError(
        f"cannot tell which columns of {table.label} are the ends of the edges: {reason}. Its columns are "
        f"{listed_columns(table)}. If two of them are the ends, name them"
        + (f", as in {examples}" if readings else " with --source and --target (source=, target= in Python)")
    )


def listed_columns(table: Source) -> str:
    more = len(table.names) - _MOST_COLUMNS
    listed = ", ".join(map(repr, table.names[:_MOST_COLUMNS])) or "no columns"
    return f"{listed} and {more:,} more" if more > 0 else listed
