"""Generates a function's machine code, in the module of the kernel that calls it.

Arguments are borrowed and results owned. A variable releases its references after its last use. After an
exception they are released only where something may catch it; otherwise the run is over anyway.
"""

from collections.abc import Iterable
from typing import Any

from llvmlite import ir
from numba.core import callconv, cgutils

from shoal.jit.lowering import faults
from shoal.jit.python import modular
from shoal.jit.python.convention import CLASS_SHIFT, PLACED, STATUS, UNCATCHABLE, has_bit, status_of
from shoal.jit.python.flow import UNSET, Block, Constant, Jump, Operand, Step, Variable
from shoal.jit.python.inference import Instance
from shoal.jit.python.references import is_counted
from shoal.jit.python.rules import Code, Value
from shoal.jit.python.value_types import undefined

#: The status with which a generator ends.
FINISHED = callconv.RETCODE_STOPIT
#: One of our functions with no more steps than this is always inlined. LLVM judges the rest.
_FEW_STEPS = 40


def state_of(instance: Instance) -> list[Variable]:
    """What a generator keeps while it is paused, after the number of the block at which it goes on."""
    flow = instance.flow
    kept = {it for block in flow.resumed for it in (*block.parameters, *flow.live_in[block])}
    defined = [
        it for block in flow.blocks for it in (*block.parameters, *(step.result for step in block.steps))
    ]
    defined += [step.caught for step in flow.steps]
    return [it for it in defined if it in kept and instance.type_of(it) is not undefined]


def invoke(
    code: Code, instance: Instance, result: Any, arguments: list[Any], *, resumes: bool = False
) -> Any:
    """Call a function, or start a generator, whose `result` is then its state. Gives status and result.

    To resume a generator, the one argument is the address of its state.
    """
    builder, context = code.builder, code.context
    functions, key = vars(builder.module).setdefault("instances", {}), (instance, resumes, code.is_guarded)
    answer = cgutils.alloca_once(builder, context.get_value_type(result))
    arguments = [answer, builder.function.args[1], *arguments]
    if key not in functions:
        name = builder.module.get_unique_name(f"python.{instance.routine.code.co_name}")
        signature = ir.FunctionType(STATUS, [argument.type for argument in arguments])
        functions[key] = function = ir.Function(builder.module, signature, name)
        function.linkage = "internal"
        for attribute in _attributes(instance):
            function.attributes.add(attribute)
        _Lowering(context, instance, function, code.is_guarded).lower(resumes)
        function.never_fails = not resumes and _returns_only_zero(function)
    status = builder.call(functions[key], arguments)
    if getattr(functions[key], "never_fails", False):
        return status, builder.load(answer)
    has_failed = builder.icmp_signed("!=", status, STATUS(0))
    if resumes:
        has_failed = builder.and_(has_failed, builder.icmp_signed("!=", status, FINISHED))
    with builder.if_then(has_failed, likely=False):
        context.call_conv._return_errcode_raw(builder, status)
    return status, builder.load(answer)


def _returns_only_zero(function: Any) -> bool:
    ends = (block.terminator for block in function.blocks)
    return all(getattr(end.return_value, "constant", None) == 0 for end in ends if isinstance(end, ir.Ret))


def _attributes(instance: Instance) -> list[str]:
    routine = instance.routine
    if getattr(routine.function, "is_rare", False) and not routine.is_nested:
        return ["noinline"]
    is_wanted = (
        routine.is_users
        or str(routine.function.__module__).startswith("shoal.algorithms.")  # Built-in programs.
        or routine.is_kernel
        or routine.is_generator
        or len(instance.flow.steps) <= _FEW_STEPS
    )
    return ["alwaysinline"] * (is_wanted and not instance.is_recursive)


class _Lowering:
    def __init__(self, context: Any, instance: Instance, function: Any, is_guarded: bool) -> None:
        self._instance, self._flow, self._function, self._is_guarded = (
            instance,
            instance.flow,
            function,
            is_guarded,
        )
        self._builder = ir.IRBuilder(function.append_basic_block())
        self._builder.leave_with_error = self._leave_with_error
        self._code = Code(context, self._builder)
        self._code.is_unchecked = getattr(instance.routine.function, "is_unchecked", False)
        self._natives: dict[Operand, Any] = {}
        #: The addresses of the variables that are kept in memory: a generator's state, and iterators.
        self._places: dict[Operand, Any] = {}
        self._state: set[Operand] = set()
        self._borrowed: set[Operand] = set()
        #: The variables that hold references at this point.
        self._owned: list[Variable] = []
        self._starts: dict[Block, Any] = {}
        may_wrap = instance.routine.is_kernel or self._code.is_unchecked
        self._wrapping = set() if may_wrap else modular.wrapping_results(self._flow, instance.types)
        self._terms: dict[Operand, modular.Term] = {}
        self._step = self._flow.steps[0]
        #: The blocks through which errors leave, for the function and for a step, each with its phis.
        self._exit: Any = None
        self._landing: Any = None
        self._is_in_step = False
        self._point: Any = None

    def lower(self, resumes: bool) -> None:
        instance, builder, arguments = self._instance, self._builder, self._function.args
        if instance.routine.is_generator:
            state = arguments[2 if resumes else 0]
            self._point = cgutils.gep_inbounds(builder, state, 0, 0)
            kept = enumerate(state_of(instance), 1)
            self._places = {it: cgutils.gep_inbounds(builder, state, 0, at) for at, it in kept}
            self._state = set(self._places)
        for step in self._flow.steps:
            if step.function == "advance" and (iterator := step.operands[0]) not in self._places:
                held = self._code.context.get_value_type(instance.type_of(iterator))
                self._places[iterator] = cgutils.alloca_once(builder, held)
        self._resume() if resumes else self._enter()
        for block in self._flow.blocks:
            if block in self._starts:
                builder.position_at_end(self._starts[block])
                self._lower_block(block)

    def _enter(self) -> None:
        instance, code, entry = self._instance, self._code, self._flow.blocks[0]
        if instance.is_recursive and instance.routine.is_users:
            code.give_up_if(
                faults.is_stack_deep(self._builder), RecursionError, "maximum recursion depth exceeded"
            )
        needed = self._flow.live_on(entry.steps[0].edges[0])
        for parameter, given, native in zip(
            entry.parameters, instance.parameters, self._function.args[2:], strict=True
        ):
            if parameter in needed and (parameter in self._places or given != instance.type_of(parameter)):
                self._define(parameter, self._own(Value(given, native), instance.type_of(parameter)))
            else:
                self._natives[parameter] = native
                self._borrowed.add(parameter)
        self._take(entry.steps[0].edges[0], pauses=instance.routine.is_generator)

    def _resume(self) -> None:
        builder, finished = self._builder, self._builder.append_basic_block()
        choice = builder.switch(builder.load(self._point), finished)
        with builder.goto_block(finished):
            builder.ret(FINISHED)
        for number, block in enumerate(self._flow.resumed, 1):
            if block in self._instance.reached:
                choice.add_case(self._point.type.pointee(number), self._start_of(block))

    def _start_of(self, block: Block) -> Any:
        if block not in self._starts:
            self._starts[block] = self._builder.append_basic_block()
            with self._builder.goto_block(self._starts[block]):
                for parameter in (it for it in block.parameters if it not in self._places):
                    held = self._code.context.get_value_type(self._instance.type_of(parameter))
                    self._natives[parameter] = self._builder.phi(held)
        return self._starts[block]

    # Variables

    def _value(self, operand: Operand) -> Value:
        numba_type = self._instance.type_of(operand)
        if numba_type is undefined or operand is UNSET:
            return self._code.null(undefined)
        if isinstance(operand, Constant):
            return self._code.constant(operand.value)
        place = self._places.get(operand)
        return Value(numba_type, self._natives[operand] if place is None else self._builder.load(place))

    def _own(self, value: Value, wanted: Any) -> Any:
        with self._code.scope():
            return self._code.retained(self._code.converted(value, wanted))

    def _handed_over(self, operand: Operand, wanted: Any, dying: list[Variable]) -> Any:
        """A new reference. If the operand is about to release its own, that one is taken."""
        value = self._value(operand)
        if operand not in dying or value.type != wanted:
            return self._own(value, wanted)
        dying.remove(operand)
        self._forget(operand)
        return value.native

    def _define(self, variable: Variable, native: Any) -> None:
        if variable in self._places:
            self._builder.store(native, self._places[variable])
        else:
            self._natives[variable] = native
        self._owned = self._owned + [variable] * is_counted(self._instance.type_of(variable))

    def _forget(self, variable: Variable) -> None:
        """Whoever holds a generator releases all that is in its state."""
        self._owned = [it for it in self._owned if it is not variable]
        if variable in self._state:
            self._builder.store(
                self._code.null(self._instance.type_of(variable)).native, self._places[variable]
            )

    def _release(self, variables: Iterable[Variable]) -> None:
        for variable in list(variables):
            self._code.release(self._value(variable))
            self._forget(variable)

    def _dying(self, needed: set[Variable]) -> list[Variable]:
        return [it for it in self._owned if it not in needed]

    def _take(self, edge: Jump, *, pauses: bool = False) -> None:
        builder, target, owned = self._builder, edge.target, self._owned
        dying, type_of = self._dying(self._flow.live_in[target]), self._instance.type_of
        pairs = list(zip(target.parameters, edge.arguments, strict=True))
        repeated = {it for it in edge.arguments if edge.arguments.count(it) > 1}
        natives = [self._handed_over(it, type_of(to), [] if it in repeated else dying) for to, it in pairs]
        self._release(dying)
        start = None if pauses else self._start_of(target)
        for parameter, native in zip(target.parameters, natives, strict=True):
            if parameter in self._places:
                builder.store(native, self._places[parameter])
            elif not pauses:
                self._natives[parameter].add_incoming(native, builder.block)
        if pauses:
            builder.store(self._point.type.pointee(self._flow.resumed.index(target) + 1), self._point)
        builder.ret(STATUS(0)) if pauses else builder.branch(start)
        self._owned = owned

    # Steps

    def _lower_block(self, block: Block) -> None:
        instance, held = self._instance, (*block.parameters, *self._flow.live_in[block])
        self._owned = [it for it in held if it not in self._borrowed and is_counted(instance.type_of(it))]
        for step in block.steps[: instance.reached[block]]:
            self._step, self._landing, before = step, None, self._owned
            self._code.is_guarded = self._is_guarded or step.handler is not None
            try:
                if any(instance.type_of(it) is undefined for it in step.inputs):
                    break
                self._is_in_step = True
                self._lower_exit(step) if step is block.steps[-1] else self._lower_call(step)
                self._is_in_step = False
                self._land(before)
            except Exception as error:
                raise instance.refusal(error, step) from error
        if not self._builder.block.is_terminated:
            self._code.context.call_conv.return_uncatchable(
                self._builder, ValueError, "there is no value here"
            )

    def _lower_call(self, step: Step) -> None:
        code, wanted = self._code, self._instance.type_of(step.result)
        dying = self._dying(self._flow.live_after[step])
        if step.function == "present" and self._instance.type_of(step.operands[0]) == wanted:
            native = self._handed_over(step.operands[0], wanted, dying)
        else:
            with code.scope():
                found = self._result_of(step)
            native = self._adopted(found, wanted)
        self._release(dying)
        self._define(step.result, native)
        self._release(self._dying(self._flow.live_after[step]))

    def _adopted(self, found: Value, wanted: Any) -> Any:
        """A new reference, in the type of the variable that takes it."""
        if found.type == wanted:
            return found.native
        is_unused = not self._flow.uses[self._step.result]
        native = self._code.null(wanted).native if is_unused else self._own(found, wanted)
        self._code.release(found)
        return native

    def _result_of(self, step: Step) -> Value:
        code, values = self._code, [*map(self._value, step.operands)]
        named = {name: self._value(operand) for name, operand in step.keywords.items()}
        terms = [self._terms.get(operand) for operand in step.operands]
        if step.result in self._wrapping:
            found, self._terms[step.result] = modular.wrapped(code, modular.operator_of(step), values, terms)
            return found
        if any(terms):
            return modular.reduced(code, modular.operator_of(step), values, terms)
        if operation := self._instance.operations.get(step):
            return Value(operation.result, operation.emit(code, *values, **named))
        return code.call(step.function, *values, **named)

    def _lower_exit(self, step: Step) -> None:
        builder, instance, edges = self._builder, self._instance, self._instance.edges_taken(step)
        if step.function == "advance":
            return self._advance(step)
        if step.function == "raise":
            status, details, place = self._code.items(self._value(step.operands[0]))
            faults.note_place(builder, place.native)
            builder.store(builder.inttoptr(details.native, callconv.excinfo_ptr_t), self._function.args[1])
            return self._leave_with_error(status.native)
        if step.function in ("return", "yield") and step.operands:
            dying = self._dying(self._flow.live_after[step])
            builder.store(self._handed_over(step.operands[0], instance.result, dying), self._function.args[0])
        if step.function == "return":
            self._release(self._owned)
            self._finish()
            builder.ret(FINISHED if instance.routine.is_generator else STATUS(0))
        elif len(edges) == 1:
            self._take(edges[0], pauses=step.function == "yield")
        else:
            ways = [builder.append_basic_block() for _ in edges]
            builder.cbranch(self._value(step.operands[0]).native, *ways)
            for way, edge in zip(ways, edges, strict=True):
                builder.position_at_end(way)
                self._take(edge)
        return None

    def _finish(self) -> None:
        if self._point is not None:
            self._builder.store(self._point.type.pointee(0), self._point)

    def _advance(self, step: Step) -> None:
        builder, instance, iterator = self._builder, self._instance, step.operands[0]
        operation, ended, before = instance.operations[step], builder.append_basic_block(), self._owned
        with self._code.scope():
            item = operation.emit(
                self._code, Value(instance.type_of(iterator), self._places[iterator]), ended
            )
        if operation.result is undefined:
            builder.branch(ended)
        else:
            self._define(
                step.result, self._adopted(Value(operation.result, item), instance.type_of(step.result))
            )
            self._take(step.edges[0])
        builder.position_at_end(ended)
        self._owned = before
        self._take(step.edges[1])

    # Errors

    def _leave_with_error(self, status: Any) -> None:
        builder = self._builder
        is_catchable = not getattr(status, "constant", 0) & UNCATCHABLE
        has_more_to_do = (is_catchable and self._step.handler) or (self._is_guarded and self._owned)
        if not self._is_in_step or not has_more_to_do:
            return self._leave(status)
        if self._landing is None:
            with builder.goto_block(block := builder.append_basic_block()):
                self._landing = block, builder.phi(STATUS)
        self._landing[1].add_incoming(status, builder.block)
        builder.branch(self._landing[0])
        return None

    def _land(self, owned: list[Variable]) -> None:
        """Takes a step's errors to its handler, or releases what the function held."""
        if self._landing is None:
            return
        builder, step, (block, status) = self._builder, self._step, self._landing
        resumed, later, self._owned = builder.block, self._owned, owned
        builder.position_at_end(block)
        if step.handler:
            is_fatal = builder.or_(
                builder.icmp_signed("<", status, STATUS(0)), has_bit(builder, status, UNCATCHABLE)
            )
            with builder.if_then(is_fatal, likely=False):
                self._release(owned if self._is_guarded else ())
                self._leave(status)
            self._owned = owned
            details = builder.ptrtoint(builder.load(self._function.args[1]), cgutils.intp_t)
            members = [self._placed(status, self._place()), details, faults.take_place(builder)]
            self._define(step.caught, self._code.struct(self._instance.type_of(step.caught), members).native)
            self._take(step.handler)
        else:
            self._release(owned)
            self._leave(status)
        builder.position_at_end(resumed)
        self._owned = later

    def _place(self) -> Any:
        text = faults.place_text(self._instance.routine.code.co_filename, self._step.line)
        is_users = self._instance.routine.is_users
        return self._code.context.insert_const_string(self._builder.module, text) if is_users else None

    def _placed(self, status: Any, place: Any) -> Any:
        """Notes the user's line, unless a callee already has."""
        builder = self._builder
        if place is None:
            return status
        is_exception = builder.icmp_signed(">", status, STATUS(0))
        with builder.if_then(builder.and_(is_exception, builder.not_(has_bit(builder, status, PLACED)))):
            faults.note_place(builder, place)
        return builder.select(is_exception, builder.or_(status, STATUS(PLACED)), status)

    def _leave(self, status: Any) -> None:
        """All errors leave through one block."""
        builder, place = self._builder, self._place()
        if self._exit is None:
            with builder.goto_block(block := builder.append_basic_block("error")):
                self._exit = block, builder.phi(STATUS), place and builder.phi(cgutils.voidptr_t)
                final = self._placed(*self._exit[1:])
                if self._point is not None:  # Python would raise a RuntimeError in its place
                    number = STATUS(status_of(StopIteration).constant >> CLASS_SHIFT)
                    is_stop = builder.icmp_signed("==", builder.ashr(final, STATUS(CLASS_SHIFT)), number)
                    final = builder.select(is_stop, builder.or_(final, STATUS(UNCATCHABLE)), final)
                self._finish()
                builder.ret(final)
        block, statuses, places = self._exit
        statuses.add_incoming(status, builder.block)
        if place:
            places.add_incoming(place, builder.block)
        builder.branch(block)
