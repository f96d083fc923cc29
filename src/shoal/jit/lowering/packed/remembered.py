"""Compiles a kernel that has packed values. Lessons are cached too, so a warm run compiles nothing."""

import io
import linecache
import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from shoal.jit.code_store import recall, remember
from shoal.jit.fingerprint import fingerprint
from shoal.jit.kinds import Leaf
from shoal.jit.lowering.frames import FrameType
from shoal.jit.lowering.packed.native_types import grown
from shoal.jit.lowering.slots import SlotsType
from shoal.jit.packed.lessons import Lesson
from shoal.jit.packed.schemas import MismatchError
from shoal.jit.python.failures import Failure, narrow_containers


def compile_or_teach(
    kernel: Any,
    arguments: tuple[Any, ...],
    failures: list[Failure],
    classes: Sequence[type],
    *,
    quickly: bool,
) -> None:
    """`arguments` are types. `failures` gains the compiler's. `classes` are the user's that it may meet."""
    leaves = list(dict.fromkeys(leaf for argument in arguments for leaf in _packed_leaves(argument)))
    compile = partial(kernel.compile, arguments, quickly=quickly)
    if not leaves or kernel.dispatcher.has_compiled(arguments):
        compile()
        return
    key = fingerprint("lesson", kernel.py_func, [argument.name for argument in arguments])
    if stored := recall(key):
        with suppress(pickle.UnpicklingError, ImportError, AttributeError):
            raise Lesson(_Unpickler(stored, classes).load())
    try:
        _compile(compile, failures, leaves)
    except Lesson as lesson:
        if all(getattr(argument, "cacheable", True) for argument in arguments):
            with suppress(pickle.PicklingError, AttributeError):
                _Pickler(pickled := io.BytesIO(), classes).dump(lesson.leaf)
                remember(key, pickled.getvalue())
        raise


def _compile(compile: Callable[[], object], failures: list[Failure], leaves: list[Leaf]) -> None:
    narrow: list[tuple[Any, Any]] = []
    token = narrow_containers.set(narrow)
    try:
        compile()
    except Exception:
        if narrow and (wider := _grown(leaves, failures, *narrow[0])):
            raise Lesson(wider) from None
        raise
    finally:
        narrow_containers.reset(token)


def _grown(leaves: list[Leaf], failures: list[Failure], narrow: Any, wide: Any) -> Leaf | None:
    """Several leaves may have the narrow type. The line that read the container tells them apart."""
    line = linecache.getline(failures[0].file, failures[0].line) if failures else ""
    reads_value = ".value" in line.replace(".values(", "")
    for leaf in sorted(leaves, key=lambda leaf: leaf.role.startswith("value") != reads_value):
        with suppress(MismatchError):
            if not leaf.is_read_only and (wider := grown(leaf, narrow, wide)) != leaf:
                return wider
    return None


def _packed_leaves(argument: Any) -> Iterator[Leaf]:
    if isinstance(argument, SlotsType):
        yield from (leaf for leaf in argument.kind.leaves if leaf.schema and leaf.role != "column")
    elif isinstance(argument, FrameType):
        for field in argument.fields.values():
            yield from _packed_leaves(field)


class _Pickler(pickle.Pickler):
    """The user's classes may be local, so they go by their places in a list."""

    def __init__(self, file: io.BytesIO, classes: Sequence[type]) -> None:
        super().__init__(file)
        self._classes = classes

    def persistent_id(self, value: Any) -> int | None:
        return next((place for place, cls in enumerate(self._classes) if cls is value), None)


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, classes: Sequence[type]) -> None:
        super().__init__(io.BytesIO(data))
        self._classes = classes

    def persistent_load(self, place: int) -> type:
        return self._classes[place]
