"""How a delimited file is laid out, from a sample of it and the user's options."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from shoal.errors import InputError
from shoal.formats.arrow.casts import SURE_POINT
from shoal.formats.arrow.column_names import distinct_names, folded
from shoal.formats.csv.count_line import has_count_line
from shoal.formats.csv.header import MISSING, Top, filled_width, find_top
from shoal.formats.csv.punctuation import SAMPLE_ROWS, find_decimal, find_delimiter, is_number, shows_point
from shoal.formats.csv.ruled import is_drawn
from shoal.formats.options import ReadOptions, Role
from shoal.formats.text.decoding import NOT_UTF8, Text
from shoal.formats.text.rows import BLANKS, Dialect, SampledRow, sample_lines

_HEADER_ADVICE = "pass --header if it names the columns, or --no-header if not (header= in Python)"
DECIMAL_ADVICE = "name the decimal mark with --decimal (decimal= in Python)"
_MARKED_ID = re.compile(r"[#%]\w+")
#: The option `header` is for the edges, so it cannot settle a list of vertices.
_ID_ADVICE = "if it is a header, name the id column with --id (id= in Python); if not, add a header with `id`"
#: What pandas calls its row index when it reads one back. A graph does not take this column for an end.
_ROW_INDEX = "Unnamed: 0"
#: The columns of a list such as `a -> b`.
_ARROW_NAMES = ["source", "arrow", "target"]


@dataclass(frozen=True)
class CsvLayout:
    delimiter: str
    decimal: str
    names: list[str]
    #: The offset of the header, or else of the line after any titles.
    start: int = 0
    #: The text has neither a header nor rows.
    is_blank: bool = False
    header: list[str] | None = None
    header_guessed: bool = False
    #: The first row is text above text, and was taken for data.
    header_doubted: bool = False
    titles: int = 0
    #: A rule stands under the header, so lines such as `---+---` and `(2 rows)` are no rows.
    is_ruled: bool = False
    #: The first column holds numbers, so a line that starts with a comment mark is no row.
    numbered: bool = True
    #: Ids such as #python stand in the second column, so a marked line may be a row.
    has_marked_ids: bool = False
    #: Whether each cell of the header is in quotes.
    header_quotes: Sequence[bool] = ()
    #: `""` is empty text. It is null in a file that quotes every field, and so has no other way to write one.
    has_empty_text: bool = False
    #: A row with only `""` in it is kept.
    has_null_rows: bool = False
    #: The option or the numbers show the decimal mark, so 1,200 beside a point is 1200.
    is_decimal_sure: bool = False
    #: Warnings with their offsets.
    doubts: Sequence[tuple[int, str]] = ()

    @property
    def notation(self) -> str:
        """The decimal mark as `casts` takes it."""
        return SURE_POINT if self.decimal == "." and self.is_decimal_sure else self.decimal

    @property
    def named(self) -> bool:
        return bool(self.header) or self.names[:3] == _ARROW_NAMES


def find_layout(
    text: Text, format: str | None, options: ReadOptions, role: Role, expected: Sequence[str]
) -> CsvLayout:
    delimiter = options.delimiter or (BLANKS if format == "edgelist" else find_delimiter(text, format, role))
    expected = [*expected, *(options.names or ()), *(options.types or ())]
    lines = _sample(text, delimiter, expected)
    if not lines:
        names = options.names or distinct_names([""] * (2 if role == "edges" else 1))
        return CsvLayout(delimiter, options.decimal or ".", list(names), is_blank=True, numbered=False)

    doubts = []
    titles, has_header = _top(text, lines, delimiter, options, expected)
    if ruled := _without_rules(text, lines, delimiter, options, expected):
        (lines, titles), has_header = ruled, True
    elif options.header is not False and (named := _with_row_names(text, lines, titles, has_header, options)):
        titles, has_header = lines.index(named[0]), True
        lines[titles] = named[1]
    elif role == "edges" and options.header is None and not has_header:
        titles += has_count_line(text, lines[titles:], delimiter)
    guessed = has_header is None and role == "table" and delimiter != BLANKS and not options.names
    doubted = has_header is None and not guessed
    if doubted:
        if titles and role == "edges":
            _refuse_possible_header(text, lines[titles], lines[titles + 1 :])
        titles = 0
        if not options.names and not lines[0].marked:
            shown = ", ".join(map(repr, lines[0].cells[:3]))
            taken = {"edges": "an edge", "vertices": "a vertex", "table": "data"}[role]
            advice = _ID_ADVICE if role == "vertices" else _HEADER_ADVICE
            doubts.append((lines[0].offset, f"the first row ({shown}) is read as {taken}; {advice}"))
    header = lines[titles] if has_header or guessed else None
    data = lines[titles + bool(header) :]
    if header and any("\udc80" <= letter <= "\udcff" for cell in header.cells for letter in cell):
        raise text.error(header.offset, NOT_UTF8)

    unmarked = [line for line in data if not line.marked] or data
    if header and role == "edges" and options.header is None and len(unmarked) > 2:
        _refuse_units(text, header, unmarked[0], unmarked[1:])
    numbered = all(is_number(line.cells[0]) for line in unmarked if line.cells[0])
    values = [
        (line, cell) for line in data for cell in line.cells[2 if role == "edges" and not header else 0 :]
    ]
    decimal, unclear = find_decimal((cell for _, cell in values), delimiter)
    if unclear and not options.decimal:
        offset = next(line.offset for line, cell in values if cell == unclear)
        problem = f"{unclear} may be a fraction or thousands, and is left as text"
        doubts.append((offset, f"{problem}; {DECIMAL_ADVICE}"))
    quotes_all = all(all(line.quoted) for line in lines[titles:] if not line.marked)
    return CsvLayout(
        delimiter,
        options.decimal or decimal,
        _names(text, header, unmarked, options.names, delimiter),
        start=lines[titles].offset if header or titles else 0,
        header=header.cells if header else None,
        header_guessed=guessed,
        header_doubted=doubted,
        titles=titles,
        is_ruled=bool(ruled),
        numbered=numbered,
        has_marked_ids=any(_MARKED_ID.fullmatch(cell) for line in data for cell in line.cells[1:2]),
        header_quotes=list(map(bool, header.quoted)) if header else (),
        has_empty_text=not quotes_all,
        has_null_rows=role == "table" and not quotes_all,
        is_decimal_sure=bool(options.decimal) or shows_point(cell for _, cell in values),
        doubts=doubts,
    )


def _without_rules(
    text: Text, lines: list[SampledRow], delimiter: str, options: ReadOptions, expected: Sequence[str]
) -> tuple[list[SampledRow], int] | None:
    """The rows and the position of their header, if a rule stands directly under it."""
    kept = [
        at for at, line in enumerate(lines) if any(line.quoted) or not is_drawn(delimiter.join(line.cells))
    ]
    if options.header is False or len(kept) in (0, len(lines)):
        return None
    rows = [lines[at] for at in kept]
    titles, has_header = _top(text, rows, delimiter, options, expected)
    below = kept[titles] + 1
    is_header = has_header or not any(map(is_number, rows[titles].cells))
    return (rows, titles) if is_header and below < len(lines) and below not in kept else None


def _refuse_possible_header(text: Text, first: SampledRow, below: Sequence[SampledRow]) -> None:
    """A title would pass for an edge with one end, and dropping that would make an edge of the header."""
    if below and not any(cell in line.cells[:2] for cell in first.cells[:2] for line in below):
        above = text.line_at(first.offset) - 1
        raise text.error(
            first.offset,
            f"this row ({', '.join(map(repr, first.cells[:3]))}) may be a header below a title; "
            f"{_HEADER_ADVICE}, and --skip-rows {above} (skip_rows=) to leave out the title",
        )


def _refuse_units(text: Text, header: SampledRow, first: SampledRow, below: Sequence[SampledRow]) -> None:
    """A second row of the header, as with units, would add a vertex."""
    ends = first.cells[:2]
    if any(map(is_number, first.cells)) or not all(ends) or any(end.lower() in MISSING for end in ends):
        return
    if any(cell in line.cells for cell in ends for line in below):
        return
    columns = zip(first.cells, *(line.cells for line in below), strict=False)
    numbers = sum(bool(cell) and all(map(is_number, rest)) for cell, *rest in columns)
    if numbers > 2 or (numbers and not any(map(str.isalnum, "".join(ends)))):
        line = text.line_at(first.offset)
        raise text.error(
            first.offset,
            f"this row ({', '.join(map(repr, first.cells[:3]))}) may give the columns' units; pass "
            f"--header if it is an edge, or else --skip-rows {line} --names {','.join(header.cells)} "
            "(header=, or skip_rows= and names=, in Python)",
        )


def _with_row_names(
    text: Text, lines: list[SampledRow], titles: int, has_header: bool | None, options: ReadOptions
) -> tuple[SampledRow, SampledRow] | None:
    """The header as it is written and with a cell for the row names, which R's write.table leaves out."""
    position = titles if has_header or not titles else titles - 1
    header, rows = lines[position], [line for line in lines[position + 1 :] if not line.marked]
    if {len(line.cells) for line in rows} != {len(header.cells) + 1} or any(map(is_number, header.cells)):
        return None
    labels = [line.cells[0] for line in rows]
    if len(header.cells) < 2 or len(set(labels)) < len(labels) or not any(line.cells[-1] for line in rows):
        return None
    is_quoted = bool(header.quoted) and all(header.quoted) and all(line.quoted[0] for line in rows)
    is_counted = labels == [str(number) for number in range(1, len(rows) + 1)]
    if is_quoted or (is_counted and has_header and not is_number(rows[0].cells[1])):
        return header, header._replace(cells=["", *header.cells], quoted=[False, *header.quoted])
    is_numbered = has_header and len(rows) > 1 and all(map(str.isdecimal, labels))
    if (is_numbered or (is_counted and len(rows) > 2)) and not options.names:
        line = text.line_at(header.offset)
        raise text.error(
            header.offset,
            "this row has one field fewer than those below, which may start with row names or ids; pass "
            f"--skip-rows {line} and name every column, as in --names {','.join(['row', *header.cells])} "
            "(skip_rows= and names= in Python)",
        )
    return None


def _sample(text: Text, delimiter: str, expected: Sequence[str]) -> list[SampledRow]:
    """The first rows, with those marked lines that may be rows or a header."""
    wanted = {folded(name) for name in expected} - {""}
    lines: list[SampledRow] = []
    plain: list[SampledRow] = []
    for line in sample_lines(text, Dialect(delimiter, keep_marked=True)):
        if line.marked and not plain and len(wanted) > 1 and wanted <= set(map(folded, line.cells)):
            line = _uncommented(line, delimiter)
        if not line.marked:
            plain.append(line)
        if not line.marked or (delimiter != BLANKS and line.cells[0][1:2] != " "):
            lines.append(line)
        if len(plain) == SAMPLE_ROWS or len(lines) > 50 * SAMPLE_ROWS:
            break
    width = max((len(line.cells) for line in plain or lines), default=0)
    return [line for line in lines if not line.marked or min(2, width) <= len(line.cells) <= width]


def _uncommented(line: SampledRow, delimiter: str) -> SampledRow:
    first = line.cells[0].lstrip("#% ")
    return SampledRow(
        line.offset, [first, *line.cells[1:]] if first or delimiter != BLANKS else line.cells[1:], False
    )


def _top(
    text: Text, lines: list[SampledRow], delimiter: str, options: ReadOptions, expected: Sequence[str]
) -> Top:
    if options.header is False:
        return Top(0, False)
    head = b"".join(b" " * offset + data for offset, data in islice(text.chunks(sampling=True), 1))

    def top_from(first: int) -> Top:
        rest = lines[first:]
        gaps = [_follows_empty_line(head[max(0, line.offset - 256) : line.offset]) for line in rest]
        titles, header = find_top([line.cells for line in rest], expected, delimiter == BLANKS, gaps)
        return Top(first + titles, header)

    # Marked lines at the top are comments if there is a header below them. The last may itself be one.
    marked = next((position for position, line in enumerate(lines) if not line.marked), 0)
    top = top_from(marked)
    if marked and not top.header:
        if (from_last_marked := top_from(marked - 1)).header:
            return from_last_marked
        if not options.header:
            return Top(0, top.header)
    return Top(top.titles, True) if options.header else top


def _follows_empty_line(before: bytes) -> bool:
    lines = before.rstrip(b" \t").splitlines()
    return bool(lines) and not lines[-1].strip(b' \t,;"')


def _names(
    text: Text,
    header: SampledRow | None,
    data: Sequence[SampledRow],
    given: Sequence[str] | None,
    delimiter: str,
) -> list[str]:
    width = max((filled_width(line.cells) for line in data), default=0)
    if header:
        # Rows longer than their header are refused when they are read.
        width = max(filled_width(header.cells), min(width, len(header.cells)))
    elif width == 1 and delimiter != BLANKS:
        width = min(2, len(data[0].cells))
    if not given:
        if header:
            return distinct_names([header.cells[0] or _ROW_INDEX, *header.cells[1:width]])
        if width > 2 and all(line.cells[1:2] == ["->"] for line in data):
            return distinct_names([*_ARROW_NAMES, "weight", *[""] * width][:width])
        return distinct_names([""] * width)
    if len(given) < width or len(given) > max(len(line.cells) for line in ([header] if header else data)):
        raise InputError(f"{text.label} has {width} columns, but {len(given)} names were given")
    return list(given)
