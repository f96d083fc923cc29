"""Compiles the loop that calls a user's function for each record, as `state` describes."""

import inspect
import warnings
from collections.abc import Callable
from functools import partial
from types import FunctionType, MethodType
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.errors import TypingError

import shoal.jit.lowering.everything
import shoal.jit.python.templates  # noqa: F401 (they register the rules)
from shoal.jit.kernel import Template
from shoal.jit.packed.addresses import start_of, uint32_at, word_at
from shoal.jit.precompiled.compiling import compile_for_level
from shoal.jit.precompiled.stored import StoredEntry
from shoal.jit.python.calls import pushing
from shoal.jit.python.heap import primitive
from shoal.jit.python.inference import within
from shoal.jit.python.kernel_rules import calling_kernel
from shoal.jit.python.routing import Fixed, Picked, routed
from shoal.jit.python.rules import Code, Operation, Value, calling, give_up
from shoal.jit.python.texts import text_in
from shoal.jit.python.value_types import is_text, is_tuple
from shoal.jit.user_code import ReachedValues, is_record_class
from shoal.mapreduce.blocks import GROUP_HEADER, HAS_ORIGINAL, ORIGINAL_HEADER, PAIR_HEADER
from shoal.mapreduce.compiled import state as fields
from shoal.mapreduce.compiled.kinds import ArgumentKind
from shoal.mapreduce.compiled.native.basics import checked, get, put, trusted
from shoal.mapreduce.compiled.native.lines import checked_length, line_at
from shoal.mapreduce.compiled.native.reading import GroupValues, cells_reader, key_reader, value_reader
from shoal.mapreduce.compiled.native.rows import FixedRow, UnitWithRows
from shoal.mapreduce.compiled.native.writing import Sink, begin_counting, end_counting
from shoal.mapreduce.compiled.policy import Loop

#: Takes the state's address, a key and a value, and writes the pairs that the user's function gives.
Call = Callable[[int, Any, Any], None]
#: Takes the state's address and a record's place, and gives the next record's.
Step = Callable[[int, int], int]


def build(function: Any, loop: Loop, key: str, level: str) -> StoredEntry | str:
    """The code, or the reason why there is none."""
    step = _STEPS[loop.records](_call_of(function), *loop.kinds)

    def run(state: np.ndarray) -> bool:
        address = start_of(state)
        begin_counting(address)
        has_succeeded = _attempt(step, address)
        end_counting(address)
        return has_succeeded

    unit = UnitWithRows(ReachedValues())
    try:
        with global_compiler_lock, within(unit), warnings.catch_warnings(action="ignore"):
            entry = compile_for_level(Template(run), key, level, [np.zeros(1, np.int64)])
    except MemoryError:
        raise
    except Exception as error:  # The interpreter either copes, or shows the user the real error.
        return str(getattr(error, "failure", None) or repr(error))
    return "the class of a tuple or an enum's member is not known" if unit.blurred else entry


def _run_loop(step: Step, state: int) -> None:
    at, end = get(state, fields.NEXT), get(state, fields.END)
    while (
        at < end
        and get(state, fields.CURSOR) < get(state, fields.ENOUGH)
        and get(state, fields.LOG_CURSOR) < get(state, fields.LOG_ENOUGH)
    ):
        at = step(state, at)
        put(state, fields.NEXT, at)
        put(state, fields.KEPT, get(state, fields.CURSOR))
        put(state, fields.LOG_KEPT, get(state, fields.LOG_CURSOR))
        put(state, fields.CALLS, get(state, fields.CALLS) + 1)


@primitive
def _attempt(step: Any, state: Any) -> Operation:
    """Run the loop, and say whether it ended with no error. After one, all that it held is released."""
    loop = calling_kernel(_run_loop, step, state)

    def emit(code: Code, *values: Value) -> Any:
        builder, has_succeeded = code.builder, code.variable(cgutils.false_bit)
        done, before = builder.append_basic_block(), (code.is_guarded, builder.leave_with_error)
        code.is_guarded, builder.leave_with_error = True, lambda status: builder.branch(done)
        loop.emit(code, *values)
        code.is_guarded, builder.leave_with_error = before
        builder.store(cgutils.true_bit, has_succeeded)
        builder.branch(done)
        builder.position_at_end(done)
        return builder.load(has_succeeded)

    return Operation(types.boolean, emit)


# Calling the user's function


def _call_of(function: Any) -> Call:
    bound: tuple[Any, ...] = ()
    named: dict[str, Any] = {}
    while not isinstance(function, FunctionType):
        if type(function) is partial:
            function, bound, named = function.func, (*function.args, *bound), function.keywords | named
        elif isinstance(function, MethodType):
            function, bound = function.__func__, (function.__self__, *bound)
        elif is_record_class(type(function)) and isinstance(function.__call__, MethodType):
            function = function.__call__
        else:
            break

    @primitive
    def apply(sink: Any, key: Any, value: Any) -> Operation:
        sources = [Picked(0), *map(Fixed, bound), Picked(1), Picked(2)]
        keywords = {name: Fixed(it) for name, it in named.items()}
        if isinstance(function, FunctionType) and inspect.isgeneratorfunction(function):
            return routed(partial(pushing, function), {0: sink, 1: key, 2: value}, sources, keywords)
        sources.insert(0, Fixed(function))
        return routed(partial(calling, _add_returned), {0: sink, 1: key, 2: value}, sources, keywords)

    new_sink = Sink.maker(None)

    @checked
    def call(state: int, key: Any, value: Any) -> None:
        apply(new_sink(state), key, value)

    return call


def _add_returned(function: Any, sink: Any, /, *arguments: Any, **named: Any) -> None:
    pairs = function(*arguments, **named)
    if pairs is not None:
        _add_all(sink, pairs)


@primitive
def _add_all(sink: Any, pairs: Any) -> Operation | None:
    if isinstance(pairs, types.Optional):
        return None
    if is_tuple(pairs) or is_text(pairs):
        raise TypingError("a function that returns a tuple or a string does not compile")
    is_dict = hasattr(pairs, "key_type")
    return calling(_add_entries if is_dict else _add_items, sink, pairs)


def _add_items(sink: Any, pairs: Any) -> None:
    for pair in pairs:
        sink.add(pair)


def _add_entries(sink: Any, mapping: Any) -> None:
    _add_items(sink, mapping.items())


# Records


def _line_step(call: Call) -> Step:
    @trusted
    def take_line(state: int, at: int) -> int:
        stop, is_ascii, following = line_at(at)
        if not get(state, fields.IS_SKIPPING):
            length = stop - at
            if not is_ascii:
                length = checked_length(at, stop)
                if length < 0 or not get(state, fields.IS_UTF8):
                    give_up(UnicodeError, "Python must decode this line")
            path = text_in(
                "", get(state, fields.PATH), get(state, fields.PATH_SIZE), get(state, fields.PATH_LENGTH)
            )
            call(state, (path, at + get(state, fields.SHIFT)), text_in("", at, stop - at, length))
        return following

    return take_line


def _key_reader(kind: ArgumentKind, header: int) -> Callable[[int], Any]:
    """Takes the address of a pair or a group."""
    read_key, read_original = key_reader(kind), value_reader(kind)

    def read(at: int) -> Any:
        if uint32_at(at) < HAS_ORIGINAL:
            return read_key(at + header)[0]
        return read_original(at + header + uint32_at(at) - HAS_ORIGINAL + ORIGINAL_HEADER)[0]

    return read


@trusted
def _after_key(at: int, header: int) -> int:
    end = at + header + (uint32_at(at) & HAS_ORIGINAL - 1)
    return end if uint32_at(at) < HAS_ORIGINAL else end + ORIGINAL_HEADER + uint32_at(end)


def _pair_step(call: Call, keys: ArgumentKind, values: ArgumentKind) -> Step:
    read_key, read_value = _key_reader(keys, PAIR_HEADER), value_reader(values)

    @checked
    def take_pair(state: int, at: int) -> int:
        value = _after_key(at, PAIR_HEADER)
        if not get(state, fields.IS_SKIPPING):
            call(state, read_key(at), read_value(value)[0])
        return value + uint32_at(at + 4)

    return take_pair


def _group_step(call: Call, keys: ArgumentKind, values: ArgumentKind) -> Step:
    read_key, new_values = _key_reader(keys, GROUP_HEADER), GroupValues.maker(value_reader(values))

    @checked
    def take_group(state: int, at: int) -> int:
        runs = _after_key(at, GROUP_HEADER)
        end = runs + word_at(at + 4)
        if not get(state, fields.IS_SKIPPING):
            put(state, fields.RUN, runs)
            put(state, fields.RUNS_END, end)
            put(state, fields.REPEATS, 0)
            put(state, fields.IS_TAKEN, 0)
            call(state, read_key(at), new_values(state))
        return end

    return take_group


def _row_step(call: Call, kind: ArgumentKind, *, is_of_pairs: bool = False) -> Step:
    read_cells, new_row = cells_reader(kind.parts), FixedRow.maker(kind.names)

    @checked
    def take_row(state: int, at: int) -> int:
        if not get(state, fields.IS_SKIPPING):
            row = new_row(*read_cells(state, at))
            if is_of_pairs:
                call(state, row["key"], row["value"])
            else:
                call(state, None, row)
        return at + 1

    return take_row


_STEPS: dict[str, Callable[..., Step]] = {
    "lines": _line_step,
    "pairs": _pair_step,
    "groups": _group_step,
    "rows": _row_step,
    "columns": partial(_row_step, is_of_pairs=True),
}
