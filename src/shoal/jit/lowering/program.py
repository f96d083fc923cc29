"""A program's Numba type, which is a view of its parameters with its compiled methods."""

import ast
import uuid
from collections.abc import Iterable
from types import FunctionType
from typing import Any

from numba import typeof
from numba.core.errors import NumbaError
from numba.extending import register_model

from shoal.errors import CompileError, ProgramError
from shoal.jit.descriptions import description_of
from shoal.jit.fingerprint import fingerprint
from shoal.jit.frames import member
from shoal.jit.lowering.packed.remembered import compile_or_teach
from shoal.jit.lowering.views import ConstantMember, ViewModel, ViewType, attributes_read
from shoal.jit.program import NativeProgram, ProgramCode, ProgramDescription, function_of
from shoal.jit.python.calls import push_items
from shoal.jit.python.compiler import CompiledFunction
from shoal.jit.python.failures import failures, own_reason
from shoal.jit.python.inference import Unit
from shoal.jit.slot_access import live
from shoal.jit.user_code import ReachedValues
from shoal.jit.views import Items, View
from shoal.jit.walk import UnknownValueError

_MISFIT = "what a method takes or returns does not fit the declared types"


class _ProgramType(ViewType):
    """Its name is the program's fingerprint, so kernels that take it are cached for that very code."""

    def __init__(self, cls: Any, parameters: Any, reach: ReachedValues | None, notes: set[str]) -> None:
        """Without `reach`, it has no fingerprint."""
        super().__init__(cls, (parameters,))
        self._reach, self.notes = reach, notes

    @property
    def cacheable(self) -> bool:
        return self._reach is not None and not self._reach.has_strayed

    def forget(self) -> None:
        for key, known in list(_types.items()):
            if known is self:
                _types.pop(key, None)


register_model(_ProgramType)(ViewModel)
_types: dict[Any, _ProgramType] = {}


def program_type(description: ProgramDescription) -> _ProgramType:
    code, edited, parameters = description.code, description.edited, description.parameters.numba_type
    edits = [ast.dump(source.definition) for source in edited.values()]
    try:
        label = fingerprint(
            code.methods, code.constants, code.lists, code.pushing, edits, code.reach.outline()
        )
        reach: ReachedValues | None = code.reach
    except (UnknownValueError, ValueError):
        label, reach = uuid.uuid4().hex, None
    key = label, parameters, code.reach.classes, description.is_built_in and description.name
    if (found := _types.get(key)) is None or not found.cacheable:
        unit = Unit(code.reach, {it: source.compile()[it.__code__.co_name] for it, source in edited.items()})
        cls = _view_class(label, unit, code, parameters.fields)
        notes = set() if description.notes is None else description.notes
        _types[key] = found = _ProgramType(cls, parameters, reach, notes)
    return found


def compile_kernel(program: NativeProgram, kernel: Any, arguments: tuple[Any, ...]) -> None:
    found: list[Any] = []
    argument_types, classes = tuple(map(typeof, arguments)), description_of(program).code.reach.classes
    tokens: Any = (failures.set(found), attributes_read.set(program.attributes_read))
    try:
        compile_or_teach(kernel, argument_types, found, classes, quickly=program.compiles_quickly)
    except Exception as error:
        if not found and not isinstance(error, NumbaError):
            raise
        if mistake := next((failure for failure in found if failure.is_mistake), None):
            program.forget()
            raise ProgramError(str(mistake)) from None
        raise CompileError(
            str(found[0] if found else f"{program.place}: {own_reason(error) or _MISFIT}")
        ) from error
    finally:
        for token in tokens:
            token.var.reset(token)


def _view_class(label: str, unit: Unit, code: ProgramCode, fields: Iterable[str]) -> Any:
    methods, lists, pushing = code.methods, code.lists, code.pushing
    members: dict[str, Any] = {"__slots__": ("_parameters",), "__qualname__": f"Program{label}"}
    members |= {name: _list(name, lists[name]) if name in lists else _parameter(name) for name in fields}
    members |= {name: _constant(value, unit) for name, value in code.constants.items()}
    for name, method in methods.items():
        if isinstance(method, classmethod):
            members[name] = method
            continue
        function = CompiledFunction(function_of(method), unit, is_static=isinstance(method, staticmethod))
        members[name] = property(function) if isinstance(method, property) else function  # type: ignore[arg-type]
    if pushing:
        method = methods.get(pushing)
        is_plain = isinstance(method, FunctionType)
        members["_items"] = ConstantMember(method) if is_plain else members.get(pushing)
        members["push"] = CompiledFunction(_push_by_method if is_plain else _push_items, unit)  # type: ignore[arg-type]
    return type("self", (View,), members | {"_written_class": code.written_class})


def _push_by_method(self: Any, sink: Any, argument: Any) -> None:
    push_items(self._items, self, argument, sink)


def _push_items(self: Any, sink: Any, argument: Any) -> None:
    for item in self._items(argument):
        sink.add(item)


def _parameter(name: str) -> property:
    return property(lambda self: live(member(self._parameters, name), 0))


class _IntsAndFloats(Items[float]):
    """Each slot holds whether its number is an int, that int, and else the float."""

    __slots__ = ()

    @CompiledFunction  # type: ignore[arg-type]
    def _at(self, position: int) -> float:  # type: ignore[override]
        is_int, whole, real = self._slots[position]
        return whole if is_int else real


def _list(name: str, is_mixed: bool) -> property:
    length, view = f"{name} length", _IntsAndFloats if is_mixed else Items
    return property(lambda self: view(member(self._parameters, length), member(self._parameters, name), 0))


def _constant(value: Any, unit: Unit) -> Any:
    is_function = isinstance(value, FunctionType)
    return CompiledFunction(value, unit, is_static=True) if is_function else ConstantMember(value)
