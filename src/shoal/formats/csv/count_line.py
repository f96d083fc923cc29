"""A first line that counts the vertices and edges, as lists from contests and textbooks have."""

from collections.abc import Sequence

from shoal.formats.text.decoding import Text
from shoal.formats.text.rows import BLANKS, Dialect, SampledRow, scan_rows

#: With fewer edges, the first row of a plain list may match them by chance.
_SURE_EDGES = 100
_LEAST_BYTES_PER_EDGE = 4


def has_count_line(text: Text, lines: Sequence[SampledRow], delimiter: str) -> bool:
    """Whether the first of the sampled `lines` is `n m`, `n n m` or `m`, above m edges among n vertices."""
    first, rows = lines[0], [line.cells for line in lines[1:] if not line.marked]
    ends = [cell for cells in rows for cell in cells[:2]]
    if not rows or len(first.cells) > 3 or not all(map(_is_count, first.cells)):
        return False
    *sizes, edges = map(int, first.cells)
    if sizes and (len(set(sizes)) > 1 or len(set(ends)) > sizes[0]):
        return False
    if sizes and any(int(end) > sizes[0] for end in filter(_is_count, ends)):
        return False
    is_like_an_edge = any(len(cells) <= len(first.cells) for cells in rows)
    if is_like_an_edge and (delimiter != BLANKS or not sizes or edges < 2):
        return False
    # The rows are counted only if the number is plausible, since that costs a pass.
    if edges < len(rows) or not (text.file.compression or _LEAST_BYTES_PER_EDGE * edges <= text.file.size):
        return False
    if sum(scan_rows(text, Dialect(delimiter), lines[1].offset, len)) != edges:
        return False
    if is_like_an_edge and edges < _SURE_EDGES:
        line = text.line_at(first.offset)
        raise text.error(
            first.offset,
            f"`{' '.join(first.cells)}` may be an edge, or the counts of the vertices and of the {edges} "
            f"edges below; pass --skip-rows {line} to skip it, or --no-header to keep it "
            f"(skip_rows={line} or header=False in Python)",
        )
    return True


def _is_count(cell: str) -> bool:
    return cell.isascii() and cell.isdecimal() and len(cell) < 20
