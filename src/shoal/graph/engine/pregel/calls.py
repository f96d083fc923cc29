"""One call of `compute`, with the vertex's value and its messages made ready for it."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

from shoal.graph.engine.pregel.views import HoldingVertex, Vertex
from shoal.graph.program.declaration import ProgramDeclaration
from shoal.graph.program.views import SCRATCH, combined
from shoal.jit.kernel import inline_allocating
from shoal.jit.slot_access import prefetch_packed, rewrite, unpacked, unset
from shoal.jit.views import Items

#: Takes a program, a thread's context, a vertex's number and its messages.
Caller: TypeAlias = Callable[[Any, Any, int, Any], None]
#: The phase in which a late combiner runs.
COMBINING = 1


def caller(declaration: ProgramDeclaration, *, native: bool) -> Caller:
    value, late = declaration.value, declaration.late_combiner
    if native:
        call = _call if value.is_scalar else _call_holding
    else:
        call = _call_and_store if value.is_mutable else _call
    if late:
        return _combining_first(call, by_method=late == "method")
    return _unpacking_first(call) if native and declaration.message.has_packed else call


@inline_allocating
def _call(program: Any, context: Any, number: int, messages: Any) -> None:
    program.compute(Vertex(context, number), messages)


@inline_allocating
def _call_holding(program: Any, context: Any, number: int, messages: Any) -> None:
    held = [unset(context.run.values, number)]
    context.state.holds_value = 0
    program.compute(HoldingVertex(context, number, held), messages)
    if context.state.holds_value:
        rewrite(context.run.values, number, held[0])


def _call_and_store(program: Any, context: Any, number: int, messages: Any) -> None:
    """What was changed in place is checked and converted, as it is when compiled code packs it."""
    _call(program, context, number, messages)
    context.run.values[number] = context.run.values[number]


@cache
def _unpacking_first(call: Caller) -> Caller:
    @inline_allocating
    def unpack_and_call(program: Any, context: Any, number: int, messages: Any) -> None:
        """Each is unpacked once, so that a change to one lasts."""
        for message in messages:
            prefetch_packed(message)
        call(program, context, number, Items(len(messages), [unpacked(message) for message in messages], 0))

    return unpack_and_call


@cache
def _combining_first(call: Caller, *, by_method: bool) -> Caller:
    combining = inline_allocating((lambda program: program) if by_method else (lambda program: None))

    @inline_allocating
    def combine_and_call(program: Any, context: Any, number: int, messages: Any) -> None:
        context.state.phase = COMBINING
        for message in messages:
            prefetch_packed(message)
        total, count = unset(context.gathered, SCRATCH), 0
        for message in messages:
            part = unpacked(message)
            total = combined(combining(program), context.gathered, total, part) if count else part
            count = 1
        context.state.phase = 0
        call(program, context, number, Items(count, [total], 0))

    return combine_and_call
