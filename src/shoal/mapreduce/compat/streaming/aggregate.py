"""`-reducer aggregate`: a key such as `LongValueSum:word` names what is done with its values."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import NamedTuple

from shoal.errors import ProgramError
from shoal.mapreduce.compat.streaming.lines import TAB
from shoal.mapreduce.shuffle import Groups, PairBatches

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


def combine(groups: Groups) -> PairBatches:
    """Every value passes through here, so this is where a wrong one is found."""
    pairs = []
    for key, values in groups:
        kind, colon, _ = key.partition(b":")
        if not (colon and kind in _AGGREGATORS):
            kinds = b", ".join(_AGGREGATORS).decode()
            raise ProgramError(f"aggregate takes keys as KIND:NAME, not {_shown(key)}; the kinds are {kinds}")
        report, condense = _AGGREGATORS[kind]
        try:
            pairs += [(key, value) for value in (condense(values) if condense else [TAB + report(values)])]
        except ValueError as error:
            value = str(error).partition(": ")[2].removeprefix("b").replace(r"'\t", "'", 1)
            raise ProgramError(f"aggregate needs a number for {_shown(key)}, not {value}") from None
    yield pairs


def reported(groups: Groups, number: int) -> Groups:
    for key, values in groups:
        kind, _, name = key.partition(b":")
        yield name, iter([TAB + _AGGREGATORS[kind].report(values)])


def _shown(key: bytes) -> str:
    return repr(key[:80].decode(errors="replace"))
