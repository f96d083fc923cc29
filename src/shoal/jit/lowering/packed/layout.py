"""Machine code that measures a value, writes its blob and reads it back. `schemas` describes the layout."""

import operator
from collections import deque
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from shoal.jit.lowering.extend import WORD, emit_prefetch
from shoal.jit.lowering.packed.addresses import emit_copy, pointer
from shoal.jit.lowering.packed.converting import each_entry
from shoal.jit.lowering.packed.native_types import type_of
from shoal.jit.packed.schemas import WORD_BYTES, Form, Schema, aligned
from shoal.jit.python.dicts import new_dict
from shoal.jit.python.heap import bytes_of_entry, field_address, load_field, new_object
from shoal.jit.python.lists import new_list
from shoal.jit.python.records import store_attribute
from shoal.jit.python.rules import Code, Value
from shoal.jit.python.sets import new_set
from shoal.jit.python.value_types import Dict, List, Set, undefined

_BYTE = ir.IntType(8)
#: Of a set's table. All of a vertex's messages are read before it runs, so they arrive together.
_PREFETCHED_LINES = 4
_DISTANCE, _COUNT, _EXTRA, _TABLE_SIZE = range(4)
#: The members of a text, after its owner.
_DATA, _SIZE, _LENGTH = 1, 2, 3


class _Emitter:
    def __init__(self, code: Code) -> None:
        self._code, self._builder = code, code.builder

    def _word(self, at: Any, position: int) -> Any:
        return pointer(self._builder, at, WORD, position * WORD_BYTES)

    def _plus(self, address: Any, offset: int) -> Any:
        return self._builder.add(address, WORD(offset))

    def _field(self, owner: Value, name: str) -> Any:
        return load_field(self._code, owner, name).native

    def _array(self, value: Value) -> Any:
        return self._code.context.make_array(value.type)(self._code.context, self._builder, value.native)


def _is_empty(schema: Schema) -> bool:
    """Whether nothing has ever been put in such a container."""
    return any(type_of(part) is undefined for part in schema.parts)


class BlobWriter(_Emitter):
    """It goes over a value twice: without an address to find the size of the blob, and then to write it."""

    def size_of(self, schema: Schema, value: Value) -> Any:
        self._is_writing, self._end = False, self._code.variable(WORD(aligned(schema.size)))
        self._visit(schema, value, WORD(0))
        return self._builder.load(self._end)

    def write(self, schema: Schema, value: Value, address: Any, size: Any) -> None:
        # The padding is zeros, so that equal values have equal blobs.
        cgutils.memset(self._builder, pointer(self._builder, address, _BYTE), size, 0)
        self._is_writing, self._end = True, self._code.variable(self._plus(address, aligned(schema.size)))
        self._visit(schema, value, address)

    def _store(self, native: Any, at: Any, offset: int = 0) -> None:
        if self._is_writing:
            self._builder.store(native, pointer(self._builder, at, native.type, offset))

    def _reserve(self, size: Any, source: Any = None) -> Any:
        """Room at the end of the blob, for a copy of the bytes at `source` if that is given."""
        builder = self._builder
        start = builder.load(self._end)
        builder.store(
            builder.add(start, builder.and_(self._plus(size, WORD_BYTES - 1), WORD(-WORD_BYTES))), self._end
        )
        if source is not None and self._is_writing:
            emit_copy(builder, start, source, size)
        return start

    def _append(self, at: Any, count: Any, item_size: int, source: Any = None) -> Any:
        start = self._reserve(self._builder.mul(count, WORD(item_size)), source)
        self._store(self._builder.sub(start, at), at, _DISTANCE * WORD_BYTES)
        self._store(count, at, _COUNT * WORD_BYTES)
        return start

    def _visit(self, schema: Schema, value: Value, at: Any) -> None:
        code, builder = self._code, self._builder
        if (
            (schema.is_fixed and not self._is_writing)
            or schema.form is Form.UNKNOWN
            or value.type in (types.none, undefined)
        ):
            return
        match schema.form:
            case Form.NUMBER if not schema.dtype:
                for member in range(3):
                    self._store(builder.extract_value(value.native, member), at, member * WORD_BYTES)
            case Form.NUMBER | Form.ID:
                is_flag = value.native.type == cgutils.bool_t
                self._store(builder.zext(value.native, _BYTE) if is_flag else value.native, at)
            case Form.ENUM:
                self._store(builder.zext(value.native, WORD), at)
            case Form.TEXT:
                data, size, length = (
                    builder.extract_value(value.native, it) for it in (_DATA, _SIZE, _LENGTH)
                )
                self._append(at, size, 1, data)
                self._store(length, at, _EXTRA * WORD_BYTES)
            case Form.OPTIONAL:
                with cgutils.ifnot(builder, code.is_none(value)):
                    self._store(_BYTE(1), at, schema.item.size)
                    self._visit(schema.item, code.unwrapped(value), at)
            case Form.TUPLE | Form.RECORD:
                is_tuple = schema.form is Form.TUPLE
                parts = (
                    code.items(value)
                    if is_tuple
                    else [load_field(code, value, f".{it}") for it in schema.names]
                )
                for part, offset, given in zip(schema.parts, schema.offsets, parts, strict=False):
                    self._visit(part, given, self._plus(at, offset))
            case Form.ARRAY:
                array = self._array(value)
                self._append(at, array.nitems, schema.item.size, builder.ptrtoint(array.data, WORD))
                for axis, length in enumerate(cgutils.unpack_tuple(builder, array.shape)):
                    self._store(length, at, (_EXTRA + axis) * WORD_BYTES)
            case _:
                self._visit_items(schema, value, at)

    def _visit_items(self, schema: Schema, value: Value, at: Any) -> None:
        builder, item = self._builder, schema.item
        if schema.cls is deque:
            self._store(self._plus(self._field(value, "_limit"), -1), at, _EXTRA * WORD_BYTES)
        if _is_empty(schema):
            return
        if schema.form is Form.SEQUENCE and item.is_plain:
            self._append(at, self._field(value, "_size"), item.size, self._field(value, "_items"))
            return
        count = self._field(value, "_size" if schema.form is Form.SEQUENCE else "_count")
        place = self._code.variable(self._append(at, count, item.size))
        if self._is_writing or not item.is_fixed:
            with each_entry(self._code, value) as entry:
                self._visit(item, entry, start := builder.load(place))
                builder.store(self._plus(start, item.size), place)
        if schema.form is Form.SET and item.is_plain:
            size = self._field(value, "_size")
            table_bytes = builder.mul(size, WORD(bytes_of_entry(self._code, value.type)))
            table = self._reserve(table_bytes, self._field(value, "_items"))
            self._store(builder.sub(table, at), at, _EXTRA * WORD_BYTES)
            self._store(size, at, _TABLE_SIZE * WORD_BYTES)


class BlobReader(_Emitter):
    """Strings, and lists and sets of plain data, borrow the blob's memory until they are changed."""

    def __init__(self, code: Code, *, borrows_arrays: bool) -> None:
        super().__init__(code)
        self._borrows_arrays = borrows_arrays

    def _load(self, at: Any, position: int) -> Any:
        return self._builder.load(self._word(at, position))

    def _span(self, at: Any) -> tuple[Any, Any]:
        return self._builder.add(at, self._load(at, _DISTANCE)), self._load(at, _COUNT)

    def read(self, schema: Schema, at: Any) -> Value:
        """A new reference."""
        code, builder, wanted = self._code, self._builder, type_of(schema)
        if schema.form is Form.UNKNOWN or wanted in (types.none, undefined):
            return new_object(code, wanted) if isinstance(wanted, List) else code.null(wanted)
        match schema.form:
            case Form.NUMBER | Form.ID | Form.ENUM:
                held = code.context.get_value_type(wanted)
                stored = WORD if schema.form is Form.ENUM else _BYTE if held == cgutils.bool_t else held
                native = builder.load(pointer(builder, at, stored))
                return Value(wanted, native if stored == held else builder.trunc(native, held))
            case Form.TEXT:
                return code.struct(wanted, [cgutils.voidptr_t(None), *self._span(at), self._load(at, _EXTRA)])
            case Form.OPTIONAL:
                result = code.variable(code.null(wanted).native)
                flag = builder.load(pointer(builder, at, _BYTE, schema.item.size))
                with builder.if_then(builder.icmp_unsigned("!=", flag, _BYTE(0))):
                    builder.store(code.converted(self.read(schema.item, at), wanted).native, result)
                return Value(wanted, builder.load(result))
            case Form.TUPLE | Form.RECORD:
                return self._read_struct(schema, at)
            case Form.ARRAY:
                return self._read_array(schema, at)
        return Value(wanted, self._read_items(schema, at))

    def _read_struct(self, schema: Schema, at: Any) -> Value:
        code, places = self._code, zip(schema.parts, schema.offsets, strict=False)
        parts = [self.read(part, self._plus(at, offset)) for part, offset in places]
        if schema.form is Form.TUPLE:
            return code.struct(type_of(schema), [part.native for part in parts])
        made = new_object(code, type_of(schema))
        for name, part in zip(schema.names, parts, strict=True):
            store_attribute(code, made, name, part)
            code.release(part)
        return made

    def _read_array(self, schema: Schema, at: Any) -> Value:
        context, builder, wanted = self._code.context, self._builder, type_of(schema)
        shape = [self._load(at, _EXTRA + axis) for axis in range(schema.dimensions)]
        strides = [WORD(schema.item.size)]
        for length in reversed(shape[1:]):
            strides.insert(0, builder.mul(strides[0], length))
        array = context.make_array(wanted)(context, builder)
        data = builder.inttoptr(self._span(at)[0], array.data.type)
        context.populate_array(
            array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None
        )
        view = Value(wanted, array._getvalue())
        return view if self._borrows_arrays else self._code.call(".copy", view)

    def _read_items(self, schema: Schema, at: Any) -> Any:
        code, builder, item = self._code, self._builder, schema.item
        if schema.form is Form.SEQUENCE and item.is_plain:
            start, count = self._span(at)
            made = self._borrowing(type_of(schema), _items=start, _size=count)
        elif schema.form is Form.SET and item.is_plain:
            result, distance, count = (
                code.variable(cgutils.voidptr_t(None)),
                self._load(at, _EXTRA),
                self._span(at)[1],
            )
            with builder.if_else(builder.icmp_signed("!=", distance, WORD(0))) as (has_table, lacks_table):
                with has_table:
                    table = {"_items": builder.add(at, distance), "_size": self._load(at, _TABLE_SIZE)}
                    for line in range(_PREFETCHED_LINES):
                        emit_prefetch(builder, pointer(builder, table["_items"], _BYTE, 64 * line))
                    builder.store(
                        self._borrowing(type_of(schema), **table, _count=count, _fill=count).native, result
                    )
                with lacks_table:  # Python made the blob.
                    builder.store(self._rebuilt(schema, at).native, result)
            return builder.load(result)
        else:
            made = self._rebuilt(schema, at)
        if schema.cls is deque:
            builder.store(self._plus(self._load(at, _EXTRA), 1), field_address(code, made, "_limit"))
        return made.native

    def _borrowing(self, wanted: Any, **fields: Any) -> Value:
        made = new_object(self._code, wanted)
        for name, word in fields.items():
            self._builder.store(word, field_address(self._code, made, name))
        return made

    def _rebuilt(self, schema: Schema, at: Any) -> Value:
        code, builder, wanted = self._code, self._builder, type_of(schema)
        if isinstance(wanted, Dict):
            made = new_dict(code, Dict(wanted.key_type, wanted.item, factory=wanted.factory))
        else:
            made = (
                new_set(code, Set(wanted.item))
                if isinstance(wanted, Set)
                else new_list(code, List(wanted.item))
            )
        if _is_empty(schema):
            return made
        start, count = self._span(at)
        with cgutils.for_range(builder, count) as loop:
            part = self.read(schema.item, builder.add(start, builder.mul(loop.index, WORD(schema.item.size))))
            if isinstance(wanted, Dict):
                code.call(operator.setitem, made, *code.items(part))
            else:
                code.call(".add" if isinstance(wanted, Set) else ".append", made, part)
            code.release(part)
        return made
