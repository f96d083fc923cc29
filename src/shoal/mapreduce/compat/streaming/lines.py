"""Between blocks of lines and pairs.

A pair's value starts with a tab, whatever the separator was. It is empty if the line had no separator, and
so such a line comes out as it went in.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice

from shoal.mapreduce.shuffle import Groups
from shoal.mapreduce.splits import BLOCK_BYTES

TAB = b"\t"
_MOST_JOINED = 1024


@dataclass(frozen=True)
class KeySplitter:
    """A line's key is its first `fields` fields, or all of it if there are no more."""

    separator: bytes = TAB
    fields: int = 1

    def pairs(self, block: bytes, joiner: bytes = TAB) -> Iterable[tuple[bytes, bytes]]:
        if self.fields == 1 and _has_one_in_each_line(block, self.separator):
            halves = iter(block.replace(self.separator, b"\n" + joiner).split(b"\n"))
            return zip(halves, halves, strict=False)
        found: list[tuple[bytes, bytes]] = _pattern(self).findall(block)
        if joiner == self.separator:
            return found
        width = len(self.separator)
        return [(key, rest and joiner + rest[width:]) for key, rest in found]

    def rejoined(self, blocks: Iterator[bytes], joiner: bytes) -> Iterator[bytes]:
        """The lines with `joiner` between key and value."""
        if joiner == self.separator:
            return blocks
        return (b"\n".join([*map(b"".join, self.pairs(block, joiner)), b""]) for block in blocks)


def _has_one_in_each_line(block: bytes, separator: bytes) -> bool:
    if len(separator) > 1:
        return False
    marks = block.translate(None, bytes(range(256)).translate(None, separator + b"\n"))
    return marks == (separator + b"\n") * (len(marks) // 2)


@cache
def _pattern(cut: KeySplitter) -> re.Pattern[bytes]:
    separator = re.escape(cut.separator)
    field = (rb"[^%b\n]*" if len(cut.separator) == 1 else rb"(?:(?!%b).)*") % separator
    more = rb"(?:%b%b){0,%d}" % (separator, field, cut.fields - 1) if cut.fields > 1 else b""
    return re.compile(rb"(%b%b)(.*)\n" % (field, more))


def lines_of(groups: Groups, joiner: bytes) -> Iterator[bytes]:
    """Blocks, none of them empty, with a line for each value."""
    held = bytearray()
    for key, values in groups:
        # The step grows only while lines prove short, so that long ones do not fill the memory.
        between, step = b"\n" + key, 8
        while some := list(islice(values, step)):
            if joiner != TAB:
                some = [value and joiner + value[1:] for value in some]
            held += key
            held += (joined := between.join(some))
            held += b"\n"
            if len(held) >= BLOCK_BYTES:
                yield bytes(held)
                held.clear()
            if len(some) < step:
                break
            if len(joined) < BLOCK_BYTES:
                step = min(2 * step, _MOST_JOINED)
    if held:
        yield bytes(held)
