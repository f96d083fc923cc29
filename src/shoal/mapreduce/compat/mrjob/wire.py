"""Lines and groups as a job's protocols read and write them, with short cuts for the standard protocols."""

import json
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby, repeat
from json.encoder import encode_basestring_ascii
from operator import itemgetter
from typing import Any

from shoal.errors import ProgramError
from shoal.mapreduce.compat.batches import GroupBatch, joined_lists, lists_in, split_lines
from shoal.mapreduce.compat.mrjob.stand_ins.protocol import StandardJSONProtocol, TextValueProtocol
from shoal.runtime.blame import brief

Pair = tuple[Any, Any]
Groups = Iterator[tuple[Any, Iterator[Any]]]
Read = Callable[[bytes], Pair]
Write = Callable[[Any, Any], bytes]

# What `json.dumps` builds anew for each call, which is most of its time.
_chunks = json.encoder.c_make_encoder(  # type: ignore[attr-defined]
    None, json.JSONEncoder().default, encode_basestring_ascii, None, ": ", ", ", False, False, True
)


def is_json(method: Any) -> bool:
    return type(getattr(method, "__self__", None)) is StandardJSONProtocol


def write_json(pairs: Iterable[Pair], put: Callable[[bytes], object]) -> None:
    """Gives `put` the line of each pair."""
    for key, value in pairs:
        key_text = encode_basestring_ascii(key) if type(key) is str else "".join(_chunks(key, 0))
        put(f"{key_text}\t{value if type(value) is int else ''.join(_chunks(value, 0))}\n".encode())


def lines_in(block: bytes) -> list[bytes]:
    return block.removesuffix(b"\n").split(b"\n") if block else []


def read_lines(block: bytes, read: Read) -> tuple[Iterator[Any], Iterator[Pair]]:
    """The pairs, after an iterator with an item for each line, which advances as they do."""
    if type(getattr(read, "__self__", None)) is TextValueProtocol and (texts := _texts_in(block)):
        return (rest := iter(texts)), zip(repeat(None), rest)
    lines = iter(lines_in(block))
    return lines, (read(line.rstrip(b"\r")) for line in lines)


def _texts_in(block: bytes) -> list[str] | None:
    """None unless all lines are UTF-8."""
    try:
        texts = block.decode().split("\n")[:-1]
    except UnicodeDecodeError:
        return None
    return [*map(str.rstrip, texts, repeat("\r"))] if b"\r" in block else texts


def read_groups(batches: Iterable[GroupBatch], read: Read) -> Groups:
    """As a reducer gets them: neighbours whose keys are equal once they are read are one group."""
    if is_json(read):
        return joined_lists(_json_lists(batches))
    lists = chain.from_iterable(lists_in(batch, split_lines, split_lines) for batch in batches)
    return grouped(read((key + value).rstrip(b"\r")) for key, values in lists for value in values)


def grouped(pairs: Iterable[Pair]) -> Groups:
    return ((key, (value for _, value in some)) for key, some in groupby(pairs, itemgetter(0)))


def _json_lists(batches: Iterable[GroupBatch]) -> Iterator[tuple[Any, Any]]:
    """A group that goes on in the next batch keeps its key's object, since the job may have changed that."""
    last_line, key = None, None
    for batch in batches:
        lists = _load_batch(batch)
        if last_line and batch.keys.startswith(last_line):
            yield key, next(lists)[1]
        for key, values in lists:
            yield key, values
        last_line = batch.keys[batch.keys.rfind(b"\n", 0, -1) + 1 :]


def _load_batch(batch: GroupBatch) -> Iterator[tuple[Any, Any]]:
    try:
        return lists_in(batch, _load_lines, _load_lines)
    except (ValueError, RecursionError):  # one by one, so that the error comes up in its own group
        lists = lists_in(batch, split_lines, split_lines)
        return ((_read_key(key), map(json.loads, map(bytes.decode, values))) for key, values in lists)


def _load_lines(text: bytes, count: int) -> list[Any]:
    """The line feeds stay, since no string can hold one."""
    found = json.loads("[" + text[:-1].decode().replace("\n", ",\n") + "]")
    if len(found) != count:
        raise ValueError("a line is not one JSON value")
    return found


def _read_key(key: bytes) -> Any:
    try:
        return json.loads(key.decode())
    except ValueError:
        raise ProgramError(
            f"the key {brief(key)} is not JSON; note that what a task prints is its output"
        ) from None
