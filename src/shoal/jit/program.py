"""A user's program object as a kernel argument: its methods compiled, its attributes run-time parameters."""

import ast
import inspect
import uuid
import warnings
from collections.abc import Callable, Iterable
from enum import Enum
from functools import partial
from types import BuiltinFunctionType, FunctionType
from typing import Any, TypeVar

import numpy as np
from numba import typeof
from numba.core.errors import NumbaError, NumbaWarning
from numba.extending import register_model

from shoal.errors import CompileError, ProgramError, warn
from shoal.jit.descriptions import Description, PassedByAddress
from shoal.jit.fingerprint import fingerprint
from shoal.jit.frames import frame, member
from shoal.jit.kinds import Kind, Leaf, kind_of
from shoal.jit.lowering.packed.remembered import compile_or_teach
from shoal.jit.lowering.views import ConstantMember, ViewModel, ViewType, attributes_read
from shoal.jit.packed.fields import PackedField, declared_schema_of
from shoal.jit.packed.schemas import LONGEST_FIXED, Form, MismatchError
from shoal.jit.python.calls import push_items
from shoal.jit.python.compiler import CompiledFunction
from shoal.jit.python.failures import failures, own_reason
from shoal.jit.python.inference import Unit
from shoal.jit.python.joining import is_record_class
from shoal.jit.python.source import FunctionSource
from shoal.jit.slots import SlotFamily, live, read_only_slots
from shoal.jit.user_code import ReachedValues, frozen, is_same
from shoal.jit.views import Items, View
from shoal.jit.walk import UnknownValueError
from shoal.runtime.cancellation import interruptible
from shoal.runtime.events import note, report

Outcome = TypeVar("Outcome")

#: Takes the functions that a program reaches, and gives those that are to be compiled from other source.
Editor = Callable[[list[FunctionType]], dict[FunctionType, FunctionSource]]

TYPE_ADVICE = (
    "declare a type that docs/values.md lists; for one of several, a dataclass with a field for each"
)
_MISSING = object()
#: An attribute of one of these classes is compiled in, unless it can be a parameter.
_FIXED = (tuple, type, BuiltinFunctionType, np.ufunc, partial)
_MISFIT = "what a method takes or returns does not fit the declared types"


class _ProgramType(ViewType):
    """Its name is the program's fingerprint, so kernels that take it are cached for that very code."""

    def __init__(self, cls: Any, parameters: Any, reach: ReachedValues | None) -> None:
        """Without `reach`, it has no fingerprint."""
        super().__init__(cls, (parameters,))
        self._reach = reach
        self.notes: set[str] = set()

    @property
    def cacheable(self) -> bool:
        return self._reach is not None and not self._reach.has_strayed


register_model(_ProgramType)(ViewModel)
_types: dict[Any, _ProgramType] = {}


def _methods_reached(program: object, entries: Iterable[str], reach: ReachedValues) -> dict[str, Any]:
    """The program's methods that `entries` may call, which are added to `reach`."""
    reach.add_program(type(program), entries)
    found = {name: inspect.getattr_static(type(program), name, None) for name in sorted(reach.names)}
    methods = {name: it for name, it in found.items() if _function_of(it) and name not in vars(program)}
    reach.add(list(methods.values()))
    return methods if reach.names <= found.keys() else _methods_reached(program, entries, reach)


def _function_of(member: Any) -> Any:
    function = member.fget if isinstance(member, property) else getattr(member, "__func__", member)
    return function if isinstance(function, FunctionType) else None


class _ProgramDescription(Description):
    def __init__(self, numba_type: _ProgramType) -> None:
        super().__init__("Program", numba_type.cls)
        self.numba_type = numba_type


class NativeProgram(PassedByAddress):
    """What kernels receive as `self`."""

    def __init__(
        self,
        program: object,
        entries: Iterable[str],
        *,
        pushing: str | None = None,
        edit: Editor | None = None,
    ) -> None:
        """For the method `pushing`, kernels get `push(sink, argument)`, which adds its items to the sink."""
        #: The object as the user wrote it.
        self.written = program
        self._reach = ReachedValues()
        methods, self.names = _methods_reached(program, entries, self._reach), self._reach.names
        code = inspect.unwrap(getattr(program, next(iter(entries)))).__code__
        self.place = f"{code.co_filename}, line {code.co_firstlineno}"
        self._attributes = [
            name
            for name in sorted(self.names - set(methods))
            if inspect.getattr_static(program, name, _MISSING) is not _MISSING and not name.startswith("__")
        ]
        self._packed: dict[str, PackedField] = {}
        self._parameters, self._constants, lists = self._marshal()
        self._reach.add([getattr(program, name) for name in self._attributes])
        edited = edit(self._reach.functions) if edit else {}
        edits = [ast.dump(source.definition) for source in edited.values()]
        self.is_edited = bool(edited)
        try:
            label = fingerprint(methods, self._constants, lists, pushing, edits, self._reach.outline())
            reach: ReachedValues | None = self._reach
        except (UnknownValueError, ValueError):
            label, reach = uuid.uuid4().hex, None
        self._key = key = (label, self._parameters._numba_type_, self._reach.classes)
        if key not in _types or not _types[key].cacheable:
            unit = Unit(
                self._reach, {it: source.compile()[it.__code__.co_name] for it, source in edited.items()}
            )
            cls = _view_class(
                label, unit, type(program), methods, self._constants, lists, key[1].fields, pushing
            )
            _types[key] = _ProgramType(cls, key[1], reach)
        self._describe(_ProgramDescription(_types[key]))
        self.address = self._parameters.address

    @property
    def attributes_read(self) -> set[str]:
        """What the compiled code reads from views, each as `Class.attribute`."""
        return self._numba_type_.notes

    @property
    def parameters(self) -> list[str]:
        """The attributes that compiled code may read, and that may change while it runs."""
        return [name for name in self._attributes if name in self._parameters._numba_type_.fields]

    def forget(self) -> None:
        """After a failure: Numba remembers that these functions failed, but not where."""
        _types.pop(self._key, None)

    def refresh(self) -> None:
        """Take up any changes that uncompiled code has made to the program's attributes."""
        parameters, constants, _ = self._marshal()
        before = self._parameters._numba_type_.fields | self._constants
        now = parameters._numba_type_.fields | constants
        retyped = (
            f"self.{name}" for name in self._attributes if not is_same(now.get(name), before.get(name))
        )
        if name := next(retyped, None) or self._reach.changed():
            raise ProgramError(
                f"master() changed {name}, which compiled code holds fixed. It can change a number on "
                "`self`, keeping its type, or set an aggregator with control.set()"
            )
        self._parameters, self.address = parameters, parameters.address

    def compile(self, kernel: Any, *arguments: Any) -> None:
        """Compile, or load, a kernel that calls the program. A CompileError names the user's line."""
        found: list[Any] = []
        tokens: Any = (failures.set(found), attributes_read.set(self.attributes_read))
        try:
            with warnings.catch_warnings(action="ignore", category=NumbaWarning):
                compile_or_teach(kernel, tuple(map(typeof, arguments)), found, self._reach.classes)
        except Exception as error:
            if not found and not isinstance(error, NumbaError):
                raise
            if mistake := next((failure for failure in found if failure.is_mistake), None):
                self.forget()
                raise ProgramError(str(mistake)) from None
            raise CompileError(
                str(found[0] if found else f"{self.place}: {own_reason(error) or _MISFIT}")
            ) from error
        finally:
            for token in tokens:
                token.var.reset(token)

    def _marshal(self) -> tuple[Any, dict[str, Any], dict[str, bool]]:
        """The parameters that can change between runs, the constants that cannot, and the lists.

        Each list says whether it mixes ints and floats.
        """
        fields: dict[str, Any] = {}
        constants: dict[str, Any] = {}
        lists = {}
        for name in self._attributes:
            value = getattr(self.written, name)
            is_list = isinstance(value, list)
            items = value if is_list else [value]
            if is_mixed := {type(item) for item in items} == {int, float}:
                items = [(True, item, 0.0) if type(item) is int else (False, 0, item) for item in items]
            kind = _common_kind(items or [getattr(value, "example", 0)])
            is_flat = kind.is_native and not (is_list and kind.array_count) and not _is_long_tuple(value)
            is_flat &= name not in self._packed and not (
                is_list and not value and _declares_nested(self.written, name)
            )
            if is_flat:
                slots = _slots_of(kind, items)
                fields[name] = slots if is_list else slots.constant()
                if is_list:
                    fields[f"{name} length"] = len(items)
                    lists[name] = is_mixed
            elif not _is_constant(value) and self._pack(name, value):
                fields[name] = self._packed[name].slots
            elif _is_constant(value) or is_record_class(type(value)) or isinstance(value, _FIXED):
                constants[name] = frozen(value)
        return frame(fields, native=True), constants, lists

    def _pack(self, name: str, value: Any) -> bool:
        """Returns whether it could be."""
        try:
            earlier = self._packed.get(name)
            self._packed[name] = earlier.following(value) if earlier else PackedField.of(self.written, name)
        except MismatchError:
            return False
        return True


def _is_long_tuple(value: Any) -> bool:
    return type(value) is tuple and len(value) > LONGEST_FIXED


def _is_constant(value: Any) -> bool:
    """Whether it is best compiled in, where it can name an aggregator or rule out a branch."""
    if isinstance(value, tuple):
        return not _is_long_tuple(value) and all(
            isinstance(it, int | float | str | None | Enum) for it in value
        )
    return value is None or isinstance(value, str | FunctionType | Enum)


def _declares_nested(program: object, name: str) -> bool:
    """Whether an annotation says that a list holds something other than numbers or ids."""
    schema = declared_schema_of(program, name)
    return bool(
        schema and schema.form is Form.SEQUENCE and not schema.item.dtype and not schema.item.is_learned
    )


def first_compiled(
    name: str,
    new_native: Callable[[], NativeProgram],
    attempts: Iterable[Callable[[NativeProgram], Outcome]],
    compile: bool | None,
) -> tuple[NativeProgram, Outcome] | None:
    """What the first attempt that compiles gives. None means to interpret, as `compile` asks or allows."""
    if compile is False:
        note("interpreted", name=name, reason="compile=False", is_asked_for=True)
        return None
    report("compiling")
    native, errors = new_native(), []
    for attempt in attempts:
        try:
            return native, interruptible(partial(attempt, native))
        except CompileError as error:
            errors.append(error)
    native.forget()
    errors.sort(key=lambda error: "expected " in str(error))  # those may only be of the wrong dimensions
    if compile:
        raise CompileError(f"{name} cannot be compiled: {errors[0]}") from errors[0].__cause__
    note("interpreted", name=name, reason=str(errors[0]), is_asked_for=False)
    warn(f"{name} runs interpreted, which is much slower: {errors[0]}")
    return None


def _common_kind(items: list[Any]) -> Kind:
    kinds = {kind_of(item) for item in items}
    return kinds.pop() if len(kinds) == 1 else Kind((Leaf(object),))


def _slots_of(kind: Kind, items: list[Any]) -> Any:
    if kind.array_count:
        parts = zip(kind.leaves, kind.split(items[0]), strict=True)
        columns = [
            part[np.newaxis] if leaf.is_array else _slots_of(Kind((leaf,)), [part]).columns()[0]
            for leaf, part in parts
        ]
        return read_only_slots(kind, columns)
    slots = SlotFamily(kind, native=True).new(len(items))
    for position, item in enumerate(items):
        slots[position] = item
    return slots


def _view_class(
    label: str,
    unit: Unit,
    written: type,
    methods: dict[str, Any],
    constants: dict[str, Any],
    lists: dict[str, bool],
    fields: Iterable[str],
    pushing: str | None,
) -> Any:
    members: dict[str, Any] = {"__slots__": ("_parameters",), "__qualname__": f"Program{label}"}
    members |= {name: _list(name, lists[name]) if name in lists else _parameter(name) for name in fields}
    members |= {name: _constant(value, unit) for name, value in constants.items()}
    for name, method in methods.items():
        if isinstance(method, classmethod):
            members[name] = method
            continue
        function = CompiledFunction(_function_of(method), unit, is_static=isinstance(method, staticmethod))
        members[name] = property(function) if isinstance(method, property) else function  # type: ignore[arg-type]
    if pushing:
        method = methods.get(pushing)
        is_plain = isinstance(method, FunctionType)
        members["_items"] = ConstantMember(method) if is_plain else members.get(pushing)
        members["push"] = CompiledFunction(_push_by_method if is_plain else _push_items, unit)  # type: ignore[arg-type]
    return type("self", (View,), members | {"_written_class": written})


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
