"""Decorators for Shoal's own native code. Numba is imported only for a call that is not precompiled.

Indexing is unchecked, and so is writing to a read-only array: a kernel trusts its caller. Keep each call
short, for Ctrl-C, and allocate arrays in Python.
"""

from collections.abc import Callable, Iterator
from functools import update_wrapper
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, TypeVar, cast

from shoal.jit.descriptions import lowering
from shoal.jit.precompiled.loading import LoadedEntry, check_sources_again, loaded_entries
from shoal.jit.signatures import Signature, signatures_of
from shoal.runtime.lazy import cached_property

Function = TypeVar("Function", bound=Callable[..., Any])

#: Inlined functions that Numba has yet to hear of, each with whether it may allocate.
_unregistered: list[tuple[Callable[..., Any], bool]] = []


class Template:
    """A function that is compiled for the types that it is called with. It releases the GIL."""

    # With `__call__` in a slot, a call reaches the machine code without running any Python.
    __slots__ = ("__call__", "__dict__")
    __qualname__: str
    #: Without allocation there are no references to count, which would cost time in a loop.
    allocates = True
    #: Unoptimised code is replaced once it has run for this long, which is about what optimising it takes.
    hot_seconds: ClassVar[float] = 0.2
    #: While the package is built, it precompiles each call that no entry takes.
    recorder: ClassVar[Callable[["Template", tuple[Any, ...]], list[LoadedEntry]] | None] = None

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function)
        self.py_func = function
        self.__call__ = self._call_first
        if isinstance(function.__globals__.get(function.__qualname__), Template):  # Its module is reloaded.
            check_sources_again()

    def _call_first(self, *arguments: Any, **named: Any) -> Any:
        """Each precompiled entry passes what it does not take to the next, and the last to Numba."""
        call = self._call_other if self._entries or Template.recorder else self.dispatcher
        for entry in self._entries:
            call = entry.or_else(call)
        self.__call__ = call
        return call(*arguments, **named)

    def _call_other(self, *arguments: Any, **named: Any) -> Any:
        entry = self.precompiled(*arguments) if Template.recorder and not named else None
        return (entry.or_else(self.dispatcher) if entry else self.dispatcher)(*arguments, **named)

    @cached_property
    def _entries(self) -> list[LoadedEntry]:
        return loaded_entries(self.py_func)

    def precompiled(self, *arguments: Any) -> LoadedEntry | None:
        """The entry that takes these arguments."""
        if Template.recorder and not any(entry.accepts(*arguments) for entry in self._entries):
            self._entries.extend(Template.recorder(self, arguments))
        return next((entry for entry in self._entries if entry.accepts(*arguments)), None)

    def code_for(self, *arguments: Any, quickly: bool = False) -> Callable[..., Any]:
        """What to call with arguments of just these types. It need not check them again."""
        if entry := self.precompiled(*arguments):
            return entry.or_else(self._call_other)
        from numba import typeof

        return self.compile(tuple(map(typeof, arguments)), quickly=quickly)

    @property
    def signatures(self) -> list[Signature] | None:
        return None

    @property
    def dispatcher(self) -> Any:
        if "_dispatcher" not in vars(self):
            from shoal.jit.dispatch import new_dispatcher  # imports Numba

            made = new_dispatcher(self.py_func, self.signatures, self.allocates, _unregistered)
            vars(self).setdefault("_dispatcher", made)  # Another thread may have been first.
        return vars(self)["_dispatcher"]

    def compile(self, types: tuple[Any, ...], *, quickly: bool = False) -> Callable[..., Any]:
        """Compile or load the code for these Numba types. What it returns does not check its arguments.

        With `quickly`, a template is optimised only once it has run for a while (see `tiers`).
        """
        if quickly and self.allocates and self.hot_seconds:
            return self.dispatcher.compile_quickly(types, self.hot_seconds)
        return self.dispatcher.compile(types)

    @property
    def _numba_type_(self) -> Any:
        """Lets other kernels call it."""
        return self.dispatcher._numba_type_

    def __reduce__(self) -> Any:
        return (type(self), (self.py_func,)) if "<locals>" in self.__qualname__ else self.__qualname__


class GenericKernel(Template):
    """A template that cannot allocate."""

    allocates = False


class Kernel(GenericKernel):
    """A function that is compiled only for the signatures that its annotations declare."""

    @property
    def signatures(self) -> list[Signature]:
        return signatures_of(self.py_func)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, for the types that it declares (see `signatures`).

    It cannot allocate, and other types are a TypeError. Its code is cached on disk.
    """
    return cast(Function, Kernel(function))


def generic_kernel(function: Function) -> Function:
    """A kernel that is specialised for the functions that it closes over, and for their types."""
    return cast(Function, GenericKernel(function))


def template(function: Function) -> Function:
    """A kernel that is specialised for a user's program, or for frames.

    It is compiled for whatever types it is called with, may allocate, and is cached under its fingerprint.
    """
    return cast(Function, Template(function))


def inline(function: Function) -> Function:
    """Let kernels call a plain function, at no cost. It cannot allocate, and stays callable from Python."""
    _unregistered.append((function, False))
    return function


def inline_allocating(function: Function) -> Function:
    """Like `inline`, for a function that may allocate. It pays for counting references to its arrays."""
    _unregistered.append((function, True))
    return function


def import_compiler() -> None:
    """For a thread. Numba's modules import each other in cycles, so two threads must not do that at once."""
    import numba

    with numba.core.compiler_lock.global_compiler_lock:
        lowering("program")
        import_module("shoal.jit.python.templates")


def all_kernels() -> Iterator[Kernel]:
    """Every `@kernel` in the package. Only the modules that define one are imported."""
    package = Path(__file__).parents[1]
    for path in sorted(package.rglob("*.py")):
        if b"\n@kernel\n" in path.read_bytes():
            module = import_module(".".join(path.relative_to(package.parent).with_suffix("").parts))
            for value in vars(module).values():
                if isinstance(value, Kernel) and value.__module__ == module.__name__:
                    yield value
