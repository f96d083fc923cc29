"""Machine code that converts a value to the type of a schema. `conforming` does the same when interpreted."""

import operator
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError

from shoal.jit.lowering.packed.native_types import type_of
from shoal.jit.lowering.scalars import classes_of, scalar_type
from shoal.jit.lowering.stored_numbers import can_store_array, can_store_number, stored_array, stored_number
from shoal.jit.lowering.views import SequenceType
from shoal.jit.packed.conforming import declared_class
from shoal.jit.packed.schemas import Form, Schema
from shoal.jit.python.dicts import new_dict
from shoal.jit.python.heap import load_field, new_object, store_field
from shoal.jit.python.lists import new_list
from shoal.jit.python.records import store_attribute
from shoal.jit.python.rules import Code, Value
from shoal.jit.python.sets import new_set
from shoal.jit.python.value_types import (
    Dict,
    DictView,
    List,
    Record,
    Set,
    described,
    is_flavour,
    is_mixed_enum,
    read_only,
    undefined,
    without_enums,
)


class _MisfitError(Exception):
    pass


@contextmanager
def each_entry(code: Code, collection: Value) -> Iterator[Value]:
    """A loop over the items of a list or set, or the pairs of a dict. They are no new references."""
    builder, own = code.builder, collection.type
    first = builder.inttoptr(
        load_field(code, collection, "_items").native, code.context.get_value_type(own.entry).as_pointer()
    )
    with cgutils.for_range(builder, load_field(code, collection, "_size").native) as loop:
        entry = Value(own.entry, builder.load(builder.gep(first, [loop.index])))
        if isinstance(own, List):
            yield entry
            return
        mark, *parts = code.items(entry)
        # The marks of a set's unused entries are 0 and 1, and that of a dict's removed ones is -1.
        comparison, unused = (">", 1) if isinstance(own, Set) else ("!=", -1)
        with builder.if_then(builder.icmp_unsigned(comparison, mark.native, mark.native.type(unused))):
            pair = types.Tuple([part.type for part in parts])
            yield parts[0] if isinstance(own, Set) else code.struct(pair, [part.native for part in parts])


class Converter:
    """Each method gives a new reference.

    copies: the result shares nothing that can be changed with the value.
    only_reads: the result will not be changed, so a read-only value can serve as it is.
    """

    def __init__(self, code: Code, *, copies: bool = False, only_reads: bool = False) -> None:
        self._code, self._copies, self._only_reads = code, copies, only_reads

    def convert(self, schema: Schema, value: Value) -> Value:
        try:
            return self._convert(schema, value)
        except _MisfitError:
            raise TypingError(f"expected {schema}, not {described(value.type)}") from None

    def _convert(self, schema: Schema, value: Value) -> Value:
        code, wanted, given = self._code, type_of(schema), types.unliteral(value.type)
        if given is undefined or (schema.form is Form.UNKNOWN and given in (wanted, types.none)):
            return code.null(wanted)
        value = Value(given, value.native)
        is_same = read_only(given) == read_only(wanted) if self._only_reads else given == wanted
        # A set's table is always made anew, which gives it the size and the order of a copy.
        is_kept = not (self._copies and schema.is_mutable) and not (
            self._only_reads and schema.holds(Form.SET)
        )
        if is_same and is_kept:
            return Value(wanted, code.retained(value))
        if schema.form is Form.OPTIONAL:
            return self._optional(schema, value)
        if isinstance(given, types.Optional):
            return self._convert(schema, code.converted(value, given.type))
        if is_mixed_enum(given) and schema.form is not Form.ENUM:
            return self._convert(schema, code.converted(value, without_enums(given)))
        converters = {
            Form.NUMBER: self._number,
            Form.TUPLE: self._tuple,
            Form.RECORD: self._record,
            Form.SEQUENCE: self._items,
            Form.SET: self._items,
            Form.DICT: self._dict,
            Form.ARRAY: self._array,
        }
        if schema.form not in converters:
            raise _MisfitError
        return Value(wanted, converters[schema.form](schema, value))

    @contextmanager
    def _converted(self, schema: Schema, value: Value) -> Iterator[Value]:
        yield (found := self._convert(schema, value))
        self._code.release(found)

    def _optional(self, schema: Schema, value: Value) -> Value:
        code, wanted = self._code, type_of(schema)
        result = code.variable(code.null(wanted).native)
        if value.type != types.none:
            with cgutils.ifnot(code.builder, code.is_none(value)):
                present = self._convert(schema.item, code.unwrapped(value))
                code.builder.store(code.converted(present, wanted).native, result)
        return Value(wanted, code.builder.load(result))

    def _number(self, schema: Schema, value: Value) -> Any:
        code, wanted, classes = self._code, type_of(schema), classes_of(value.type)
        if classes and set(classes) <= set(schema.detail):
            return code.converted(value, wanted).native
        targets = {cls: declared_class(schema.detail, cls) for cls in classes}
        if not any(can_store_number(target, value.type) for target in targets.values()):
            raise _MisfitError
        result = code.variable(code.null(wanted).native)
        for target in dict.fromkeys(targets.values()):
            with code.builder.if_then(
                code.number(value).is_of([cls for cls in classes if targets[cls] is target])
            ):
                stored = stored_number(code.context, code.builder, target, *value)
                code.builder.store(
                    code.converted(Value(scalar_type([target]), stored), wanted).native, result
                )
        return code.builder.load(result)

    def _tuple(self, schema: Schema, value: Value) -> Any:
        code, given, count = self._code, value.type, len(schema.parts)
        if is_flavour(given, tuple):
            size = load_field(code, value, "_size").native
            code.raise_if(
                code.builder.icmp_signed("!=", size, size.type(count)), TypeError, f"expected {schema}"
            )
            parts = [
                code.temporary(code.call(operator.getitem, value, code.constant(at))) for at in range(count)
            ]
        elif isinstance(given, types.BaseTuple) and len(given) == count:
            if schema.names and tuple(getattr(given, "fields", schema.names)) != schema.names:
                raise _MisfitError
            parts = code.items(value)
        else:
            raise _MisfitError
        converted = [self._convert(*pair).native for pair in zip(schema.parts, parts, strict=True)]
        return code.struct(type_of(schema), converted).native

    def _record(self, schema: Schema, value: Value) -> Any:
        code, given = self._code, value.type
        if isinstance(given, Record) and given.cls is not schema.cls and issubclass(given.cls, schema.cls):
            advice = "use one class, with a field that says which sort it is"
            raise TypingError(f"expected {schema}, not its subclass {described(given)}: {advice}")
        if (
            not isinstance(given, Record)
            or given.cls is not schema.cls
            or (*given.attributes,) != schema.names
        ):
            raise _MisfitError
        made = new_object(code, type_of(schema))
        for name, part in zip(schema.names, schema.parts, strict=True):
            with self._converted(
                part, attribute := code.call(getattr, value, code.constant(name))
            ) as converted:
                store_attribute(code, made, name, converted)
            code.release(attribute)
        return made.native

    def _items(self, schema: Schema, value: Value) -> Any:
        code, given, item = self._code, value.type, type_of(schema.item)
        is_set = schema.form is Form.SET
        if isinstance(given, SequenceType | DictView | types.RangeType | types.Array):
            return self._items(schema, code.temporary(code.call(list, value)))
        if not isinstance(given, List | Set | types.BaseTuple):
            raise _MisfitError
        is_as_it_is = getattr(given, "item", None) == item and not schema.item.is_mutable
        if is_as_it_is and isinstance(given, Set if is_set else List):
            made = code.call(set if is_set else list, value)
        else:
            made = new_set(code, Set(item)) if is_set else new_list(code, List(item))

            def add(part: Value) -> None:
                with self._converted(schema.item, part) as converted:
                    code.call(".add" if is_set else ".append", made, converted)

            if isinstance(given, types.BaseTuple):
                for part in code.items(value):
                    add(part)
            elif given.item is not undefined:
                with each_entry(code, value) as part:
                    add(part)
        if schema.cls is deque and is_flavour(given, deque):
            store_field(code, made, "_limit", load_field(code, value, "_limit"))
        return made.native

    def _dict(self, schema: Schema, value: Value) -> Any:
        code, given, wanted = self._code, value.type, type_of(schema)
        is_declared_counter = schema.cls is Counter and not schema.is_learned
        if not isinstance(given, Dict) or not (is_declared_counter or given.flavour is schema.cls):
            raise _MisfitError
        if given.factory != wanted.factory and not is_declared_counter:
            raise _MisfitError
        made = new_dict(code, Dict(wanted.key_type, wanted.item, factory=wanted.factory))
        if undefined not in given.parts[:2]:
            with each_entry(code, value) as pair, self._converted(schema.item, pair) as converted:
                code.call(operator.setitem, made, *code.items(converted))
        return made.native

    def _array(self, schema: Schema, value: Value) -> Any:
        if not can_store_array(schema.item.dtype, schema.dimensions, value.type):
            raise _MisfitError
        return stored_array(self._code.context, self._code.builder, type_of(schema), *value)
