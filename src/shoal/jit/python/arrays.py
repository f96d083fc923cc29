"""Making arrays, and reading and writing their items."""

import operator
from functools import partial
from typing import Any

import numpy as np
from numba import types
from numba.core.errors import TypingError

from shoal.jit.lowering.scalars import classes_of, machine_type, scalar_type
from shoal.jit.lowering.views import SequenceType
from shoal.jit.python.cases import by_class
from shoal.jit.python.elementwise import elementwise, in_place, is_array
from shoal.jit.python.iteration import item_type
from shoal.jit.python.routing import Fixed, Picked, by_key, routed
from shoal.jit.python.rules import (
    Code,
    Operation,
    Value,
    by_numba,
    calling,
    converting,
    give_up,
    resolve,
    rule,
)
from shoal.jit.python.ufuncs import cast_case, store_case
from shoal.jit.python.value_types import UNSETTLED, Known, List, UnsettledArray, item_class
from shoal.jit.scalars import NUMPY_CLASSES, is_bool, is_float

_UNSETTLED = object()
_SEQUENCES = (List, types.BaseTuple, types.RangeType, SequenceType)


def dtype_named(given: Any) -> Any:
    """The scalar class that a `dtype` argument names, or None."""
    name = given.value if isinstance(given, Known) else getattr(given, "literal_value", None)
    try:
        cls = np.dtype(np.dtype(name).name).type if isinstance(name, type | np.dtype | str) else None
    except TypeError:
        return None
    return cls if cls in NUMPY_CLASSES else None


def as_numpy(operation: Operation) -> Operation:
    """Numba gives plain numbers where NumPy gives its scalars."""
    is_number = isinstance(operation.result, types.Number | types.Boolean)
    return (
        operation._replace(result=scalar_type([np.dtype(str(operation.result)).type]))
        if is_number
        else operation
    )


def _plain_index(index: Any) -> Any:
    """For an index that Numba checks itself: numbers, slices, None and `...`. Otherwise None."""
    if isinstance(index, types.BaseTuple):
        parts = [None if isinstance(part, types.BaseTuple) else _plain_index(part) for part in index]
        return None if None in parts else types.BaseTuple.from_types(parts)
    if classes := classes_of(index):
        return None if any(map(is_bool, classes)) or all(map(is_float, classes)) else types.int64
    is_plain = isinstance(index, types.SliceType | types.NoneType | types.EllipsisType)
    return types.unliteral(index) if is_plain else None


def _positions(index: Any, size: int) -> Any:
    """The places that an array of positions, or a mask, picks along an axis."""
    raise NotImplementedError


def _masked(mask: Any, size: int) -> Any:
    if len(mask) != size:
        raise IndexError("boolean index did not match the array")
    return np.flatnonzero(mask)


def _listed_positions(index: Any, size: int) -> Any:
    return np.asarray(index)


@rule(_positions)
def _positions_rule(index: Any, size: Any) -> Operation | None:
    array = resolve(np.asarray, index).result
    if array.ndim != 1 or is_float(item_class(array)):
        return None
    return calling(_masked if is_bool(item_class(array)) else _listed_positions, index, size)


def _take(array: Any, index: Any) -> Any:
    positions = _positions(index, len(array))
    taken = np.empty((len(positions),) + array.shape[1:], array.dtype)  # noqa: RUF005
    for place, position in enumerate(positions):
        taken[place] = array[position]
    return taken


def _put(array: Any, index: Any, values: Any) -> None:
    positions = _positions(index, len(array)).copy()
    spread = _take(array, positions)  # which checks the positions before anything is written
    spread[...] = values
    for place, position in enumerate(positions):
        array[position] = spread[place]


def _flat_mask(array: Any, mask: Any) -> Any:
    if mask.shape != array.shape:
        raise IndexError("boolean index did not match the array")
    return mask.flat


def _take_by_mask(array: Any, mask: Any) -> Any:
    return array.flat[_flat_mask(array, mask)]


def _put_by_mask(array: Any, mask: Any, values: Any) -> None:
    array.flat[_flat_mask(array, mask)] = values


def _take_from_row(array: Any, index: Any) -> Any:
    return array[index[0]].T[index[1]].T


def _take_rows(array: Any, index: Any) -> Any:
    return array[:, index[1]][index[0]]


def _picking(array: Any, index: Any) -> Any:
    """The functions that read and write through an index that has an array or a list."""
    if is_array(index) and index.ndim == array.ndim > 1 and is_bool(item_class(index)):
        return _take_by_mask, _put_by_mask
    if is_array(index) or isinstance(index, List):
        return _take, _put
    if isinstance(index, types.BaseTuple) and len(index) == array.ndim == 2 and types.none not in index:
        plain = [_plain_index(part) is not None for part in index]
        return {(True, False): _take_from_row, (False, True): _take_rows}.get(tuple(plain)), None  # type: ignore[arg-type]
    return None, None


def _by_tuple(array: Any, index: Any) -> Any:
    return array[index, ]  # fmt: skip


@rule(operator.getitem)
def _item(array: Any, index: Any) -> Operation | None:
    if not is_array(array):
        return None
    if (plain := _plain_index(index)) is None:
        take = _picking(array, index)[0]
        return take and calling(take, array, index)
    if not isinstance(plain, types.BaseTuple | types.Integer | types.SliceType):
        return calling(_by_tuple, array, index)
    found = by_numba(operator.getitem, array, plain)
    return None if getattr(found.result, "ndim", 1) == 0 else as_numpy(converting(found, array, plain))


def _assign(array: Any, index: Any, values: Any) -> None:
    assign(array[index], values)


def _assign_sequence(array: Any, index: Any, values: Any) -> None:
    assign(array[index], np.array(values, array.dtype))


def assign(target: Any, values: Any) -> None:
    target[...] = values


rule(assign, ".fill")(partial(in_place, None))


@rule(operator.setitem)
def _set_item(array: Any, index: Any, value: Any) -> Operation | None:
    if not is_array(array):
        return None
    if not array.mutable:
        raise TypingError("this array is read-only")
    if (plain := _plain_index(index)) is None:
        put = _picking(array, index)[1]
        return put and calling(put, array, index, value)
    if is_array(by_numba(operator.getitem, array, plain).result):
        return calling(_assign_sequence if isinstance(value, _SEQUENCES) else _assign, array, index, value)
    cast = by_class(store_case(item_class(array)), value)
    store = converting(by_numba(operator.setitem, array, plain, array.dtype), array, plain)

    def emit(code: Code, target: Value, place: Value, given: Value) -> Any:
        assert cast
        return store.emit(code, target, place, Value(array.dtype, cast.emit(code, given)))

    return cast and Operation(types.none, emit)


@rule(".astype")
def _as_type(array: Any, dtype: Any) -> Operation | None:
    cls = dtype_named(dtype)
    found = cls and elementwise(partial(cast_case, cls), array)
    return found and found._replace(emit=lambda code, given, dtype: found.emit(code, given))


def _common_dtype(items: Any) -> Any:
    """The dtype that NumPy finds for a nested sequence, or `_UNSETTLED`."""
    certain, possible = zip(
        *((found if len(found) == 1 else (), found) for found in _leaves(items)), strict=True
    )
    least = [cls for found in certain for cls in found]
    everything = [cls for found in possible for cls in found]
    choices = {np.result_type(*least, cls).name for cls in everything} | {np.result_type(*everything).name}
    if len(choices) > 1 and choices != {"int64", "float64"}:
        raise TypingError(UNSETTLED)
    return np.dtype(choices.pop()) if len(choices) == 1 else _UNSETTLED


def _leaves(items: Any) -> list[tuple[Any, ...]]:
    if is_array(items):
        return [(item_class(items),)]
    if classes := classes_of(items):
        return [tuple({np.dtype(str(machine_type(cls))).type for cls in classes})]
    if not isinstance(items, _SEQUENCES) or items == types.Tuple(()):
        raise TypingError("only numbers, and sequences and arrays of them, compile as an array's items")
    parts = items if isinstance(items, types.BaseTuple) else [item_type(items)]
    return [leaf for part in parts for leaf in _leaves(part)]


def _of_array(array: Any, dtype: Any) -> Any:
    return array.astype(dtype)


def _of_numbers(items: Any, dtype: Any) -> Any:
    array = np.empty(len(items), dtype)
    for position, item in enumerate(items):
        array[position] = item
    return array


def _of_rows(items: Any, dtype: Any) -> Any:
    rows = [np.array(item, dtype) for item in items]
    if not rows:
        give_up(ValueError, "an array of no rows has no shape")
    array = np.empty((len(rows),) + rows[0].shape, dtype)  # noqa: RUF005
    for position, row in enumerate(rows):
        if row.shape != rows[0].shape:
            raise ValueError("the rows of an array must have one shape")
        array[position] = row
    return array


def _check_not_rounded(array: Any) -> None:
    for item in array.flat:
        if 2**53 <= abs(item) <= 2.0**63:
            give_up(OverflowError, "this array may round an integer: give it a dtype")


def _unsettled(making: Operation) -> Operation:
    def emit(code: Code, *values: Value, **named: Value) -> Any:
        array = Value(making.result, making.emit(code, *values, **named))
        code.call(_check_not_rounded, array)
        return array.native

    return Operation(UnsettledArray(making.result.ndim), emit)


def with_dtype(function: Any, cls: Any, *operands: Any) -> Operation:
    """Call `function(*operands, dtype)`, whether the user gave a dtype or not."""
    dtype = np.dtype(float if cls is _UNSETTLED else cls)
    sources = [*map(Picked, range(len(operands))), Fixed(dtype)]
    found = routed(partial(calling, function), by_key(operands, {}), sources)
    return _unsettled(found) if cls is _UNSETTLED else found


@rule(np.array)
def _array(items: Any, dtype: Any = types.none) -> Operation | None:
    if not is_array(items) and not isinstance(items, _SEQUENCES):
        return None
    _leaves(items)
    cls = _common_dtype(items) if dtype == types.none else dtype_named(dtype)
    if cls is None:
        return None
    return with_dtype(
        _of_array if is_array(items) else _of_numbers if classes_of(item_type(items)) else _of_rows,
        cls,
        items,
    )


@rule(np.asarray)
def _as_array(items: Any, dtype: Any = types.none) -> Operation | None:
    if is_array(items) and (dtype == types.none or dtype_named(dtype) is item_class(items)):
        return Operation(items, lambda code, array, dtype=None: code.retained(array))
    return _array(items, dtype)


def _filled(shape: Any, value: Any, dtype: Any) -> Any:
    array = np.empty(shape, dtype)
    array[...] = value
    return array


def _filled_like(model: Any, value: Any, dtype: Any) -> Any:
    return _filled(model.shape, value, dtype)


@rule(np.full)
def _full(shape: Any, value: Any, /, dtype: Any = types.none) -> Operation | None:
    cls = _common_dtype(value) if dtype == types.none else dtype_named(dtype)
    return None if cls is None else with_dtype(_filled, cls, shape, value)


@rule(np.full_like)
def _full_like(model: Any, value: Any, /, dtype: Any = types.none) -> Operation | None:
    cls = is_array(model) and (item_class(model) if dtype == types.none else dtype_named(dtype))
    return with_dtype(_filled_like, cls, model, value) if cls else None


def _reshaped_flat(array: Any) -> Any:
    return array.reshape(array.size)


def _copied_flat(array: Any) -> Any:
    return array.flatten()


def attribute(array: Any, name: str) -> Operation | None:
    """Those that Numba does not give as NumPy does."""
    if name == "dtype":
        dtype = np.dtype(item_class(array))
        return Operation(Known(dtype), lambda code, *_: code.constant(dtype).native)
    if name != "flat":
        return None
    if array.ndim == 1:
        return Operation(array, lambda code, given, _: code.retained(given))
    found = calling(_reshaped_flat if array.layout == "C" else _copied_flat, array)
    result = found.result if array.layout == "C" else found.result.copy(readonly=True)
    return Operation(result, lambda code, given, _: found.emit(code, given))
