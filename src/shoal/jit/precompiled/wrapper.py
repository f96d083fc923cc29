"""The Python function around a precompiled kernel. Numba's own would need Numba to choose it, and to run.

It is a C function whose `self` is a tuple: what to call instead for other types, `loading.SHARED`, and its
constants. With None in the first place it only says whether it takes its arguments. It uses nothing but
Python's stable interface and the layout of NumPy's arrays, so one wheel serves every version of Python.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import callconv, cgutils
from numba.np.arrayobj import populate_array
from numba.np.numpy_support import as_dtype

from shoal.jit.lowering.extend import WORD
from shoal.jit.precompiled.loading import SHARED

_OBJECT, _BYTE, _INT = cgutils.voidptr_t, ir.IntType(8), ir.IntType(32)
_OTHERWISE, _RAISE, _TYPE_NAME, _NDARRAY = range(1 + len(SHARED))
#: Offsets in any object, in an array, and in a dtype, as of NumPy 2.
_CLASS, _DATA, _DIMENSIONS, _SHAPE, _DTYPE, _FLAGS = 8, 16, 24, 32, 56, 64
_KIND, _BYTE_ORDER, _ITEM_SIZE = 24, 26, 40
_CONTIGUOUS_AND_ALIGNED, _EQUAL = 0x101, 2

_INTEGERS = (int, *{np.dtype(code).type: None for code in np.typecodes["AllInteger"]})
_FLOATS = float, np.float64, np.float32


def add_wrapper(
    module: Any, symbol: str, context: Any, description: Any, examples: Sequence[Any] | None
) -> list[Any]:
    """Define it for the kernel of this `description`, and return its constants.

    examples: arguments of the kernel's types. Without them the types are declared, so numbers are converted.
    """
    wrapper = _Wrapper(module, symbol, context, converts=examples is None)
    wrapper.build(description, examples)
    return wrapper.constants


class _Wrapper:
    def __init__(self, module: Any, symbol: str, context: Any, *, converts: bool) -> None:
        self.constants: list[Any] = []
        self._context, self._converts = context, converts
        self._function = ir.Function(module, ir.FunctionType(_OBJECT, [_OBJECT] * 3), symbol)
        self._builder = ir.IRBuilder(self._function.append_basic_block())
        self._python = context.get_python_api(self._builder)
        self._refused = self._function.append_basic_block("refused")
        self._is_array = _define_is_array(module)

    def build(self, description: Any, examples: Sequence[Any] | None) -> None:
        builder, python = self._builder, self._python
        _, arguments, keywords = self._function.args
        otherwise = self._given(_OTHERWISE)
        only_asks = builder.icmp_unsigned("==", otherwise, python.borrow_none())
        with builder.goto_block(self._refused):
            python.err_clear()
            with builder.if_then(only_asks):
                builder.ret(python.bool_from_bool(cgutils.false_bit))
            builder.ret(python.call(otherwise, arguments, keywords))
        with builder.if_then(cgutils.is_not_null(builder, keywords)):
            self._require(cgutils.is_null(builder, _call(builder, "PyDict_Size", WORD, keywords)))
        values = self._items(description.argtypes, arguments, examples)
        with builder.if_then(only_asks):
            builder.ret(python.bool_from_bool(cgutils.true_bit))
        self._run(description, values)

    def _run(self, description: Any, values: list[Any]) -> None:
        builder, python, result = self._builder, self._python, description.restype
        kernel = self._context.declare_function(builder.module, description)
        thread = python.save_thread()
        status, returned = self._context.call_conv.call_function(
            builder, kernel, result, description.argtypes, values, attrs=("noinline",)
        )
        python.restore_thread(thread)
        with builder.if_then(status.is_error):
            raised = builder.load(status.excinfoptr)
            size = builder.zext(builder.extract_value(raised, callconv.PICKLE_BUFSZ_IDX), WORD)
            pickled = python.bytes_from_string_and_size(
                builder.extract_value(raised, callconv.PICKLE_BUF_IDX), size
            )
            python.call_function_objargs(self._given(_RAISE), [pickled])
            python.decref(pickled)
            builder.ret(_OBJECT(None))
        builder.ret(python.from_native_value(result, returned))

    def _value(self, wanted: Any, given: Any, example: Any) -> Any:
        """The kernel's form of an object, which is refused if it has another type."""
        builder, python = self._builder, self._python
        if isinstance(wanted, types.Array):
            return self._array(wanted, given)
        if isinstance(wanted, types.BaseTuple):
            self._require_class(given, getattr(wanted, "instance_class", tuple))
            return self._context.make_tuple(builder, wanted, self._items(wanted, given, example))
        if wanted == types.none:
            self._require_class(given, type(None))
        elif isinstance(wanted, types.Number | types.Boolean):
            self._require_class(given, *self._classes_of(wanted))
        else:
            name = python.object_getattr(given, self._given(_TYPE_NAME))
            self._require(cgutils.is_not_null(builder, name))
            compared = name, self._constant(example.type_name), _INT(_EQUAL)
            is_same = _call(builder, "PyObject_RichCompareBool", _INT, *compared)
            python.decref(name)
            self._require(builder.icmp_signed("==", is_same, _INT(1)))
        value = python.to_native_value(wanted, given).value
        self._require(cgutils.is_null(builder, python.err_occurred()))  # An integer may be too large.
        return value

    def _classes_of(self, number: Any) -> tuple[type, ...]:
        if self._converts and number != types.boolean:
            return _INTEGERS if isinstance(number, types.Integer) else (*_FLOATS, *_INTEGERS)
        return tuple(
            cls for cls in (bool, np.bool_, *_INTEGERS, *_FLOATS) if np.dtype(cls) == as_dtype(number)
        )

    def _items(self, wanted: Sequence[Any], given: Any, examples: Sequence[Any] | None) -> list[Any]:
        self._require(self._builder.icmp_signed("==", self._python.tuple_size(given), WORD(len(wanted))))
        return [
            self._value(it, self._python.tuple_getitem(given, place), examples[place] if examples else None)
            for place, it in enumerate(wanted)
        ]

    def _array(self, wanted: Any, given: Any) -> Any:
        builder, dtype = self._builder, as_dtype(wanted.dtype)
        form = _INT(wanted.ndim), _BYTE(ord(dtype.kind)), WORD(dtype.itemsize)
        self._require(builder.call(self._is_array, [given, self._given(_NDARRAY), *form]))
        sizes = _field(builder, given, _SHAPE, _OBJECT)
        shape = [_field(builder, sizes, 8 * axis, WORD) for axis in range(wanted.ndim)]
        strides = [WORD(dtype.itemsize)]
        for size in shape[:0:-1]:
            strides.insert(0, builder.mul(strides[0], size))
        array = self._context.make_array(wanted)(self._context, builder)
        data = _field(builder, given, _DATA, array.data.type)
        populate_array(array, data, shape, strides, WORD(dtype.itemsize), meminfo=None)
        return array._getvalue()

    def _require_class(self, given: Any, *classes: type) -> None:
        cls = _field(self._builder, given, _CLASS, _OBJECT)
        is_among = _call(self._builder, "PySequence_Contains", _INT, self._constant(classes), cls)
        self._require(self._builder.icmp_signed("==", is_among, _INT(1)))

    def _require(self, condition: Any) -> None:
        holds = self._function.append_basic_block()
        self._builder.cbranch(condition, holds, self._refused)
        self._builder.position_at_end(holds)

    def _constant(self, value: Any) -> Any:
        if value not in self.constants:
            self.constants.append(value)
        return self._given(1 + len(SHARED) + self.constants.index(value))

    def _given(self, place: int) -> Any:
        return self._python.tuple_getitem(self._function.args[0], place)


def _define_is_array(module: Any) -> Any:
    shape = ir.FunctionType(cgutils.bool_t, [_OBJECT, _OBJECT, _INT, _BYTE, WORD])
    function = ir.Function(module, shape, "is_array")
    function.attributes.add("noinline")
    given, ndarray, dimensions, kind, item_size = function.args
    builder = ir.IRBuilder(function.append_basic_block())
    is_array = _call(builder, "PyType_IsSubtype", _INT, _field(builder, given, _CLASS, _OBJECT), ndarray)
    with builder.if_then(cgutils.is_null(builder, is_array)):
        builder.ret(cgutils.false_bit)
    dtype, flags = _field(builder, given, _DTYPE, _OBJECT), _INT(_CONTIGUOUS_AND_ALIGNED)
    fits = builder.icmp_unsigned("!=", _field(builder, dtype, _BYTE_ORDER, _BYTE), _BYTE(ord(">")))
    for actual, wanted in (
        (_field(builder, given, _DIMENSIONS, _INT), dimensions),
        (builder.and_(_field(builder, given, _FLAGS, _INT), flags), flags),
        (_field(builder, dtype, _KIND, _BYTE), kind),
        (_field(builder, dtype, _ITEM_SIZE, WORD), item_size),
    ):
        fits = builder.and_(fits, builder.icmp_unsigned("==", actual, wanted))
    builder.ret(fits)
    return function


def _field(builder: Any, start: Any, offset: int, as_type: Any) -> Any:
    return builder.load(builder.bitcast(builder.gep(start, [WORD(offset)]), as_type.as_pointer()))


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    shape = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), arguments)
