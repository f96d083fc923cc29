"""Whether the sampled values speak against the first two columns as the ends, and for which others."""

from collections.abc import Sequence
from itertools import combinations

from shoal.formats.name_pairs import (
    end_named,
    is_made_up,
    is_row_index,
    names_id,
    names_measure,
    pairs_in,
    words_of,
)
from shoal.formats.source import Source
from shoal.graph.ingest.column_samples import TELLING_DIGITS, ColumnSample, Samples

_MOST_READINGS = 3
#: So few small numbers, such as ratings, say nothing by being among the ids.
_FEW_VALUES = 10


def may_be_end(name: str, samples: Samples) -> bool:
    words = words_of(name)
    return samples[name].may_be_ids and (is_made_up(name) or words[:1] == ("id",) or not names_measure(words))


def is_matrix(table: Source, samples: Samples) -> bool:
    (first, labels), *rest = samples.items()
    if any(column.form == "text" for _, column in rest):
        return False
    if labels.cells[1:] and all(name == cell for (name, _), cell in zip(rest, labels.cells, strict=False)):
        return True
    if len(rest) > 2 and is_row_index(first) and labels.form == "text" and not pairs_in(table.names):
        return True
    is_binary = all(column.is_binary for _, column in rest)
    return is_binary and len(labels.cells) > 2 and (len(rest) > 2 or labels.form == "text")


def are_neighbor_lists(columns: Sequence[ColumnSample]) -> bool:
    filled = [column for column in columns if column.values]
    is_ragged = len(filled) > 3 and None in filled[-1].cells
    return is_ragged and all(column.form == "integer" for column in filled)


def doubt_of_position(names: list[str], samples: Samples) -> str | None:
    """Why the first two columns may not be the ends, or None if nothing else is plausible."""
    first, second = samples[names[0]], samples[names[1]]
    if not first.cells or len(names) == 2:
        return None
    for name in names[:2]:
        if samples[name].form != "empty" and not may_be_end(name, samples) and not first.shares_ids(second):
            return f"{name!r} does not seem to hold ids"
    later = [name for name in names[2:] if may_be_end(name, samples)]
    if rival := next((name for name in later if _is_rival(name, first, second, samples[name])), None):
        return f"{rival!r} may be an end as well as {names[0]!r} or {names[1]!r}"
    for one, other in combinations(later, 2):
        if samples[one].form == "text" and samples[one].shares_ids(samples[other]):
            return f"{one!r} and {other!r} have values in common"
    return None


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
        not is_made_up(name)
        and len(later.values) > _FEW_VALUES
        and likeness > max(0.5, first.likeness(second))
    ):
        return True
    if len(later.values) > _FEW_VALUES and _has_odd_one_out(first, second, later):
        return True
    # The first column may identify the rows, as the id of a payment does.
    if not first.is_key or len(first.cells) < 2:
        return False
    if is_made_up(name):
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


def likely_ends(names: list[str], samples: Samples) -> list[tuple[str, str]]:
    """The pairs of columns to offer, best first."""

    def merit(pair: tuple[str, str]) -> tuple[float, ...]:
        one, other = samples[pair[0]], samples[pair[1]]
        numbers_rows = one.is_key and one.form == "integer"
        variety = min(len(one.values), len(other.values))  # there are fewer predicates than ends
        return one.shares_ids(other), one.form == other.form, not numbers_rows, one.likeness(other), variety

    ids = [name for name in names if may_be_end(name, samples)]
    return sorted(combinations(ids, 2), key=merit, reverse=True)[:_MOST_READINGS]
