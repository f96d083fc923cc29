"""As much of `bytes`, `zlib` and `hashlib` as hashing a string takes."""

import codecs
import hashlib
import operator
import zlib
from contextlib import suppress
from functools import partial
from typing import Any

from numba import types

from shoal.jit.python.heap import primitive
from shoal.jit.python.library import digests
from shoal.jit.python.rules import Operation, calling, calling_with, converting, give_up, rule
from shoal.jit.python.texts import byte_at, size_of
from shoal.jit.python.value_types import Known, List, Opaque, TextLiteral, is_text

_NUMBERS = List(types.int64)
_BYTES, _DIGEST = Opaque("bytes", _NUMBERS), Opaque("hash object", _NUMBERS)


def _wrapping(result: Opaque, _: Any) -> Operation:
    return converting(Operation(result, lambda code, it: code.retained(code.tuple(result, [it]))), _NUMBERS)


_as_bytes = primitive(lambda numbers: _wrapping(_BYTES, numbers))
_as_digest = primitive(lambda numbers: _wrapping(_DIGEST, numbers))
_numbers = primitive(lambda _: Operation(_NUMBERS, lambda code, it: code.retained(code.items(it)[0])))


def _encoded(text: str, encoding: str = "utf-8") -> Any:
    numbers = [byte_at(text, at) for at in range(size_of(text))]
    for at in range(1, len(numbers)):
        if numbers[at - 1] == 0xED and numbers[at] >= 0xA0:
            give_up(ValueError, "a string that holds a surrogate cannot be encoded")
    return _as_bytes(numbers)


def _is_utf8(name: Any) -> bool:
    with suppress(LookupError):
        return isinstance(name, TextLiteral) and codecs.lookup(name.literal_value).name == "utf-8"
    return False


@rule(".encode")
def _encode(text: Any, /, *operands: Any, **named: Any) -> Operation | None:
    fits = is_text(text) and all(map(_is_utf8, (*operands, *named.values())))
    return calling(_encoded, text, *operands, **named) if fits else None


def _hexadecimal(data: Any) -> str:
    return "".join(["0123456789abcdef"[digit] for byte in _numbers(data) for digit in divmod(byte, 16)])


def _on(wanted: Opaque, function: Any, data: Any = None, /, *operands: Any, **named: Any) -> Operation | None:
    return calling(function, data, *operands, **named) if data == wanted else None


def _digest(function: Any, data: Any, /, *, usedforsecurity: bool = True) -> Any:
    return _as_digest(function(_numbers(data)))


def _hash(function: Any, data: Any, /, **named: Any) -> Operation | None:
    return calling_with(_digest, function, data, **named) if data == _BYTES else None


def _blake2b(data: Any, /, *, digest_size: int = 64, usedforsecurity: bool = True) -> Any:
    return _as_digest(digests.blake2b(_numbers(data), operator.index(digest_size)))


def _integer(_: Any, data: Any, /, byteorder: str = "big", *, signed: bool = False) -> int:
    if byteorder not in ("big", "little"):
        raise ValueError("byteorder must be either 'little' or 'big'")
    numbers = _numbers(data) if byteorder == "big" else _numbers(data)[::-1]
    total = -1 if signed and numbers and numbers[0] >= 0x80 else 0
    for byte in numbers:
        total = total * 256 + byte
    return total


@rule(".from_bytes")
def _from_bytes(cls: Any, data: Any, /, *operands: Any, **named: Any) -> Operation | None:
    return calling(_integer, cls, data, *operands, **named) if (cls, data) == (Known(int), _BYTES) else None


def _part(data: Any, place: slice) -> Any:
    return _as_bytes(_numbers(data)[place])


def _byte(data: Any, place: int) -> int:
    return _numbers(data)[place]


@rule(operator.getitem)
def _item(data: Any, place: Any) -> Operation | None:
    return _on(_BYTES, _part if isinstance(place, types.SliceType) else _byte, data, place)


rule(len)(partial(_on, _BYTES, lambda data: len(_numbers(data))))
rule("getiter", iter)(partial(_on, _BYTES, lambda data: iter(_numbers(data))))
rule(".hex")(partial(_on, _BYTES, _hexadecimal))
rule(".hexdigest")(partial(_on, _DIGEST, _hexadecimal))
rule(".digest")(partial(_on, _DIGEST, lambda digest: _as_bytes(_numbers(digest))))
rule(hashlib.blake2b)(partial(_on, _BYTES, _blake2b))
for _name in ("md5", "sha1", "sha256"):
    rule(getattr(hashlib, _name))(partial(_hash, getattr(digests, _name)))
for _name in ("crc32", "adler32"):
    rule(getattr(zlib, _name))(partial(_on, _BYTES, getattr(digests, _name)))
