"""A digest of values and of uncompiled code, equal across processes and runs, to keep results under.

Things that could behave differently get different digests: 1, 1.0 and True do, as do dicts in different
orders. An installed library counts by its release, and a user's code by what it is and what it reads.
An object counts by what pickle would keep of it, or else by what its `__shoal_identity__()` returns.
"""

import copyreg
import dis
import enum
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from importlib import import_module
from importlib.util import resolve_name
from pickle import PickleBuffer
from types import FunctionType, GetSetDescriptorType, MappingProxyType, MemberDescriptorType, ModuleType
from typing import Any

from shoal.code_origin import is_library
from shoal.jit.walk import NO_NAMES, Walk, globals_of, names_in, nested_code
from shoal.jit.walk import UnknownValueError as UnknownValueError
from shoal.runtime.lazy import imported

_IMPORT = dis.opmap["IMPORT_NAME"]
# Caches and notes that Python keeps in a class, some of which pickling adds or changes.
_BOOKKEEPING = {
    *("__annotate_func__", "__annotations__", "__annotations_cache__", "__dataclass_fields__"),
    *("__dataclass_params__", "__doc__", "__firstlineno__", "__module__", "__orig_bases__", "__parameters__"),
    *("__slotnames__", "__slots__", "__static_attributes__", "__type_params__", "_abc_impl"),
}


def identity(*things: object) -> str:
    """Raises UnknownValueError for what cannot be told apart from its like, such as an open file."""
    walk = PythonWalk()
    walk.follow((sys.version_info[:2], *things))
    return walk.digest.hexdigest()


def _is_importable(value: Any) -> bool:
    """Whether a function or class is what its module and name lead to."""
    found = sys.modules.get(getattr(value, "__module__", None) or "")
    for part in getattr(value, "__qualname__", "").split("."):
        found = getattr(found, part, None)
    return found is value


def members_of(cls: type) -> dict[str, Any]:
    return {
        name: member
        for name, member in sorted(vars(cls).items())
        if name not in _BOOKKEEPING and not isinstance(member, GetSetDescriptorType | MemberDescriptorType)
    }


@cache
def _release(top: str) -> str:
    """A digest of a package's list of files and their hashes, which changes even if its version does not."""
    if top in sys.stdlib_module_names:
        return ""
    from importlib import metadata

    found = list(metadata.distributions(name=top)) or [
        metadata.distribution(name) for name in metadata.packages_distributions().get(top, ())
    ]
    return identity([package.read_text("RECORD") or package.version for package in found[:1]])


def _imports(function: FunctionType) -> Iterator[str]:
    """The modules that a function imports as it runs, and the names from them that may be modules too."""
    for code in nested_code(function.__code__):
        if _IMPORT not in code.co_code[::2]:
            continue
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        for level, names, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname == "IMPORT_NAME":
                with suppress(ImportError):
                    package = function.__globals__.get("__package__")
                    module = resolve_name("." * level.argval + step.argval, package)
                    yield from (module, *(f"{module}.{name}" for name in names.argval or ()))


class PythonWalk(Walk):
    """Afterwards `functions`, `classes` and `modules` hold the user's own that were reached."""

    def __init__(self) -> None:
        super().__init__()
        self.functions: list[FunctionType] = []
        self.classes: list[type] = []
        self.modules: dict[ModuleType, set[str]] = {}
        self.names: set[str] = set()
        self._open: dict[int, int] = {}

    def follow(self, value: object) -> None:
        try:
            self.add(value)
            # A module may be handed from function to function, so a name in any of them may be read from it.
            while unread := [
                (module, name)
                for module, read in self.modules.items()
                for name in sorted((self.names & vars(module).keys()) - read)
                if not name.startswith("__")
            ]:
                for module, name in unread:
                    self.modules[module].add(name)
                    self._write(module.__name__)
                    self._add_global(vars(module), name)
        except RecursionError:
            raise UnknownValueError("a value that is nested too deeply") from None

    def _add_global(self, scope: dict[str, Any], name: str) -> None:
        self.add((name, scope[name]))

    def _add_other(self, value: Any, attributes: frozenset[str] = NO_NAMES) -> None:
        numpy, arrow = imported("numpy"), imported("pyarrow")
        if isinstance(value, FunctionType | type):
            self._add_definition(value)
        elif isinstance(value, ModuleType):
            self._add_name(value.__name__, "")
            if not is_library(value.__name__):
                self.modules.setdefault(value, set())
        elif type(value) in (set, frozenset):
            self._add_set(value)
        elif isinstance(value, PickleBuffer) or type(value) in (bytearray, memoryview):
            view = memoryview(value)
            self._write(view.format, view.shape)
            self.digest.update(view if view.c_contiguous else view.tobytes())
        elif isinstance(value, MappingProxyType):
            self.add(dict(value))
        elif isinstance(value, cached_property):
            self.add(value.func)
        elif numpy and type(value) is numpy.ndarray and value.dtype.kind in "biufcmMSU":
            self._write(value.dtype.str, value.shape)
            self.digest.update(value.ravel().view("uint8"))
        elif arrow and isinstance(value, arrow.Table | arrow.RecordBatch):
            self._add_arrow(value, arrow)
        elif id(value) in self._open:
            self._write(self._open[id(value)])
        else:
            self._open[id(value)] = len(self._open)
            try:
                self._add_object(value)
            finally:
                del self._open[id(value)]

    def _add_name(self, module: str, name: str) -> None:
        self._write(module, name, is_library(module) and _release(module.partition(".")[0]))

    def _add_set(self, items: Any) -> None:
        # The order of a set varies between runs.
        self.add(sorted(items, key=identity))

    def _add_arrow(self, table: Any, arrow: Any) -> None:
        whole = arrow.table(table).combine_chunks()
        sink = arrow.BufferOutputStream()
        with arrow.ipc.new_stream(sink, whole.schema) as writer:
            writer.write_table(whole)
        self.digest.update(sink.getvalue())

    def _add_object(self, value: Any) -> None:
        kind = type(value)
        if hasattr(kind, "__shoal_identity__"):
            self.add((kind, value.__shoal_identity__()))
        elif kind.__module__.startswith("numba.") and hasattr(value, "py_func"):  # its pickle holds a UUID
            self.add((value.py_func, repr(sorted(value.targetoptions.items()))))
        elif isinstance(parts := self._reduce(value), tuple):
            self.add([list(part) if isinstance(part, Iterator) else part for part in parts])
        elif hasattr(value, "__wrapped__"):
            self.add((kind, value.__wrapped__))
        elif is_library(module := getattr(value, "__module__", None) or kind.__module__):
            self._add_name(module, parts)
        else:
            self.add((kind, parts, getattr(value, "__dict__", None)))

    def _reduce(self, value: Any) -> Any:
        try:
            reduce = copyreg.dispatch_table.get(type(value))
            return reduce(value) if reduce else value.__reduce_ex__(5)
        except Exception as error:
            raise UnknownValueError(type(value).__name__) from error

    def _add_definition(self, value: Any) -> None:
        is_native_class = isinstance(value, type) and value.__module__ == "builtins"
        if is_library(value.__module__) and (is_native_class or _is_importable(value)):
            self._add_name(value.__module__, value.__qualname__)
        elif self._is_new(value):
            self._write(value.__qualname__)
            self._add_class(value) if isinstance(value, type) else self._add_function(value)

    def _add_class(self, cls: Any) -> None:
        self.classes.append(cls)
        self._write(cls.__module__)
        members = members_of(cls)
        if issubclass(cls, enum.Enum):
            members = {name: it for name, it in members.items() if name[0] != "_" or callable(it)}
            members |= {name: member.value for name, member in cls.__members__.items()}
        self.add((type(cls), cls.__bases__, members))

    def _add_function(self, function: FunctionType) -> None:
        self.functions.append(function)
        self.names |= names_in(function)
        for code in nested_code(function.__code__):  # for `getattr(module, "name")`
            self.names.update(constant for constant in code.co_consts if isinstance(constant, str))
        self.add((function.__code__, function.__defaults__, function.__kwdefaults__))
        self.add({name: it for name, it in vars(function).items() if not name.startswith("__")})
        for cell in function.__closure__ or ():
            try:
                contents = [cell.cell_contents]
            except ValueError:  # not assigned yet
                contents = []
            self.add(contents)
        for name in globals_of(function):
            self._add_global(function.__globals__, name)
        for module in _imports(function):
            if is_library(module):
                self._add_name(module, "")
            else:
                with suppress(ImportError):
                    self.add(import_module(module))
