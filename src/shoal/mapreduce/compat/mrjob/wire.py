"""Lines as the shuffle carries them: the bytes before the first tab, and the rest with that tab.

Under the standard JSON protocol, a part that would be read back as it was written stays a Python object
instead. Such a key is then encoded once for each run, and such a value never. Bytes are always encoded.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, groupby
from operator import itemgetter
from types import NoneType
from typing import Any

from shoal.errors import ProgramError
from shoal.mapreduce.compat.mrjob.stand_ins.protocol import StandardJSONProtocol
from shoal.runtime.blame import brief

# The shuffle has these types too, but importing it would slow the start of every task's process.
Pair = tuple[Any, Any]
Groups = Iterator[tuple[Any, Iterator[Any]]]
Read = Callable[[bytes], Pair]
Write = Callable[[Any, Any], bytes]
Lists = defaultdict[Any, list[Any]]
#: Adds a job's pairs to their keys' lists, in the form that the shuffle carries. Returns the last, if any.
Grouper = Callable[[Iterable[Any], Lists], Pair | None]

_PLAIN_VALUES = frozenset({int, float, bool, NoneType})
# What `json.dumps` builds anew for each call, which is most of its time.
_chunks = json.encoder.c_make_encoder(  # type: ignore[attr-defined]
    None,
    json.JSONEncoder().default,
    json.encoder.encode_basestring_ascii,
    None,
    ": ",
    ", ",
    False,
    False,
    True,
)


def _encoded(part: Any) -> bytes:
    return "".join(_chunks(part, 0)).encode()


def _is_json(method: Any) -> bool:
    return type(getattr(method, "__self__", None)) is StandardJSONProtocol


def quickened(write: Write) -> Write:
    return (lambda key, value: b"%b\t%b" % (_encoded(key), _encoded(value))) if _is_json(write) else write


def key_order(keys: Sequence[Any]) -> list[bytes]:
    return [key if type(key) is bytes else _encoded(key) for key in keys]


def line_order(keys: Sequence[Any]) -> list[bytes]:
    """Where whole lines are sorted, the tab takes part."""
    return [key + b"\t" for key in key_order(keys)]


def lines_in(block: bytes) -> list[bytes]:
    return block.removesuffix(b"\n").split(b"\n") if block else []


def from_lines(lines: Iterable[bytes]) -> Iterator[Pair]:
    for line in lines:
        key = line.partition(b"\t")[0]
        yield key, line[len(key) :]


def grouper(write: Write, sort_values: bool) -> Grouper:
    if _is_json(write):
        return partial(_group_json, sort_values)
    return lambda pairs, lists: group_lines(
        (line for key, value in pairs for line in write(key, value).split(b"\n")), lists
    )


def group_lines(lines: Iterable[bytes], lists: Lists) -> Pair | None:
    pair = None
    for pair in from_lines(lines):
        lists[pair[0]].append(pair[1])
    return pair


def _group_json(sort_values: bool, pairs: Iterable[Pair], lists: Lists) -> Pair | None:
    plain_values = () if sort_values else _PLAIN_VALUES  # values are sorted as text, so 10 is before 9
    key = None
    for key, value in pairs:
        # JSON joins surrogates, so only ASCII is sure to come back the same.
        if not (key.isascii() if type(key) is str else type(key) is int):
            key = _other_key(key)
        if type(value) not in plain_values and (sort_values or type(value) is not str or not value.isascii()):
            value = b"\t" + _encoded(value)
        lists[key].append(value)
    return None if key is None else (key, value)


def _other_key(key: Any) -> Any:
    """A key has one form, so that its values stay in order. Floats and bools are encoded, as 1 == 1.0."""
    encoded = _encoded(key)
    if type(key) is not str and isinstance(key, str | int):  # such as an enum's member
        plain = json.loads(encoded)
        if plain.isascii() if type(plain) is str else type(plain) is int:
            return plain
    return encoded


def to_lines(groups: Groups) -> Iterator[bytes]:
    for key, values in groups:
        [start] = key_order([key])
        for value in values:
            yield start + (value if type(value) is bytes else b"\t" + _encoded(value))


def to_groups(lists: Iterator[tuple[Any, Any]], read: Read) -> Groups:
    """As a reducer gets them: neighbours whose keys are equal once they are read are one group."""
    if not _is_json(read):
        return grouped(read(line.rstrip(b"\r")) for line in to_lines(lists))
    decoded = ((_read_key(key), _read_values(values)) for key, values in lists)
    return ((key, chain.from_iterable(parts)) for key, parts in grouped(decoded))


def grouped(pairs: Iterable[Pair]) -> Groups:
    return ((key, (value for _, value in some)) for key, some in groupby(pairs, itemgetter(0)))


def _read_key(key: Any) -> Any:
    if type(key) is not bytes:
        return key
    try:
        return json.loads(key.decode())
    except ValueError:
        raise ProgramError(
            f"the key {brief(key)} is not JSON; note that what a task prints is its output"
        ) from None


def _read_values(values: list[Any]) -> Iterable[Any]:
    if bytes not in {*map(type, values)}:
        return values
    return (json.loads(value.decode()) if type(value) is bytes else value for value in values)
