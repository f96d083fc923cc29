"""A function as blocks of steps, in which each variable is assigned once."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from inspect import CO_GENERATOR
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from shoal.code_origin import is_shoal_file


class Routine(NamedTuple):
    """A function, or a lambda, comprehension or function inside it."""

    function: FunctionType
    code: CodeType
    #: The variables that are kept in cells, since a closure must see them change. The rest are copied.
    cells: frozenset[str] = frozenset()
    #: By which a nested function calls itself.
    own_name: str | None = None
    #: Of a generator that takes a sink as a last argument, and adds its items to that without pausing.
    pushes: bool = False
    #: Whether it means what `kernel_rules` say.
    is_kernel: bool = False

    @property
    def is_nested(self) -> bool:
        return self.code.co_qualname != self.function.__code__.co_qualname

    @property
    def is_generator(self) -> bool:
        return bool(self.code.co_flags & CO_GENERATOR) and not self.pushes

    @property
    def is_users(self) -> bool:
        """Whether errors may name its lines. `dataclass` makes its methods from a string."""
        file = self.code.co_filename
        is_made = file == "<string>" and self.code.co_name.startswith("__")
        return not (self.is_kernel or is_made or is_shoal_file(file))

    @property
    def captured(self) -> list[str]:
        return [name for name in self.code.co_freevars if name != self.own_name] if self.is_nested else []


class Variable:
    __slots__ = ()


@dataclass(eq=False, frozen=True)
class Constant:
    value: Any


Operand = Variable | Constant
#: What a variable holds before it is assigned.
UNSET = Constant(object())
TRUE, FALSE, NONE = map(Constant, (True, False, None))


@dataclass(eq=False)
class Jump:
    target: "Block"
    #: One for each of the target's parameters.
    arguments: list[Operand]


@dataclass(eq=False)
class Step:
    """A call of what `resolve` takes. A block ends with one of these instead:

    "jump"; "branch", with an edge for true and one for false; "advance", whose first edge has the iterator's
    next item as the result, and whose second is taken at its end; "yield"; "return"; "raise".
    """

    function: Any
    operands: list[Operand]
    line: int
    keywords: dict[str, Operand] = field(default_factory=dict)
    result: Variable = field(default_factory=Variable)
    edges: list[Jump] = field(default_factory=list)
    #: Where an exception goes, as `caught`.
    handler: Jump | None = None
    caught: Variable = field(default_factory=Variable)

    @property
    def inputs(self) -> list[Operand]:
        return [*self.operands, *self.keywords.values()]

    @property
    def all_edges(self) -> list[Jump]:
        return [*self.edges, self.handler] if self.handler else self.edges


@dataclass(eq=False)
class Block:
    parameters: list[Variable] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)


def blocks_from(entry: Block) -> list[Block]:
    """Each comes before those that it leads to, loops aside."""

    def targets(block: Block) -> Iterator[Block]:
        return (edge.target for step in reversed(block.steps) for edge in reversed(step.all_edges))

    finished, seen, path = [], {entry}, [(entry, targets(entry))]
    while path:
        if target := next((it for it in path[-1][1] if it not in seen), None):
            seen.add(target)
            path.append((target, targets(target)))
        else:
            finished.append(path.pop()[0])
    return finished[::-1]


def count_uses(blocks: list[Block]) -> Counter[Operand]:
    steps = [step for block in blocks for step in block.steps]
    passed = (argument for step in steps for edge in step.all_edges for argument in edge.arguments)
    return Counter([*(operand for step in steps for operand in step.inputs), *passed])


def _variables(operands: list[Operand]) -> set[Variable]:
    return {operand for operand in operands if isinstance(operand, Variable)}


class ControlFlow:
    """The first block only takes the arguments, and then what a nested function captured."""

    def __init__(self, routine: Routine, entry: Block) -> None:
        self.routine, self.blocks, self.parameters = routine, blocks_from(entry), entry.parameters
        self.steps = [step for block in self.blocks for step in block.steps]
        self.uses = count_uses(self.blocks)
        #: The variables that are still needed as a block starts, its parameters aside, and after a step.
        self.live_in: dict[Block, set[Variable]] = {block: set() for block in self.blocks}
        self.live_after: dict[Step, set[Variable]] = {}
        while sum([self._update_liveness(block) for block in reversed(self.blocks)]):
            pass

    def live_on(self, edge: Jump) -> set[Variable]:
        return self.live_in[edge.target] | _variables(edge.arguments)

    def _update_liveness(self, block: Block) -> bool:
        live = set[Variable]().union(*map(self.live_on, block.steps[-1].edges))
        for step in reversed(block.steps):
            self.live_after[step] = live
            live = live - {step.result} | _variables(step.inputs)
            if step.handler:
                live |= self.live_on(step.handler) - {step.caught}
        before, self.live_in[block] = self.live_in[block], live - set(block.parameters)
        return before != self.live_in[block]

    @cached_property
    def aliased(self) -> set[Variable]:
        """The variables that are passed on while they are still needed. The rest can be handed over."""
        found: set[Variable] = set()
        for step in self.steps:
            later = self.live_after[step] | (self.live_on(step.handler) if step.handler else set())
            groups = [(edge.arguments, self.live_in[edge.target]) for edge in step.all_edges]
            for operands, needed in groups + [(step.inputs, later)] * (step.function != "advance"):
                found |= {it for it in _variables(operands) if it in needed or operands.count(it) > 1}
        return found

    @cached_property
    def resumed(self) -> list[Block]:
        """Where a generator starts, and where it goes on after each `yield`."""
        pauses = [self.steps[0], *(step for step in self.steps if step.function == "yield")]
        return list(dict.fromkeys(step.edges[0].target for step in pauses))
