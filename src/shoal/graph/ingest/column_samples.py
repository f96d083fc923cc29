"""What the first rows of a table show about its columns."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from shoal.formats.source import Source
from shoal.runtime.lazy import LazyModule

if TYPE_CHECKING:
    from shoal.formats.csv import header, punctuation
else:
    header, punctuation = LazyModule("shoal.formats.csv.header"), LazyModule("shoal.formats.csv.punctuation")

#: Gives a value of each shard of the table, given that of this one. All shards must call it together.
Gather: TypeAlias = Callable[[Any], Sequence[Any]]
#: A "whole" number is written as 7.0 or 1,500. A "measure" is a fraction or a truth value.
Form: TypeAlias = Literal["integer", "whole", "text", "measure", "time", "empty"]

_INTEGER = re.compile(r"[+-]?\d+")
_WHOLE = re.compile(r"-?(\d+[.,]0+|[1-9]\d{0,2}(,\d{3})+|\d(\.\d+)?[eE]\+\d+)")
_MOMENT = re.compile(r"(1[89]|20)\d\d(\d\d){0,2}|1\d{9}(\d{3})?")
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d(:[\d.]+)?")
#: Shorter numbers in two columns often coincide by chance.
TELLING_DIGITS = 4


class ColumnSample:
    def __init__(self, cells: Sequence[str | None]) -> None:
        self.cells = cells
        filled = [cell for cell in cells if cell and cell.lower() not in header.MISSING]
        self.values = set(filled)
        #: That of most values, so that one bad weight does not turn its column into ids.
        self.form: Form = Counter(map(_form, filled)).most_common(1)[0][0] if filled else "empty"
        #: No value repeats, as in a column that identifies the rows.
        self.is_key = len(self.values) == len(cells)

    @property
    def may_be_ids(self) -> bool:
        return self.form in ("integer", "whole", "text")

    @property
    def is_binary(self) -> bool:
        return bool(self.values) and self.values <= {"0", "1", "0.0", "1.0"}

    @property
    def is_counter(self) -> bool:
        return list(self.cells) == [str(row) for row in range(len(self.cells))]

    def starts_periods(self, ends: "ColumnSample") -> bool:
        """Whether these and `ends` may be the years, days or seconds at which something began and ended."""
        periods = [(start, end) for start, end in zip(self.cells, ends.cells, strict=True) if start and end]
        return bool(periods) and all(
            _MOMENT.fullmatch(start) and len(start) == len(end) and start <= end for start, end in periods
        )

    def likeness(self, other: "ColumnSample") -> float:
        """Jaccard's index of the values."""
        return len(self.values & other.values) / max(1, len(self.values | other.values))

    def overlaps(self, other: "ColumnSample") -> bool:
        return not self.values.isdisjoint(other.values)

    def shares_ids(self, other: "ColumnSample") -> bool:
        """Whether the two have more values in common than chance would explain."""
        shared = [
            value
            for value in self.values & other.values
            if len(value) >= TELLING_DIGITS or not punctuation.is_number(value)
        ]
        is_many = 5 * len(shared) >= max(1, min(len(self.values), len(other.values)))
        return is_many and self.may_be_ids and other.may_be_ids


Samples: TypeAlias = dict[str, ColumnSample]


def _form(cell: str) -> Form:
    if _INTEGER.fullmatch(cell):
        return "integer"
    if _WHOLE.fullmatch(cell):
        return "whole"
    if header.is_date(cell) or _TIME_OF_DAY.fullmatch(cell):
        return "time"
    # Addresses, such as 10.0.0.1, are ids.
    is_fraction = punctuation.is_number(cell) and cell.count(".") < 2
    return "measure" if is_fraction or cell.lower() in ("true", "false") else "text"


def sample_columns(table: Source, names: Sequence[str], gather: Gather) -> Samples:
    """The same for every shard, so that all choose the same columns."""
    rows = [row for some in gather(table.first_rows(names, punctuation.SAMPLE_ROWS)) for row in some][
        : punctuation.SAMPLE_ROWS
    ]
    return {name: ColumnSample([row[position] for row in rows]) for position, name in enumerate(names)}
