"""`-reducer aggregate`: a key such as `LongValueSum:word` names what is done with its values.

A kernel does the kinds for whole numbers. Python gets the other groups, and those in which the kernel finds
anything but short runs of digits, each with one call.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from shoal.errors import ProgramError
from shoal.jit.intrinsics import load_word
from shoal.jit.kernel import inline, kernel
from shoal.jit.signatures import Int64s, UInt8s
from shoal.mapreduce.blocks import (
    PAIR_BLOCK_BYTES,
    PAIR_HEADER,
    GroupBlock,
    PairBlock,
    copy_bytes,
    filled,
    new_block,
    pair_block,
    read_group,
    read_run,
    size_of,
    write_pair_header,
)
from shoal.mapreduce.compat.batches import joined_lists, lists_in, split_lines
from shoal.mapreduce.compat.batching import batches_of
from shoal.mapreduce.compat.lines import RECORD, TAB, TAB_BYTE, line_key, lines_of_pairs, write_decimal
from shoal.mapreduce.compat.streaming.key_fields import KeyFields, in_order

_KIND_BYTES = len("LongValueSum:")
# The first and the last eight bytes of the kinds that the kernel knows.
_LONG, _SUM, _MAX, _MIN = np.frombuffer(b"LongValualueSum:alueMax:alueMin:", "<u8")
_MINUS, _ZERO, _NINE = b"-09"
_MOST_DIGITS, _LIMIT = 18, 10**18
# Python reads a larger group in pieces, between which its pages can be evicted.
_MOST_GROUP_BYTES = 1 << 24
_PAIRS_IN_BLOCK = 1024

#: Each starts with its tab, which `int` and `float` skip.
Values = Iterable[bytes]


class _Aggregator(NamedTuple):
    report: Callable[[Values], bytes]
    #: Fewer values that give the same report. By default, the report itself.
    condense: Callable[[Values], list[bytes]] | None = None


def _java_double(number: float) -> bytes:
    if not math.isfinite(number):
        return repr(number).replace("nan", "NaN").replace("inf", "Infinity").encode()
    if not number or 1e-3 <= abs(number) < 1e7:
        return repr(number).encode()
    digits, _, exponent = f"{Decimal(repr(number)).normalize():E}".partition("E")
    return f"{digits if '.' in digits else digits + '.0'}E{int(exponent)}".encode()


def _distinct(values: Values) -> list[bytes]:
    return list(dict.fromkeys(value or TAB for value in values))


def _frequencies(values: Values) -> Counter[bytes]:
    """A value may end with a tab and the number of times that it counts."""
    found = Counter[bytes]()
    for value, times in Counter(values).items():
        item, tab, weight = value[1:].rpartition(TAB)
        found[item if tab else weight] += times * int(weight) if tab else times
    return found


def _histogram(values: Values) -> bytes:
    """How many distinct values; then the least, median, greatest, mean and deviation of their counts."""
    counts = sorted(_frequencies(values).values())
    mean = sum(counts) / len(counts)
    deviation = math.sqrt(sum((count - mean) ** 2 for count in counts) / len(counts))
    whole = (len(counts), counts[0], counts[len(counts) // 2], counts[-1])
    return b"%d\t%d\t%d\t%d\t%b\t%b" % (*whole, _java_double(mean), _java_double(deviation))


_AGGREGATORS = {
    b"LongValueSum": _Aggregator(lambda values: b"%d" % sum(map(int, values))),
    b"LongValueMax": _Aggregator(lambda values: b"%d" % max(map(int, values))),
    b"LongValueMin": _Aggregator(lambda values: b"%d" % min(map(int, values))),
    b"DoubleValueSum": _Aggregator(lambda values: _java_double(sum(map(float, values)))),
    b"StringValueMax": _Aggregator(lambda values: max(values)[1:]),
    b"StringValueMin": _Aggregator(lambda values: min(values)[1:]),
    b"UniqValueCount": _Aggregator(lambda values: b"%d" % len(_distinct(values)), _distinct),
    b"ValueHistogram": _Aggregator(
        _histogram, lambda values: [b"\t%b\t%d" % pair for pair in _frequencies(values).items()]
    ),
}


@dataclass(frozen=True)
class AggregateCombiner:
    """Every value passes through here, so this is where a wrong one is found."""

    comparator: KeyFields | None

    def __call__(self, groups: Iterator[GroupBlock]) -> Iterator[PairBlock]:
        return in_order(_aggregated(groups, is_final=False), self.comparator)


@dataclass(frozen=True)
class AggregateReducer:
    joiner: bytes

    def __call__(self, groups: Iterator[GroupBlock], number: int) -> Iterator[bytes]:
        return lines_of_pairs(_aggregated(groups, is_final=True), self.joiner)


def _aggregated(blocks: Iterator[GroupBlock], is_final: bool) -> Iterator[PairBlock]:
    target = new_block(PAIR_BLOCK_BYTES)
    for block in blocks:
        place = np.zeros(1, np.int64)
        while (at := place[RECORD]) < size_of(block):
            if size := _aggregate_longs(block, place, target, _KIND_BYTES if is_final else 0):
                yield filled(target, size)
                continue
            place[RECORD] = end = _next_long_group(block, at)
            pairs = _in_python(filled(block[at:], end - at), is_final)
            while some := [*islice(pairs, _PAIRS_IN_BLOCK)]:
                yield pair_block(some)


def _in_python(block: GroupBlock, is_final: bool) -> Iterator[tuple[bytes, bytes]]:
    lists = chain.from_iterable(lists_in(batch, split_lines, split_lines) for batch in batches_of([block]))
    for key, values in joined_lists(lists):
        kind, colon, name = key.partition(b":")
        if not (colon and kind in _AGGREGATORS):
            kinds = b", ".join(_AGGREGATORS).decode()
            raise ProgramError(f"aggregate takes keys as KIND:NAME, not {_shown(key)}; the kinds are {kinds}")
        report, condense = _AGGREGATORS[kind]
        try:
            results = condense(values) if condense and not is_final else [TAB + report(values)]
        except ValueError as error:
            value = str(error).partition(": ")[2].removeprefix("b").replace(r"'\t", "'", 1)
            raise ProgramError(f"aggregate needs a number for {_shown(key)}, not {value}") from None
        for result in results:
            yield name if is_final else key, result


def _shown(key: bytes) -> str:
    return repr(key[:80].decode(errors="replace"))


@inline
def _long_kind(groups: GroupBlock, key: int, key_size: int) -> np.uint64:
    """`_SUM`, `_MAX` or `_MIN`, or else 0."""
    kind = load_word(groups, key + _KIND_BYTES - 8)
    is_long = key_size >= _KIND_BYTES and load_word(groups, key) == _LONG and kind in (_SUM, _MAX, _MIN)
    return kind if is_long else np.uint64(0)


@inline
def _read_long(text: UInt8s, at: int, end: int) -> int:
    """`_LIMIT` if the text is anything but a few digits, perhaps after a minus."""
    is_negative = at < end and text[at] == _MINUS
    at += int(is_negative)
    if not 0 < end - at <= _MOST_DIGITS:
        return _LIMIT
    number = 0
    for position in range(at, end):
        if not _ZERO <= text[position] <= _NINE:
            return _LIMIT
        number = 10 * number + int(np.int64(text[position])) - _ZERO
    return -number if is_negative else number


@inline
def _fold_longs(groups: GroupBlock, run: int, end: int, kind: np.uint64) -> int:
    """`_LIMIT` if Python must do it."""
    result = 0 if kind == _SUM else -_LIMIT if kind == _MAX else _LIMIT
    while run < end:
        repeats, value, value_size = read_run(groups, run)
        run = value + value_size
        number = _read_long(groups, value + 1, run)
        if number == _LIMIT or abs(float(number)) * repeats > _LIMIT:
            return _LIMIT
        if kind == _SUM:
            result += number * repeats
        else:
            result = max(result, number) if kind == _MAX else min(result, number)
        if abs(result) >= _LIMIT:
            return _LIMIT
    return result


@kernel
def _aggregate_longs(groups: GroupBlock, place: Int64s, pairs: PairBlock, dropped: int) -> int:
    """Stops at the first group that it cannot do. It drops so many bytes from the start of each key."""
    at, size = place[RECORD], 0
    while at < size_of(groups):
        key, key_size, run, end = read_group(groups, at)
        key, key_size = line_key(groups, at, key, key_size)
        kind, value = _long_kind(groups, key, key_size), size + PAIR_HEADER + key_size - dropped
        if not kind or value + _MOST_DIGITS + 2 > size_of(pairs) or end - run > _MOST_GROUP_BYTES:
            break
        result = _fold_longs(groups, run, end, kind)
        if result == _LIMIT:
            break
        copy_bytes(pairs, size + PAIR_HEADER, groups, key + dropped, key_size - dropped)
        pairs[value] = TAB_BYTE
        value_end = write_decimal(pairs, value + 1, result)
        write_pair_header(pairs, size, key_size - dropped, value_end - value)
        at, size = end, value_end
    place[RECORD] = at
    return size


@kernel
def _next_long_group(groups: GroupBlock, at: int) -> int:
    """After the group at `at`, the first that the kernel may be able to do."""
    at = read_group(groups, at)[3]
    while at < size_of(groups):
        key, key_size, _, end = read_group(groups, at)
        key, key_size = line_key(groups, at, key, key_size)
        if _long_kind(groups, key, key_size):
            break
        at = end
    return at
