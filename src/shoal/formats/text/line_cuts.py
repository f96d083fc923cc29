"""Where lines start, at even distances in a text."""

import re
from functools import partial
from itertools import pairwise

from shoal.formats.text.decoding import SAMPLE_BYTES, Text
from shoal.runtime.cancellation import check_cancelled
from shoal.runtime.threads import parallel_map

#: A \r alone ends a line only if no \n follows, not even behind a byte-order mark.
ANY_LINE_END = re.compile(rb"\n|\r(?=[^\n\xef])")
LINE_FEED = re.compile(rb"\n")


def line_cuts(text: Text, count: int, line_end: re.Pattern[bytes] = ANY_LINE_END) -> list[int]:
    """The offsets that cut a text into at most `count` pieces."""
    if count < 2 or not text.can_be_cut:
        return []
    start, stop = text.span.start, text.span.stop
    targets = sorted({start + len(text.span) * number // count for number in range(1, count)})
    found = parallel_map(partial(_next_line, text, line_end), pairwise([*targets, stop]))
    return [cut for cut in found if cut is not None and cut < stop]


def _next_line(text: Text, line_end: re.Pattern[bytes], between: tuple[int, int]) -> int | None:
    start, stop = between
    with text.file.reporting_damage(), text.file.open_raw() as raw:
        for at in range(start, stop, SAMPLE_BYTES):
            check_cancelled()
            if found := line_end.search(raw.read_at(min(SAMPLE_BYTES, stop - at), at)):
                return at + found.end()
    return None
