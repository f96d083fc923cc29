"""A user's program object as a kernel argument: its methods compiled, its attributes run-time parameters."""

import inspect
from collections.abc import Callable, Iterable
from enum import Enum
from functools import partial
from types import BuiltinFunctionType, FunctionType, NoneType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from shoal.code_origin import is_shoal_file
from shoal.errors import CompileError, ProgramError, warn
from shoal.jit.descriptions import (
    Description,
    PassedByAddress,
    description_of,
    has_lasting_name,
    lowering,
    unique_name,
)
from shoal.jit.frames import FrameDescription, frame
from shoal.jit.kinds import Kind, Leaf, kind_of
from shoal.jit.packed.fields import PackedField, declared_schema_of
from shoal.jit.packed.schemas import LONGEST_FIXED, Form, MismatchError
from shoal.jit.slots import SlotFamily, read_only_slots
from shoal.jit.user_code import ReachedValues, frozen, is_record_class, is_same
from shoal.runtime.cancellation import interruptible
from shoal.runtime.events import note, report
from shoal.runtime.lazy import cached_property

if TYPE_CHECKING:
    from shoal.jit.python.source import FunctionSource

Outcome = TypeVar("Outcome")

#: Takes the functions that a program reaches, and gives those that are to be compiled from other source.
Editor = Callable[[list[FunctionType]], dict[FunctionType, "FunctionSource"]]

TYPE_ADVICE = (
    "declare a type that docs/values.md lists; for one of several, a dataclass with a field for each"
)
_MISSING = object()
#: An attribute of one of these classes is compiled in, unless it can be a parameter.
_FIXED = (tuple, type, BuiltinFunctionType, np.ufunc, partial)

#: For each type of Shoal's own programs, what its code reads. Precompiled code has no Numba type to hold it.
_built_in_notes: dict[str, set[str]] = {}


def _methods_reached(program: object, entries: Iterable[str], reach: ReachedValues) -> dict[str, Any]:
    """The program's methods that `entries` may call, which are added to `reach`."""
    reach.add_program(type(program), entries)
    found = {name: inspect.getattr_static(type(program), name, None) for name in sorted(reach.names)}
    methods = {name: it for name, it in found.items() if function_of(it) and name not in vars(program)}
    reach.add(list(methods.values()))
    return methods if reach.names <= found.keys() else _methods_reached(program, entries, reach)


def function_of(member: Any) -> Any:
    function = member.fget if isinstance(member, property) else getattr(member, "__func__", member)
    return function if isinstance(function, FunctionType) else None


class ProgramCode(NamedTuple):
    """All that is compiled in, but for the types of the parameters."""

    written_class: type
    entries: tuple[str, ...]
    methods: dict[str, Any]
    constants: dict[str, Any]
    #: For each parameter that is a list, whether it mixes ints and floats.
    lists: dict[str, bool]
    pushing: str | None
    edit: Editor | None
    reach: ReachedValues

    @property
    def named_class(self) -> type:
        """A program that is bound to a graph is of a subclass, which only guards its fields."""
        return vars(self.written_class).get("_shoal_guards", self.written_class)

    @property
    def is_built_in(self) -> bool:
        """Whether it is Shoal's own through and through, so that names stand for its code."""
        return (
            has_lasting_name(self.named_class)
            and all(is_shoal_file(function.__code__.co_filename) for function in self.reach.functions)
            and all(type(value) in (str, NoneType) for value in self.constants.values())
        )


class ProgramDescription(Description):
    def __init__(self, code: ProgramCode, parameters: FrameDescription) -> None:
        self.code, self.parameters, self.is_built_in = code, parameters, code.is_built_in
        if self.is_built_in:
            given = (*code.constants.items(),), (*code.lists.items(),), code.pushing, bool(code.edit)
            super().__init__("Program", code.named_class, code.entries, *given, parameters)
        else:
            super().__init__("Program", unique_name())
        #: What the compiled code reads from views. None if the Numba type is to keep that.
        self.notes = _built_in_notes.setdefault(self.name, set()) if self.is_built_in else None

    @cached_property
    def edited(self) -> dict[FunctionType, "FunctionSource"]:
        return self.code.edit(self.code.reach.functions) if self.code.edit else {}

    def _new_numba_type(self) -> Any:
        return lowering("program").program_type(self)


class NativeProgram(PassedByAddress):
    """What kernels receive as `self`. Numba is imported only when its Numba type is needed."""

    _description: ProgramDescription

    def __init__(
        self,
        program: object,
        entries: Iterable[str],
        *,
        pushing: str | None = None,
        edit: Editor | None = None,
        compiles_quickly: bool = False,
    ) -> None:
        """For the method `pushing`, kernels get `push(sink, argument)`, which adds its items to the sink."""
        #: Whether its kernels start unoptimised (see `tiers`).
        self.compiles_quickly = compiles_quickly
        #: The object as the user wrote it.
        self.written = program
        self._reach = ReachedValues()
        methods, self.names = _methods_reached(program, entries, self._reach), self._reach.names
        first = inspect.unwrap(getattr(program, next(iter(entries)))).__code__
        self.place = f"{first.co_filename}, line {first.co_firstlineno}"
        self._attributes = [
            name
            for name in sorted(self.names - set(methods))
            if inspect.getattr_static(program, name, _MISSING) is not _MISSING and not name.startswith("__")
        ]
        self._packed: dict[str, PackedField] = {}
        #: Each attribute as it was last marshalled, with an array's address, shape and dtype.
        self._marshalled: dict[str, tuple[Any, Any]] = {}
        self._parameters, self._constants, lists = self._marshal()
        self._reach.add([getattr(program, name) for name in self._attributes])
        code = ProgramCode(
            type(program), tuple(entries), methods, self._constants, lists, pushing, edit, self._reach
        )
        self._describe(ProgramDescription(code, description_of(self._parameters)))
        self.address = self._parameters.address

    @property
    def is_built_in(self) -> bool:
        """Whether it is one of Shoal's own programs. A user's subclass of one is not."""
        return self._description.is_built_in

    @property
    def is_edited(self) -> bool:
        """Whether `edit` changes a function. That parses their source, which otherwise waits for Numba."""
        return bool(self._description.edited)

    @property
    def attributes_read(self) -> set[str]:
        """What the compiled code reads from views, each as `Class.attribute`."""
        notes = self._description.notes
        return self._numba_type_.notes if notes is None else notes

    @property
    def parameters(self) -> list[str]:
        """The attributes that compiled code may read, and that may change while it runs."""
        return [name for name in self._attributes if name in self._description.parameters.fields]

    def forget(self) -> None:
        """After a failure: Numba remembers that these functions failed, but not where."""
        self._numba_type_.forget()

    def refresh(self) -> None:
        """Take up any changes that uncompiled code has made to the program's attributes."""
        parameters, retyped = self._parameters, None
        if not all(map(self._is_up_to_date, self._attributes)):  # Marshalling takes longer than a small step.
            parameters, constants, _ = self._marshal()
            before = self._description.parameters.fields | self._constants
            now = description_of(parameters).fields | constants
            differing = (name for name in self._attributes if not is_same(now.get(name), before.get(name)))
            retyped = next((f"self.{name}" for name in differing), None)
        if name := retyped or self._reach.changed():
            self._marshalled.clear()
            raise ProgramError(
                f"master() changed {name}, which compiled code holds fixed. It can change a number on "
                "`self`, keeping its type, or set an aggregator with control.set()"
            )
        self._parameters, self.address = parameters, parameters.address

    def _is_up_to_date(self, name: str) -> bool:
        """Whether the parameters are sure to have an attribute as it is now."""
        value, (before, layout) = getattr(self.written, name), self._marshalled.get(name, (_MISSING, None))
        if value is not before or name in self._packed:
            return False
        if isinstance(value, np.ndarray):  # Kernels read a contiguous one where it lies.
            return value.flags.c_contiguous and layout == value.__array_interface__
        return type(value) in (bool, int, float, str, NoneType)

    def compile(self, kernel: Any, *arguments: Any) -> None:
        """Compile, or load, a kernel that calls the program. A CompileError names the user's line."""
        if entry := kernel.precompiled(*arguments):
            self.attributes_read.update(entry.notes)
        else:
            lowering("program").compile_kernel(self, kernel, arguments)

    def _marshal(self) -> tuple[Any, dict[str, Any], dict[str, bool]]:
        """The parameters that can change between runs, the constants that cannot, and the lists.

        Each list says whether it mixes ints and floats.
        """
        fields: dict[str, Any] = {}
        constants: dict[str, Any] = {}
        lists = {}
        for name in self._attributes:
            value = getattr(self.written, name)
            self._marshalled[name] = value, isinstance(value, np.ndarray) and value.__array_interface__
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
