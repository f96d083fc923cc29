"""Where a text can be cut, so that each piece starts at a row and is read without the others."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

from shoal.formats.passes import near_files
from shoal.formats.text.decoding import Chunk, Quoting, Text, TextError
from shoal.formats.text.line_cuts import line_cuts
from shoal.formats.text.rows import BLANKS, Dialect, TextRows
from shoal.runtime.cancellation import check_cancelled

#: In place of an offset: the open row began before the piece, or the piece cannot be read that way.
_EARLIER, _MALFORMED = -1, -2


def pieces_of(text: Text, count: int, dialect: Dialect | None = None, top: int = 0) -> list[Text]:
    """At most `count` pieces, of lines or of a `dialect`'s rows. The first has the row at offset `top`."""
    start, stop = text.span.start, text.span.stop
    # Offsets do not count byte-order marks, of which each line may have one.
    first_cut = start + 4 * (max(top, text.top()) + 1)
    cuts = [cut for cut in line_cuts(text, count) if cut >= first_cut]
    if cuts and dialect and dialect.delimiter != BLANKS and text.quoting.quote:
        cuts = [cut for cut in _at_rows(text, dialect, cuts) if cut >= first_cut]
    return [text.piece(*span) for span in pairwise([start, *cuts, stop])]


def _at_rows(text: Text, dialect: Dialect, cuts: Sequence[int]) -> list[int]:
    """Move each cut that lies in a quoted field back to the start of its row.

    No look at the bytes around a cut can tell. But a line starts either inside such a field or outside,
    so the pieces are all read both ways at once, and the outcomes are then chained from the top.
    """
    pieces = [text.piece(*span) for span in pairwise([text.span.start, *cuts])]
    moved: list[int] = []
    open_row = None
    for cut, outcomes in zip(cuts, near_files(partial(_open_rows, dialect), pieces), strict=True):
        outcome = outcomes[open_row is not None]
        if outcome == _MALFORMED:
            break  # reading the rest as one piece gives the error that reading the whole would
        if outcome != _EARLIER:
            open_row = outcome
            moved.append(cut if outcome is None else outcome)
    return sorted(set(moved))


def _open_rows(dialect: Dialect, piece: Text) -> list[int | None]:
    """Where the row starts that is open at the piece's end, if it starts outside a field, and if inside."""
    states: list[int | None] = [None, _EARLIER]
    for chunk in piece.stored_chunks():
        check_cancelled()
        if str(piece.quoting.quote).encode() in chunk.data:
            after = {state: _open_row_after(chunk, dialect, piece.quoting, state) for state in set(states)}
            states = [after[state] for state in states]
    return states


def _open_row_after(chunk: Chunk, dialect: Dialect, quoting: Quoting, before: int | None) -> int | None:
    if before == _MALFORMED:
        return before
    # The lead puts the tokenizer where a quoted field that began on an earlier line would.
    lead = b"" if before is None else f"{quoting.quote}\n".encode()
    try:
        unfinished = TextRows(Chunk(chunk.offset - len(lead), lead + chunk.data), dialect, quoting).unfinished
    except TextError:
        return _MALFORMED
    if unfinished is None:
        return None
    return before if unfinished.offset < chunk.offset else unfinished.offset
