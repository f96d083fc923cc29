"""Conversions of a column that fail, naming the value, rather than change it."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal

import numpy as np
import pyarrow as pa

from shoal.formats.arrow.arrays import decoded_type, from_numbers, from_strings, to_numbers
from shoal.runtime.lazy import LazyModule

pc = LazyModule("pyarrow.compute")

_REFUSALS = (ValueError, pa.ArrowTypeError, pa.ArrowNotImplementedError)
_COMMA_NUMBER = r"^[+-]?\d*,\d+([eE][+-]?\d+)?$"
_THOUSANDS = r"^[+-]?[1-9]\d{0,2}"
_GAPS = r" '\x{a0}\x{202f}"
#: As a decimal mark: a point that is known to be one. A plain "." also stands where nothing shows the mark.
SURE_POINT = ".."
#: Numbers with grouped thousands, for each decimal mark.
_GROUPED = {
    ".": rf"{_THOUSANDS}([,{_GAPS}]\d{{3}})+\.\d+$",
    SURE_POINT: rf"{_THOUSANDS}(([,{_GAPS}]\d{{3}})+\.\d+|(,\d{{3}})+)$",
    ",": rf"{_THOUSANDS}([.{_GAPS}]\d{{3}})+(,\d+)?$",
}
_SCIENTIFIC = re.compile(r"[+-]?\d(\.\d+)?[eE]\+?\d\d?", re.ASCII)
_UUID = r"^[0-9a-fA-F]{8}(-?[0-9a-fA-F]{4}){4}[0-9a-fA-F]{8}$"


class BadValueError(Exception):
    def __init__(self, position: int, value: object, wanted: pa.DataType) -> None:
        self.position = position
        self.value = value
        self.wanted = wanted

    def describe(self, column: str) -> str:
        return f"{self.value!r:.80} in column {column!r} cannot be read as {self.wanted}"


def all_match(strings: pa.Array, pattern: str) -> bool:
    return pc.match_substring_regex(strings, pattern).false_count == 0


def common_type(first: pa.DataType, second: pa.DataType) -> pa.DataType | None:
    """A type to which a cast of either keeps each value or fails. None if there is no such type."""
    if first == second:
        return first
    kinds = [decoded_type(first), decoded_type(second)]
    if any(map(pa.types.is_decimal, kinds)) and any(map(pa.types.is_floating, kinds)):
        return None
    try:
        schemas = [pa.schema([("value", kind)]) for kind in kinds]
        return pa.unify_schemas(schemas, promote_options="permissive")[0].type
    except pa.ArrowException:
        return None


def convert(array: pa.Array, wanted: pa.DataType, decimal: str = ".") -> pa.Array:
    """`decimal` holds the decimal mark of numbers in text, or both where either may be used."""
    return _naming_the_value(lambda values: _convert(values, wanted, decimal), array, wanted)


def parse(array: pa.Array, wanted: pa.DataType, decimal: str = ".") -> pa.Array:
    """`convert` for the fields of a text file, where binary is hexadecimal and a struct is JSON."""
    return _naming_the_value(lambda values: _parse(values, wanted, decimal), array, wanted)


def _naming_the_value(cast: Callable[[pa.Array], pa.Array], array: pa.Array, wanted: pa.DataType) -> pa.Array:
    try:
        return cast(array)
    except _REFUSALS:
        good, bad = 0, len(array)
    while bad - good > 1:
        middle = (good + bad) // 2
        try:
            cast(array[good:middle])
            good = middle
        except _REFUSALS:
            bad = middle
    raise BadValueError(good, array[good].as_py(), wanted)


def _parse(array: pa.Array, wanted: pa.DataType, decimal: str) -> pa.Array:
    if wanted in (pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(wanted):
        texts = array.cast(pa.string()).to_pylist()
        return pa.array([None if text is None else bytes.fromhex(text) for text in texts], wanted)
    if pa.types.is_integer(wanted) and array.type == pa.string():
        with suppress(pa.ArrowInvalid):
            return _convert(array, wanted, decimal)
        array = _as_digits(array)
    if not pa.types.is_struct(wanted):
        return _convert(array, wanted, decimal)
    parts = [_members(text, wanted.names) for text in array.cast(pa.string()).to_pylist()]
    fields = [
        _parse(from_strings([part[at] for part in parts]), field.type, ".") for at, field in enumerate(wanted)
    ]
    return pa.StructArray.from_arrays(fields, fields=list(wanted), mask=array.is_null())


def _as_digits(strings: pa.Array) -> pa.Array:
    """Whole numbers as pandas and R write them, 2.0 and 1e+05. 1.000 stays, as it may be a thousand."""
    strings = pc.replace_substring_regex(strings, r"^([+-]?\d+)\.(00?|0{4,})$", r"\1")
    if not pc.match_substring(strings, "e", ignore_case=True).true_count:
        return strings

    def digits(text: str | None) -> str | None:
        if text and _SCIENTIFIC.fullmatch(text) and (number := Decimal(text)) == int(number):
            return str(int(number))
        return text

    return from_strings(list(map(digits, strings.to_pylist())))


def _members(text: str | None, names: list[str]) -> list[str | None]:
    """The values of a JSON object that has exactly these keys, as text."""
    record = dict.fromkeys(names) if text is None else json.loads(text)
    if not isinstance(record, dict) or record.keys() != set(names):
        raise ValueError("not an object with the struct's fields")
    return [as_text(record[name]) for name in names]


def as_text(value: object) -> str | None:
    """A value that `json` has decoded, as a field."""
    if value is None or isinstance(value, str):
        return value
    return repr(value) if type(value) in (int, float) else json.dumps(value, ensure_ascii=False)


def try_convert(array: pa.Array, wanted: pa.DataType, decimal: str = ".") -> pa.Array | None:
    try:
        # Arrow is slow to refuse a long column, so ask about its start first.
        _convert(array[:16], wanted, decimal)
        return _convert(array, wanted, decimal)
    except _REFUSALS:
        return None


def with_points(numerals: pa.Array) -> pa.Array:
    """For numbers without grouped thousands, in which a comma can only be the decimal mark."""
    return pc.replace_substring(numerals, ",", ".")


def with_decimal_points(strings: pa.Array, decimal: str) -> pa.Array:
    """Numbers as Arrow reads them, with a decimal point and no grouping. Other text stays as it is."""
    if decimal in _GROUPED and (grouped := pc.match_substring_regex(strings, _GROUPED[decimal])).true_count:
        strings = pc.if_else(grouped, pc.replace_substring_regex(strings, rf"[^0-9+{decimal}-]", ""), strings)
    if "," not in decimal:
        return strings
    return pc.if_else(
        pc.match_substring_regex(strings, _COMMA_NUMBER), pc.replace_substring(strings, ",", "."), strings
    )


def _parse_numbers(strings: pa.Array, wanted: pa.DataType, decimal: str) -> pa.Array:
    if "," not in decimal:
        with suppress(pa.ArrowInvalid):
            return strings.cast(wanted)
    return with_decimal_points(strings, decimal).cast(wanted)


def _convert(array: pa.Array, wanted: pa.DataType, decimal: str) -> pa.Array:
    if array.type == wanted:
        return array
    if array.type != (decoded := decoded_type(array.type)):
        return _convert(array.cast(decoded), wanted, decimal)
    is_text = array.type in (pa.string(), pa.large_string())
    if array.null_count == len(array):
        return pa.nulls(len(array), wanted)
    if is_text and wanted == pa.uuid():
        return _parse_uuids(array)
    if array.type == pa.uuid() and wanted in (pa.string(), pa.large_string()):
        return from_strings([value and str(value) for value in array.to_pylist()]).cast(wanted)
    if is_text and (pa.types.is_floating(wanted) or pa.types.is_decimal(wanted)):
        return _parse_numbers(array, wanted, decimal)
    if is_text and pa.types.is_integer(wanted):
        array = pc.replace_substring_regex(array, r"^\+(\d)", r"\1")
    return array.cast(wanted)


def _parse_uuids(strings: pa.Array) -> pa.Array:
    if not all_match(strings, _UUID):
        raise pa.ArrowInvalid("not a UUID")
    digits = pc.replace_substring(strings.drop_null(), "-", "").cast(pa.binary(32))
    packed = bytes.fromhex(digits.buffers()[1][: 32 * len(digits)].to_pybytes().decode())
    storage = pa.Array.from_buffers(pa.binary(16), len(digits), [None, pa.py_buffer(packed)])
    valid = to_numbers(strings.is_valid())
    return pa.ExtensionArray.from_storage(pa.uuid(), storage.take(from_numbers(np.cumsum(valid) - 1, valid)))
