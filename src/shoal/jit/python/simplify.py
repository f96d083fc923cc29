"""Makes a flow of what was read: drops needless parameters, and joins what Python builds piecemeal."""

import operator
from collections import defaultdict
from types import FunctionType
from typing import Any

import numpy as np

from shoal.jit.python.bytecode import LookUp, Reader, assigned_by_closures
from shoal.jit.python.flow import (
    NONE,
    TRUE,
    UNSET,
    Block,
    Constant,
    ControlFlow,
    Jump,
    Operand,
    Routine,
    Step,
    blocks_from,
    count_uses,
)
from shoal.jit.python.idioms import Idioms
from shoal.jit.python.value_types import NO_ITEMS

_TAKE_SEQUENCES = (
    *(np.array, np.asarray, np.concatenate, np.stack, np.vstack, np.hstack, np.column_stack),
    *(np.zeros, np.ones),
)


def flow_of(routine: Routine, look_up: LookUp) -> ControlFlow:
    routine = routine._replace(cells=routine.cells | assigned_by_closures(routine.code))
    entry = Reader(routine, look_up).read()
    blocks = blocks_from(entry)
    _drop_constant_parameters(blocks)
    steps = [step for block in blocks for step in block.steps]
    early = {it.operands[1].value for it in steps if it.function == "capture" and it.operands[0] is not TRUE}  # type: ignore[union-attr]
    if early - routine.cells:  # a closure is made before they are assigned
        return flow_of(routine._replace(cells=routine.cells | early), look_up)
    _drop_steps(blocks, [step for step in steps if _does_nothing(step)])
    _drop_unused_parameters(blocks := blocks_from(entry))
    _Rewriter(blocks).rewrite()
    Idioms(blocks).mark()
    _drop_unused_parameters(blocks := blocks_from(entry))
    for edge in _edges(blocks):
        _skip_empty_blocks(edge)
    return ControlFlow(routine, entry)


def _does_nothing(step: Step) -> bool:
    if step.function == "write_cell":
        return step.operands[1] is UNSET
    return step.function == "capture" or (step.function == "check_assigned" and step.operands[0] is TRUE)


def _drop_steps(blocks: list[Block], steps: list[Step]) -> None:
    unwanted = set(steps)
    for block in blocks:
        block.steps = [step for step in block.steps if step not in unwanted]


def _edges(blocks: list[Block]) -> list[Jump]:
    return [edge for block in blocks for step in block.steps for edge in step.all_edges]


def _sources(blocks: list[Block]) -> dict[Operand, list[Operand]]:
    """What each parameter is given. The function's own are left out."""
    found = defaultdict[Operand, list[Operand]](list)
    for edge in _edges(blocks):
        for parameter, argument in zip(edge.target.parameters, edge.arguments, strict=True):
            found[parameter].append(argument)
    return dict(found)


def _keep_parameters(blocks: list[Block], kept: set[Operand]) -> None:
    for edge in _edges(blocks):
        edge.arguments = [
            it for to, it in zip(edge.target.parameters, edge.arguments, strict=True) if to in kept
        ]
    for block in blocks[1:]:
        block.parameters = [it for it in block.parameters if it in kept]


def _drop_constant_parameters(blocks: list[Block]) -> None:
    """Those that are given the same operand on every edge."""
    sources, replaced = _sources(blocks), dict[Operand, Operand]()

    def final(operand: Operand) -> Operand:
        while operand in replaced:
            operand = replaced[operand]
        return operand

    count = None
    while count != (count := len(sources)):
        for parameter, arguments in list(sources.items()):
            if len(given := set(map(final, arguments)) - {parameter}) == 1:
                replaced[parameter] = given.pop()
                del sources[parameter]
    _keep_parameters(blocks, set(sources))
    for step in (step for block in blocks for step in block.steps):
        step.operands = list(map(final, step.operands))
        step.keywords = {name: final(it) for name, it in step.keywords.items()}
        for edge in step.all_edges:
            edge.arguments = list(map(final, edge.arguments))


def _drop_unused_parameters(blocks: list[Block]) -> None:
    """A value that is only found not to be None is unused too."""
    steps, sources = [step for block in blocks for step in block.steps], _sources(blocks)
    sources |= {step.result: step.operands for step in steps if step.function == "present"}
    waiting = [operand for step in steps if step.function != "present" for operand in step.inputs]
    used = set(waiting)
    for operand in waiting:
        waiting += (new := set(sources.get(operand, ())) - used)
        used |= new
    _keep_parameters(blocks, used)
    _drop_steps(blocks, [step for step in steps if step.function == "present" and step.result not in used])
    _drop_constant_parameters(blocks)


def _skip_empty_blocks(edge: Jump) -> None:
    passed = set()
    while (block := edge.target) not in passed and not block.parameters and block.steps[0].function == "jump":
        passed.add(block)
        edge.target, edge.arguments = block.steps[0].edges[0].target, list(block.steps[0].edges[0].arguments)


def _constant(operand: Operand) -> Any:
    return operand.value if isinstance(operand, Constant) else None


class _Rewriter:
    def __init__(self, blocks: list[Block]) -> None:
        self._blocks, self._uses = blocks, count_uses(blocks)
        self._steps = [step for block in blocks for step in block.steps]
        self._makers: dict[Operand, Step] = {step.result: step for step in self._steps}
        self._dropped: list[Step] = []

    def rewrite(self) -> None:
        for step in self._steps:
            callee = _constant(step.operands[0]) if step.function == "call" else None
            if isinstance(callee, FunctionType | type | type(len) | np.ufunc | type(np.stack)):
                step.function, step.operands = callee, step.operands[1:]
        for step in self._steps:
            first = step.operands[0] if step.operands else NONE
            if step.function == "forget":
                self._forget(step)
            elif step.function == "list_to_tuple":
                self._join_tuples(step)
            elif step.function == "as_keywords":
                self._gather_keywords(step)
            elif step.function == "exception":
                self._describe_loosely(first)
            elif step.function in ("getiter", operator.contains) and self._uses[first] == 1:
                self._loosen_empty_tuple(first)
            elif step.function == "unpack":
                self._unzip(step)
            elif step.function is len:
                self._count_without_building(step)
            elif step.function in _TAKE_SEQUENCES:
                self._make_tuple(first)
            elif step.function == ".extend" and len(step.operands) == 2 and not self._uses[step.result]:
                self._spell_out(step)
        _drop_steps(self._blocks, self._dropped)

    def _made_by(self, operand: Operand, *functions: Any) -> Step | None:
        """The step that makes an operand which nothing else uses."""
        step = self._makers.get(operand)
        return step if step and step.function in functions and self._uses[operand] == 1 else None

    def _additions(self, container: Operand, last: Step) -> list[Step]:
        steps = (it for it in self._steps if it is not last and it not in self._dropped)
        return [step for step in steps if step.operands[:1] == [container]]

    def _forget(self, step: Step) -> None:
        """A nested function's annotations, and the tuple of its cells."""
        self._dropped.append(step)
        for operand in step.inputs:
            maker = self._makers.get(operand)
            if maker and self._uses[operand] == 1 and not maker.edges and maker.function != "present":
                self._forget(maker)

    def _spell_out(self, step: Step) -> None:
        """`[1, 2, 3]` is an empty list that is extended by a constant."""
        maker, items = self._makers.get(step.operands[0]), _constant(step.operands[1])
        is_next = maker is self._steps[self._steps.index(step) - 1]
        if maker and is_next and maker.function == "build_list" and type(items) is tuple:
            maker.operands += map(Constant, items)
            self._uses[maker.result] -= 1
            self._dropped.append(step)

    def _join_tuples(self, last: Step) -> None:
        """`(a, *b)` is built as a list, which could not keep the type of each item."""
        first = self._makers[last.operands[0]]
        first.function, additions = "build_tuple", self._additions(first.result, last)
        for step in additions:
            step.function, step.operands = (
                "build_tuple" if step.function == ".append" else tuple,
                step.operands[1:],
            )
        last.function, last.operands = "join_tuples", [step.result for step in (first, *additions)]

    def _gather_keywords(self, last: Step) -> None:
        """The keyword arguments of a starred call are built as a dict."""
        waiting, last.operands = [it for it in last.operands if it is not NONE], []
        for operand in waiting:
            maker = self._makers.get(operand)
            names = [_constant(it) for it in maker.operands[::2]] if maker else []
            merges = self._additions(operand, last)
            is_plain = all(it.function == "merge_keywords" for it in merges) and all(
                type(it) is str for it in names
            )
            if maker and maker.function == "build_map" and is_plain:
                last.keywords |= dict(zip(names, maker.operands[1::2], strict=True))
                waiting += [step.operands[1] for step in merges if step.operands[1] is not operand]
                self._dropped += [maker, *merges]
            else:
                last.operands.append(operand)

    def _describe_loosely(self, operand: Operand) -> None:
        """The message of an exception may show values that have no exact text in compiled code."""
        step = self._makers.get(operand)
        is_exception = step and isinstance(step.function, type) and issubclass(step.function, BaseException)
        if step and (is_exception or self._made_by(operand, operator.add, "build_string", format, str, repr)):
            for part in step.operands:
                self._describe_loosely(part)
            if step.function in (format, str, repr):
                step.function, step.operands = "describe", [Constant(step.function), *step.operands]

    def _count_without_building(self, step: Step) -> None:
        maker = self._made_by(step.operands[0], operator.and_, ".intersection") if step.operands else None
        if maker and maker is self._steps[self._steps.index(step) - 1] and len(maker.inputs) == 2:
            step.function, step.operands = (
                "count_common",
                [Constant(maker.function is operator.and_), *maker.inputs],
            )
            self._dropped.append(maker)

    def _unzip(self, step: Step) -> None:
        """In `names, sizes = zip(*rows)` nothing else sees the iterator, so each column can keep its type."""
        items, count, is_starred = step.operands
        maker = self._made_by(items, "call_starred")
        if maker and _constant(maker.operands[0]) is zip and _constant(count) and not _constant(is_starred):
            maker.function = "unzip"

    def _loosen_empty_tuple(self, iterable: Any) -> None:
        edges = (edge for edge in _edges(self._blocks) if iterable in edge.target.parameters)
        places = [(edge.arguments, edge.target.parameters.index(iterable)) for edge in edges]
        places += (
            [(step.operands, -1)] if (step := self._made_by(iterable, ".get")) and step.operands[2:] else []
        )
        for operands, place in places:
            if type(value := _constant(operands[place])) is tuple and not value:
                operands[place] = Constant(NO_ITEMS)

    def _make_tuple(self, operand: Operand) -> None:
        """A list that is written out for NumPy becomes a tuple, whose items keep their types."""
        if (step := self._made_by(operand, "build_list")) and step.operands:
            step.function = "build_tuple"
            for item in step.operands:
                self._make_tuple(item)
