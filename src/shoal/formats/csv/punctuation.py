"""Which delimiter and decimal mark a sample of text uses."""

import re
from collections.abc import Iterable, Sequence
from contextlib import closing

from shoal.formats.csv.ruled import is_drawn
from shoal.formats.options import Role
from shoal.formats.text.decoding import Quoting, Text
from shoal.formats.text.rows import BLANKS

SAMPLE_ROWS = 200
#: As a decimal mark: nothing shows yet which is used.
EITHER_MARK = ".,"

_HIVE_DELIMITER = "\x01"
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d+)*[.]?|[.,]\d+)([eE][+-]?\d+)?", re.ASCII)
_FRACTIONS = {
    ",": re.compile(r"[+-]?(\d+|\d{1,3}([.\s]\d{3})+),\d+([eE][+-]?\d+)?"),
    ".": re.compile(r"[+-]?(\d*|\d{1,3}(,\d{3})+)\.\d+([eE][+-]?\d+)?"),
}
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def find_delimiter(text: Text, format: str | None, role: Role) -> str:
    """`format` is "csv", "tsv", or None where the file's name says nothing."""
    lines = _first_lines(text)
    usual = {"csv": ",", "tsv": "\t"}.get(format or "", BLANKS)
    body = lines[len(lines) // 2 :]  # clear of any title
    blank_widths = {len(line.split()) for line in body}
    blanks_fit = len(blank_widths) == 1 and blank_widths != {1}

    def fits(mark: str) -> bool:
        if all(mark in line for line in body):
            return True
        is_common = 2 * sum(mark in line for line in lines) >= len(lines)
        return is_common and (mark == usual or not blanks_fit)

    if not lines or (usual == "\t" and (fits("\t") or role != "edges")):
        return usual
    if all(_HIVE_DELIMITER in line for line in lines) and not format:
        return _HIVE_DELIMITER
    if all(line[0] == line[-1] == "|" for line in lines):  # a frame, as in Markdown
        return "|"
    marks = [mark for mark in "\t;," if fits(mark)]
    if "\t" in marks and all(line.partition("\t")[0].endswith((",", ";")) for line in body):
        marks.remove("\t")
    rivals = [mark for mark in marks if mark != ","] + ([None] if blanks_fit and not format else [])
    if "," in marks and any(_commas_are_in_numbers(body, rival) for rival in rivals):
        marks.remove(",")
    if marks:
        mark = max(marks, key=lambda mark: _evidence(mark, lines, body))
        return BLANKS if mark == "\t" and not format and not _needs_tabs(lines) else mark
    blanks_fit = blanks_fit and all(len(line.split()) > 1 and " | " not in line for line in lines)
    if not blanks_fit and _has_double_colons(lines, role):
        return "::"
    if fits("|") and not blanks_fit:
        return "|"
    if format:
        return BLANKS if role == "edges" and blanks_fit else usual
    is_list_of_names = role == "vertices" and not all(is_number(line.split()[0]) for line in body)
    return "\t" if is_list_of_names and len({len(line.split()) for line in lines}) > 1 else BLANKS


def _first_lines(text: Text) -> list[str]:
    """Lines that are not comments, each quoted field reduced to a letter."""
    lines: list[str] = []
    marked: list[str] = []
    with closing(text.chunks(sampling=True)) as chunks:
        for chunk in chunks:
            uncommented = re.sub(r"(?m)^[#%] [^\r\n]*", "", chunk.data.decode(errors="replace"))
            for line in re.split(r"[\r\n]+", _without_quoted(uncommented, text.quoting)):
                if line.strip() and not is_drawn(line):
                    (marked if line.lstrip()[0] in "#%" else lines).append(line.strip(" "))
            if len(lines) > 1 or len(marked) > 50 * SAMPLE_ROWS:
                break
    return (lines or marked)[:SAMPLE_ROWS]


def _without_quoted(lines: str, quoting: Quoting) -> str:
    if not quoting.quote or quoting.quote not in lines:
        return lines
    quote, escape = re.escape(quoting.quote), re.escape(quoting.escape or quoting.quote)
    inside = f"[^{quote}]*" if escape == quote else rf"(?:[^{quote}{escape}]++|{escape}[\s\S])*+"
    return re.sub(rf"(?:^|(?<=[,;|\s])|(?<=::))(?:{quote}{inside}{quote})+(?=[,;|\s]|::)", "q", lines)


def _has_double_colons(lines: Sequence[str], role: Role) -> bool:
    """MovieLens puts `::` between fields. A single column may hold names such as std::map, or addresses."""
    counts = {line.count("::") for line in lines}
    is_numbered = all(line.partition("::")[0].isdecimal() for line in lines[1:] or lines)
    return len(counts) == 1 and (min(counts) > 0 if role == "edges" else min(counts) > 1 and is_numbered)


def _commas_are_in_numbers(lines: Sequence[str], delimiter: str | None) -> bool:
    return all(is_number(cell.strip()) for line in lines for cell in line.split(delimiter) if "," in cell)


def _evidence(mark: str, lines: Sequence[str], body: Sequence[str]) -> tuple[int, int, bool]:
    starts_with_numbers = all(is_number(line.partition(mark)[0].strip()) for line in body)
    return sum(mark in line for line in body), sum(mark in line for line in lines), starts_with_numbers


def _needs_tabs(lines: Sequence[str]) -> bool:
    """Whether tabs set off fields that hold spaces or are empty, rather than only line up columns."""
    rows = [[cell.strip() for cell in line.split("\t")] for line in lines if "\t" in line]
    if any(" " in cell and not all(map(is_number, cell.split())) for row in rows for cell in row):
        return True
    return len({len(row) for row in rows}) == 1 and len({tuple(map(bool, row)) for row in rows}) > 1


def shows_point(cells: Iterable[str]) -> bool:
    """Whether a value such as 2.5 proves that the point is a decimal mark."""
    return any(_FRACTIONS["."].fullmatch(cell) and not _MAYBE_THOUSANDS.fullmatch(cell) for cell in cells)


def find_decimal(cells: Iterable[str], delimiter: str) -> tuple[str, str | None]:
    """The decimal mark, and a value such as 1,234 if only such values speak against it."""
    fractions = [(mark, cell) for cell in cells for mark, form in _FRACTIONS.items() if form.fullmatch(cell)]
    proven = {mark for mark, cell in fractions if not _MAYBE_THOUSANDS.fullmatch(cell)}
    if proven:
        # Beside decimal points, a value such as 3,15 is more likely a list, unless semicolons delimit.
        return proven.pop() if len(proven) == 1 else EITHER_MARK if delimiter == ";" else ".", None
    if delimiter != ";":
        return ".", next((cell for mark, cell in fractions if mark == ","), None)
    if any(mark == "," for mark, _ in fractions):
        return ",", None
    return EITHER_MARK, None
