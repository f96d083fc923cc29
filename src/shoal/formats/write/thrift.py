"""Thrift's compact protocol, in which Parquet's footer is written. With no schema, it keeps every field."""

from io import BytesIO
from typing import Any

_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)
_INTEGERS = (_I16, _I32, _I64)
#: A list's header holds a length below this. A longer one follows the header.
_LONG_LIST = 15


class Struct(dict[int, Any]):
    """Values by field number: an int, a Struct, a pair of the items' type and a list, or else bytes."""

    def __init__(self) -> None:
        self.types: dict[int, int] = {}


def decode(data: BytesIO, kind: int = _STRUCT) -> Any:
    if kind in _INTEGERS:
        return (number := _read_varint(data)) >> 1 ^ -(number & 1)
    if kind == _STRUCT:
        struct, field = Struct(), 0
        while header := data.read(1)[0]:
            field = field + (header >> 4) if header >> 4 else decode(data, _I16)
            struct.types[field] = kind = header & 15
            struct[field] = None if kind in (_TRUE, _FALSE) else decode(data, kind)  # the type is the value
        return struct
    if kind in (_LIST, _SET):
        count, kind = divmod(data.read(1)[0], 16)
        return kind, [decode(data, kind) for _ in range(_read_varint(data) if count == _LONG_LIST else count)]
    return data.read(
        _read_varint(data) if kind == _BINARY else {_TRUE: 1, _FALSE: 1, _BYTE: 1, _DOUBLE: 8}[kind]
    )


def encode(value: Any, kind: int = _STRUCT) -> bytes:
    if kind in _INTEGERS:
        return varint(value << 1 ^ value >> 63)
    if kind == _STRUCT:
        parts, last = [], 0
        for field, member in value.items():
            kind, step, last = value.types[field], field - last, field
            parts.append(bytes([step << 4 | kind]) if 0 < step < 16 else bytes([kind]) + encode(field, _I16))
            parts.append(b"" if member is None else encode(member, kind))
        return b"".join(parts) + b"\0"
    if kind in (_LIST, _SET):
        kind, items = value
        length = varint(len(items)) if len(items) >= _LONG_LIST else b""
        header = min(len(items), _LONG_LIST) << 4 | kind
        return b"".join([bytes([header]), length, *(encode(item, kind) for item in items)])
    return varint(len(value)) + value if kind == _BINARY else value


def _read_varint(data: BytesIO) -> int:
    byte = data.read(1)[0]
    return byte if byte < 128 else byte - 128 | _read_varint(data) << 7


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)
