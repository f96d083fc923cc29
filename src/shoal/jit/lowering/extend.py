"""Shared steps for teaching Numba new types and functions."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.datamodel import models
from numba.core.typing.templates import infer, infer_global, make_intrinsic_template
from numba.extending import NativeValue, register_model, unbox

WORD = ir.IntType(64)
#: What `lowered` was given for each function.
definitions: dict[Any, Any] = {}


def lowered(function: Any) -> Callable[[Any], Any]:
    """Give a Python function a native version, written as for `numba.extending.intrinsic`."""

    def register(definition: Any) -> Any:
        definitions[function] = definition
        template = make_intrinsic_template(
            function, definition, function.__name__, prefer_literal=True, kwargs={}
        )
        infer(template)
        infer_global(function, types.Function(template))
        return definition

    return register


class NestedType(types.Type):
    """One whose key is slow to hash. Equal ones have equal names."""

    def __hash__(self) -> int:
        return hash(self.name)


def passed_by_address(numba_type: Any) -> Any:
    """Represent a type as a pointer to words, which its Python object has at `address`."""

    @register_model(numba_type)
    class Model(models.PrimitiveModel):
        def __init__(self, manager: Any, front_type: Any) -> None:
            super().__init__(manager, front_type, WORD.as_pointer())

    @unbox(numba_type)
    def read_address(front_type: Any, boxed: Any, unboxer: Any) -> Any:
        address = unbox_attribute(boxed, "address", unboxer)
        return NativeValue(unboxer.builder.inttoptr(address, WORD.as_pointer()))

    return numba_type


def unbox_attribute(boxed: Any, name: str, unboxer: Any) -> Any:
    attribute = unboxer.pyapi.object_getattr_string(boxed, name)
    number = unboxer.pyapi.long_as_longlong(attribute)
    unboxer.pyapi.decref(attribute)
    return number


def read_word(builder: Any, words: Any, position: int, as_type: Any, *, fixed: bool) -> Any:
    """Load `words[position]`. A fixed word stays the same during a call, so it can live in a register."""
    word = builder.load(builder.bitcast(builder.gep(words, [WORD(position)]), as_type.as_pointer()))
    if fixed:
        mark_invariant(word)
    return word


def mark_invariant(load: Any) -> None:
    load.set_metadata("invariant.load", load.module.add_metadata([]))


def emit_prefetch(builder: Any, address: Any, *, locality: int = 3) -> None:
    flag, byte_pointer = ir.IntType(32), ir.IntType(8).as_pointer()
    shape = ir.FunctionType(ir.VoidType(), [byte_pointer, flag, flag, flag])
    function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
    builder.call(function, [builder.bitcast(address, byte_pointer), flag(0), flag(locality), flag(1)])
