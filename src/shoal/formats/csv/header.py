"""Which of a table's first rows are titles, which is its header, and where the data starts."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from shoal.formats.arrow.column_names import folded
from shoal.formats.csv.punctuation import is_number
from shoal.formats.name_pairs import Pair, is_usual, names_id, pairs_in, words_of

Cells = Sequence[str]

_MAX_TITLES = 10
#: A pair of names is sought among so many cells of a row.
_MAX_PAIRED = 256
MISSING = frozenset({"na", "n/a", "nan", "null", "none", "inf", "-inf", "infinity"})
_COMMON_WORDS = frozenset({"from", "to"})
_DATE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}([ T][\d:.+Z-]+)?")


class Top(NamedTuple):
    #: How many rows stand above the table.
    titles: int
    #: Whether the table's first row is a header; None if it is text above text and may be either.
    header: bool | None


def filled_width(cells: Cells) -> int:
    return max((position + 1 for position, cell in enumerate(cells) if cell), default=0)


def find_top(
    rows: Sequence[Cells], expected: Sequence[str], at_blanks: bool, after_gap: Sequence[bool]
) -> Top:
    """`after_gap` says of each row whether an empty line stands above it."""
    wanted = {folded(name) for name in expected} - {""}
    widths = Counter(filled_width(cells) for cells in rows[len(rows) // 2 :])
    width = max(widths, key=lambda width: (widths[width], width))

    def is_title(cells: Cells) -> bool:
        if is_number(cells[0]):
            return False
        if at_blanks:
            return len(cells) != width
        is_known = is_usual(cells[0]) or folded(cells[0]) in wanted
        return width > 1 and filled_width(cells) == 1 and not is_known

    for position, cells in enumerate(rows[: _MAX_TITLES + 1]):
        above, below = rows[:position], rows[position + 1 :]
        if _names_both_ends(cells, below, wanted) and (
            after_gap[position]
            or all(is_title(row) or sum(map(bool, row)) < sum(map(bool, cells)) for row in above)
            or _is_above_numbers(cells[:2], below)
        ):
            return Top(position, True)
        if is_number(cells[0]):
            break
    titles = next((position for position, cells in enumerate(rows) if not is_title(cells)), 0)
    titles = titles if titles <= _MAX_TITLES else 0
    first, below = rows[titles], rows[titles + 1 :]
    if _has_known_name(first, below, wanted) or _is_above_numbers(first, below):
        return Top(titles, True)
    if not any(map(_is_value, first)):
        return Top(titles, None)
    # With no header below it, a short row is a title only if it cannot be a row with a field missing.
    return Top(titles if all(is_number(cells[0]) for cells in rows[titles:]) else 0, False)


def is_date(cell: str) -> bool:
    return _DATE.fullmatch(cell) is not None


def _is_value(cell: str) -> bool:
    return is_number(cell) or is_date(cell)


def _is_above_numbers(cells: Cells, below: Sequence[Cells]) -> bool:
    if any(map(_is_value, cells)):
        return False
    # Text among numbered ids is an id too if it comes again, as `A` does below `root A`.
    has_id = any(cell in row[:2] for cell in cells[:2] if cell for row in below if row != cells)
    for position, name in enumerate(cells):
        if has_id and position < 2:
            continue
        column = [row[position] for row in below if row != cells and position < len(row) and row[position]]
        values = [cell for cell in column if cell.lower() not in MISSING]
        if name and name.lower() not in MISSING and values and all(map(_is_value, values)):
            return True
    return False


def _recurs(cells: Cells, below: Sequence[Cells]) -> bool:
    """Whether a cell is like the values below, as "node1" is above "node7"."""
    shapes = {re.sub(r"\d+", "0", cell) for row in below if row != cells for cell in row}
    return any(re.sub(r"\d+", "0", cell) in shapes for cell in cells if cell)


def _names_both_ends(cells: Cells, below: Sequence[Cells], wanted: set[str]) -> bool:
    names = {folded(cell) for cell in cells if not is_number(cell)}
    if len(wanted) > 1 and wanted <= names:
        return True
    return any(_is_no_edge(pair, cells, below) for pair in pairs_in(cells[:_MAX_PAIRED]))


def _is_no_edge(pair: Pair, cells: Cells, below: Sequence[Cells]) -> bool:
    """Ids come in pairs too, as `host_a` and `host_b` do."""
    if pair.is_usual:
        return True
    is_telling = len(pair.sides[0]) > 1 or names_id(pair.stem) or (pair.sides[0] == "l" and bool(pair.stem))
    if not is_telling:
        return False
    own = {word for name in pair.names for word in _letters(name)}
    positions = [cells.index(name) for name in pair.names]
    values = {row[at] for row in below if row != cells for at in positions if at < len(row)}
    # Values that are made of the same words, as `id_3` is below `id_1`, are more of the same ids.
    sides = {side for side in pair.sides if len(side) > 1}
    return not any(words and (own >= set(words) or words[0] in sides) for words in map(_letters, values))


def _letters(name: str) -> list[str]:
    return [word for word in words_of(name) if not word.isdecimal()]


def _has_known_name(cells: Cells, below: Sequence[Cells], wanted: set[str]) -> bool:
    names = {folded(cell) for cell in cells if not is_number(cell)}
    if names & wanted:
        return True
    # pandas numbers the columns that have no names.
    if list(cells) == [str(position) for position in range(len(cells))] and len(below) > 1:
        return not any(is_number(cell) for row in below if row != cells for cell in row[:2])
    # pandas and R leave the name of the row labels empty, and no edge has an empty source.
    if not cells[0] and len(cells) > 2 and below and all(row[0] for row in below if row != cells):
        are_positions = list(cells[1:]) == [str(position) for position in range(len(cells) - 1)]
        if are_positions or (len(names) > 2 and not _recurs(cells, below)):
            return True
    words = [cell for cell in cells[:2] if not is_number(cell)]
    has_usual = any(is_usual(cell) for cell in cells if folded(cell) not in _COMMON_WORDS)
    return has_usual and not is_number(cells[0]) and not _recurs(words, below)
