"""Finds the type of each variable of a function, for the types of its arguments.

Types only grow, so the steps are applied until nothing changes. A container's type also flows backwards, to
wherever the container came from, since it cannot be converted once it is shared. That flow crosses calls.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from itertools import islice
from types import CodeType, FunctionType
from typing import Any

from numba import types
from numba.core.errors import TypingError

from shoal.jit.lowering.views import ViewType
from shoal.jit.python.failures import refusal
from shoal.jit.python.flow import UNSET, Block, Constant, ControlFlow, Jump, Operand, Routine, Step, Variable
from shoal.jit.python.joining import blurred, constant_type, demanded, joined
from shoal.jit.python.kernel_rules import joined_in_kernel, resolve_in_kernel
from shoal.jit.python.rules import Operation, phrase, resolve
from shoal.jit.python.simplify import flow_of
from shoal.jit.python.value_types import (
    Collection,
    Container,
    holds,
    parts_of,
    shared,
    types_in,
    undefined,
    with_parts,
)
from shoal.jit.user_code import ReachedValues, is_built_in, read_now
from shoal.jit.walk import nested_code

_DEEPEST, _MOST_PASSES = 40, 100


class Unit:
    """The functions of one program, each typed once for each set of arguments."""

    def __init__(self, reach: ReachedValues, edited: dict[FunctionType, CodeType] | None = None) -> None:
        """`edited` gives code that is compiled in the place of a function's own."""
        self.reach, self._edited = reach, edited or {}
        self._users_flow = cache(partial(flow_of, look_up=reach.read))
        self._instances: dict[Any, Instance] = {}
        self.blurred: set[type] = set()
        self._failures: dict[Any, Exception] = {}
        #: Those whose types are being inferred, outermost first.
        self.unfinished: list[Instance] = []

    def routine(self, function: FunctionType) -> Routine:
        return Routine(function, self._edited.get(function, function.__code__))

    def flow(self, routine: Routine) -> ControlFlow:
        return (_own_flow if routine.is_kernel or is_built_in(routine.function) else self._users_flow)(
            routine
        )

    def instance(self, routine: Routine, arguments: tuple[Any, ...], wanted: Any) -> "Instance":
        """`wanted` has the containers to which those in its results must grow."""
        key = routine, arguments, wanted
        if key in self._failures:
            raise self._failures[key]
        if key not in self._instances:
            if len(self.unfinished) > _DEEPEST:
                raise TypingError("a recursion whose arguments keep changing their types does not compile")
            self._instances[key] = instance = Instance(self, *key)
            known = len(self._instances)
            self.unfinished.append(instance)
            try:
                while not instance.infer():  # its callees were told of a result that has since grown
                    self._instances = dict(islice(self._instances.items(), known))
            except BaseException as error:
                if any(it.is_recursive for it in self.unfinished) or not isinstance(error, TypingError):
                    self._instances = dict(islice(self._instances.items(), known - 1))
                else:
                    self._failures[key] = error
                raise
            finally:
                self.unfinished.pop()
        elif (instance := self._instances[key]) in self.unfinished:
            instance.is_recursive = True
        return instance


@cache
def _own_flow(routine: Routine) -> ControlFlow:
    return flow_of(routine, read_now)


#: The last is the one being compiled. Numba's lock lets one thread compile at a time.
units = [Unit(ReachedValues())]


@contextmanager
def within(unit: Unit) -> Iterator[None]:
    units.append(unit)
    token = blurred.set(unit.blurred)
    try:
        yield
    finally:
        blurred.reset(token)
        units.pop()


class Instance:
    def __init__(self, unit: Unit, routine: Routine, arguments: tuple[Any, ...], wanted: Any) -> None:
        self.unit, self.routine, self.arguments, self._wanted_result = unit, routine, arguments, wanted
        #: The arguments' types, with their containers grown as the function needs.
        self.parameters = arguments
        #: Of what it returns or, for a generator, yields.
        self.result = undefined
        self.is_recursive = False
        self._resolve: Any = resolve_in_kernel if routine.is_kernel else resolve
        self._joined: Any = joined_in_kernel if routine.is_kernel else joined
        self._start(unit.flow(routine))

    def _start(self, flow: ControlFlow) -> None:
        self.flow = flow
        self.types: dict[Operand, Any] = {}
        self.operations: dict[Step, Operation] = {}
        #: For each block that the types do not rule out, how many of its steps can start.
        self.reached: dict[Block, int] = {}
        self._wanted: dict[Operand, Any] = {}
        self._seen: dict[Step, Any] = {}
        self._errors: dict[Step, Exception] = {}
        self._has_changed, self._waiting = False, set[Block]()

    def infer(self) -> bool:
        """False if it must be done again, since it calls itself and its signature has changed."""
        before = self.result, self.parameters
        self._seen.clear()
        self._settle()
        first_errors = [(step, self._errors[step]) for step in self._failed()]
        while self._failed() and self._fill_an_empty_container():
            self._settle()
        own = (self._wanted.get(it, undefined) for it in self.flow.parameters)
        self.parameters = tuple(map(demanded, self.parameters, own))
        if self.is_recursive and before != (self.result, self.parameters):
            return False
        if failed := self._failed():
            step, error = next((it for it in first_errors if it[0] in failed), first_errors[0])
            raise self.refusal(error, step) from error
        if stale := self._stale_captures():
            self._start(self.unit.flow(self.routine._replace(cells=self.flow.routine.cells | stale)))
            self.result, self.parameters = undefined, self.arguments
            return False
        return True

    def refusal(self, error: Exception, step: Step) -> Exception:
        try:
            keywords = {name: self.type_of(it) for name, it in step.keywords.items()}
            shown = phrase(step.function, [*map(self.type_of, step.operands)], keywords)
        except (TypingError, KeyError):
            shown = "this expression"
        return refusal(error, self.routine, step.line, f"{shown} does not compile")

    def type_of(self, operand: Operand) -> Any:
        if operand not in self.types and isinstance(operand, Constant):
            self.types[operand] = undefined if operand is UNSET else constant_type(operand.value)
        return self.types.get(operand, undefined)

    def edges_taken(self, step: Step) -> list[Jump]:
        if step.function == "advance" and self.type_of(step.result) is undefined:
            return step.edges[1:]
        if step.function == "branch" and isinstance(known := self.type_of(step.operands[0]), types.Literal):
            return [step.edges[not known.literal_value]]
        return step.edges

    def _steps(self) -> list[Step]:
        return [step for block, count in self.reached.items() for step in block.steps[:count]]

    def _failed(self) -> list[Step]:
        return sorted((step for step in self._steps() if step in self._errors), key=lambda step: step.line)

    def _settle(self) -> None:
        for _ in range(_MOST_PASSES):
            self._has_changed, self._waiting, self.reached = False, {self.flow.blocks[0]}, {}
            for parameter, given in zip(self.flow.parameters, self.parameters, strict=True):
                self._set(parameter, given)
            for block in self.flow.blocks:
                if block in self._waiting:
                    self._apply_block(block)
            if not self._has_changed:
                return
        reason = "a value that nests without end does not compile: keep its parts in a list"
        raise refusal(TypingError(reason), self.routine, self.routine.code.co_firstlineno, reason)

    def _apply_block(self, block: Block) -> None:
        """After an error the steps that do not depend on it go on, since they may show what it lacked."""
        has_failed = False
        for count, step in enumerate(block.steps, 1):
            self.reached[block] = count
            try:
                self._errors.pop(step, None)
                if self._apply(step) or has_failed:
                    continue
            except Exception as error:
                self._errors[step], has_failed = error, True
                self._seen.pop(step, None)
                continue
            return

    def _apply(self, step: Step) -> bool:
        """Whether the next step can follow."""
        given = [*map(self.type_of, step.inputs)]
        if step.handler:
            self._set(step.caught, resolve("caught").result)
            self._follow(step.handler)
        if step.function in ("return", "yield") and given:
            self.result = demanded(self._joined(self.result, given[0]), self._wanted_result)
            self._demand(step.operands[0], self.result)
        if any(it is undefined for it in given) and step.function != "check_assigned":
            return False
        if step.function not in ("jump", "branch", "return", "yield", "raise"):
            self._apply_call(step, given)
        for edge in self.edges_taken(step):
            self._follow(edge)
        return bool(step.edges) or self.types.get(step.result) is not undefined

    def _apply_call(self, step: Step, given: list[Any]) -> None:
        wanted = self._wanted.get(step.result, undefined)
        if self._seen.get(step) == (given, wanted):
            return
        is_unused = not self.flow.uses[step.result] and not self.routine.is_kernel
        if is_unused and given and _is_of_kernel(step.function, given[0]):
            self._set(step.result, types.none)  # It is typed when lowered, with its operands' final types.
            return
        operands, keywords = (
            given[: len(step.operands)],
            zip(step.keywords, given[len(step.operands) :], strict=True),
        )
        operation = self._resolve(step.function, *operands, **dict(keywords))
        if operation.widen and (wide := demanded(operation.result, wanted)) != operation.result:
            operation = operation.widen(wide)
        self.operations[step], self._seen[step] = operation, (given, wanted)
        self._set(step.result, operation.result)
        for key, needed in operation.needs.items():
            self._demand(step.operands[key] if isinstance(key, int) else step.keywords[key], needed)

    def _follow(self, edge: Jump) -> None:
        self._waiting.add(edge.target)
        for parameter, argument in zip(edge.target.parameters, edge.arguments, strict=True):
            self._set(parameter, self._joined(self.type_of(parameter), self.type_of(argument)))
            self._demand(argument, self.types[parameter])

    def _set(self, variable: Variable, numba_type: Any) -> None:
        numba_type = demanded(numba_type, self._wanted.get(variable, undefined))
        numba_type = shared(numba_type) if variable in self.flow.aliased else numba_type
        if self.types.get(variable) != numba_type:
            self.types[variable], self._has_changed = numba_type, True

    def _demand(self, operand: Operand, numba_type: Any) -> None:
        """Widen the containers in a variable, since they are to be shared with one of this type."""
        if isinstance(operand, Variable) and holds(own := self.type_of(operand), Container):
            wide = demanded(own, numba_type)
            if wide != own:
                self._wanted[operand] = self.types[operand] = wide
                self._has_changed = True

    def _fill_an_empty_container(self) -> bool:
        """One that stays empty may as well be of integers, if a step cannot do without knowing."""
        self._has_changed = False
        for operand in (operand for step in self._failed() for operand in step.inputs):
            if not self._has_changed:
                self._demand(operand, _filled(self.types.get(operand, undefined)))
        return self._has_changed

    def _stale_captures(self) -> frozenset[str]:
        """The variables that are assigned while a closure that copied them can still run."""
        inner, found = list(nested_code(self.routine.code))[1:], set()
        for step in (step for step in self._steps() if step.function == "rebind"):
            name = self.type_of(step.operands[0]).literal_value
            for variable in (*self.flow.live_after[step], *self.flow.parameters):
                routines = [getattr(it, "purpose", None) for it in types_in(self.type_of(variable))]
                if any(
                    isinstance(it, Routine) and it.code in inner and name in it.captured for it in routines
                ):
                    found.add(name)
        return frozenset(found)


def _is_of_kernel(function: Any, owner: Any) -> bool:
    """Whether it is a method or setter of a view, which cannot change the types of what it is given."""
    if not isinstance(owner, ViewType) or not (function is setattr or str(function).startswith(".")):
        return False
    return function is setattr or isinstance(owner.look_up(function[1:]), FunctionType)


def _filled(numba_type: Any) -> Any:
    parts = parts_of(numba_type)
    is_collection = isinstance(numba_type, Collection)
    return with_parts(
        numba_type, [types.int64 if it is undefined and is_collection else _filled(it) for it in parts]
    )
