"""What passes between a worker and its task's process: pickles, each written as one line."""

import pickle
from binascii import a2b_base64, b2a_base64
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from operator import length_hint
from typing import Any

from shoal.mapreduce.compat.mrjob.wire import Grouper, Lists

_END = b".\n"
#: About how much memory the values of a frame take.
_FRAME_BYTES = 16 << 20
_KEY_BYTES = 160
_FIRST_STEP, _MOST_UNWEIGHED = 8, 2048


def frame(value: object) -> bytes:
    return b2a_base64(pickle.dumps(value, pickle.HIGHEST_PROTOCOL), newline=False) + _END


def unframed(lines: Iterable[bytes]) -> Iterator[Any]:
    """A frame that was cut short is left out. Its writer has died, and the exit status says so."""
    return (pickle.loads(a2b_base64(line[: -len(_END)])) for line in lines if line.endswith(_END))


def frames_of_pairs(pairs: Iterator[Any], group: Grouper) -> Iterator[bytes]:
    """Each frame is a list of keys, each with a list of its values in the order that they came."""
    groups: Lists = defaultdict(list)
    size, step = 0, _FIRST_STEP
    while True:
        known = len(groups)
        if not (last := group(islice(pairs, step), groups)):
            break
        key, value = last
        size += step * _size(value) + (len(groups) - known) * (_KEY_BYTES + _size(key))
        step = _next_step(step, _size(key) + _size(value))
        if size >= _FRAME_BYTES:
            yield frame(list(groups.items()))
            groups.clear()
            size = 0
    yield frame(list(groups.items()))


def frames_of_groups(groups: Iterable[tuple[Any, Iterator[Any]]]) -> Iterator[bytes]:
    """Frames of the same form, in which a long group comes as several with one key."""
    held, size = list[tuple[Any, list[Any]]](), 0
    for key, values in groups:
        step = _FIRST_STEP
        while some := list(islice(values, step)):
            held.append((key, some))
            size += _KEY_BYTES + _size(key) + len(some) * (each := _size(some[-1]))
            if size >= _FRAME_BYTES:
                yield frame(held)
                held, size = [], 0
            if len(some) < step:
                break
            step = _next_step(step, each)
    yield frame(held)


def _size(part: Any) -> int:
    """Keys and values are text, bytes or numbers."""
    return 8 + length_hint(part)


def _next_step(step: int, each: int) -> int:
    """Only the last value of a step is weighed, so steps grow only while values prove small."""
    return max(1, min(4 * step, _MOST_UNWEIGHED, _FRAME_BYTES // each))
