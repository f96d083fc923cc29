"""Finds steps on text that have a quicker way, given a constant operand or all the uses of their result.

Types are not known yet. So such a step only gains a `Hint`, and its rule does the plain step if the operands
turn out to be something else (see `library/idiom_rules.py`).
"""

import operator
import sys
from collections import defaultdict
from typing import Any, NamedTuple

from shoal.jit.python.flow import FALSE, Block, Constant, Operand, Step
from shoal.jit.python.joining import constant_typers
from shoal.jit.python.value_types import Known

#: A part of a split that is this near to either end can be picked without a list.
NEAR_PARTS = 64
#: Fewer constants are compared one by one sooner than a text is hashed.
_MANY_CHOICES = 6
_COMPARISONS = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)
#: They only iterate over the operands from this position on.
_ITERATE_FROM: dict[Any, int] = {"getiter": 0, enumerate: 0, zip: 0, map: 1, filter: 1}
_FOLDED: dict[Any, tuple[type, ...]] = {len: (str,), operator.add: (str, str), operator.mul: (str, int)}


class Hint:
    """An operand that a rule can read when compiling."""

    def __init__(self, value: Any) -> None:
        self.value = value


constant_typers.append(lambda value: Known(value) if isinstance(value, Hint) else None)


class PartsRead(NamedTuple):
    """All that a function asks of the parts of a split, other than to iterate over them."""

    places: tuple[int, ...]
    #: Counting may stop at so many parts.
    enough: int


def _constant(operand: Operand) -> Any:
    return operand.value if isinstance(operand, Constant) else None


class Idioms:
    def __init__(self, blocks: list[Block]) -> None:
        self._steps = [step for block in blocks for step in block.steps]
        self._makers: dict[Operand, Step] = {step.result: step for step in self._steps}
        self._users = defaultdict[Operand, list[Step]](list)
        #: The parameters to which a variable is passed, and what each parameter is given.
        self._targets = defaultdict[Operand, list[Operand]](list)
        self._sources = defaultdict[Operand, set[Operand]](set)
        for step in self._steps:
            for operand in step.inputs:
                self._users[operand].append(step)
            for edge in step.all_edges:
                for parameter, argument in zip(edge.target.parameters, edge.arguments, strict=True):
                    self._targets[argument].append(parameter)
                    self._sources[parameter].add(argument)

    def mark(self) -> None:
        for step in self._steps:
            if step.function == ".split":
                self._mark_split(step)
            elif step.function == ".translate" and len(step.operands) == 2:
                self._mark_translation(step)
            elif step.function is operator.contains and step.operands:
                self._mark_choices(step)
            elif step.function is set and len(step.inputs) == 1:
                self._mark_distinct(step)

    def _hint(self, step: Step, name: str, value: Any) -> None:
        step.function, step.operands = name, [Constant(Hint(value)), *step.operands]

    def _only_users(self, operand: Operand) -> list[Step]:
        """None at all, if it is also passed to a block."""
        return [] if self._targets[operand] else self._users[operand]

    def _mark_split(self, split: Step) -> None:
        names: list[Operand] = [split.result]  # Testing a variable gives its value a new name.
        for name in names:
            tested = [step.result for step in self._users[name] if step.function == "present"]
            names += {*tested, *self._targets[name]}.difference(names)
        users = [step for name in names for step in self._users[name] if step.function != "present"]
        readings = [reading for step in users if (reading := self._reading(step, names))]
        if len(readings) < len(users) or not all(self._sources[name] <= {*names} for name in names):
            return
        for step in users:
            step.operands = [split.result if it in names else it for it in step.operands]
        places = sorted({place for reading in readings for place in reading.places})
        self._hint(
            split, "split_to_read", PartsRead(tuple(places), max((it.enough for it in readings), default=0))
        )

    def _reading(self, step: Step, names: list[Operand]) -> PartsRead | None:
        first = min((at for at, it in enumerate(step.operands) if it in names), default=-1)
        number: Any = _constant(step.operands[1]) if len(step.operands) > 1 else None
        is_near = type(number) is int and -NEAR_PARTS <= number < NEAR_PARTS
        if any(it in names for it in step.keywords.values()):
            return None
        if step.function == ".join" and type(_constant(step.operands[0])) is str:
            return PartsRead((), 0)
        if step.function in _ITERATE_FROM:
            return PartsRead((), 0) if first >= _ITERATE_FROM[step.function] else None
        if step.function is operator.getitem and is_near:
            return PartsRead((number,), number + 1 if number >= 0 else sys.maxsize)
        if step.function == "unpack" and is_near and step.operands[2] is FALSE:
            return PartsRead(tuple(range(number)), number + 1)
        if step.function is len:
            return PartsRead((), self._enough_for(step.result))
        return PartsRead((), 1) if step.function in (bool, operator.not_) else None

    def _enough_for(self, length: Operand) -> int:
        """A length that is only compared with constants need not be counted beyond them."""
        users = self._only_users(length)
        limits = [_constant(step.operands[-1]) if step.function in _COMPARISONS else None for step in users]
        are_small = bool(limits) and all(type(limit) is int and 0 <= limit < NEAR_PARTS for limit in limits)
        return max(limits) + 1 if are_small else sys.maxsize  # type: ignore[type-var, operator]

    def _folded(self, operand: Operand) -> Any:
        """The value of an expression such as `" " * len(string.punctuation)`, or None."""
        maker = self._makers.get(operand)
        if not maker or maker.keywords or maker.function not in _FOLDED:
            return _constant(operand)
        values = [*map(self._folded, maker.operands)]
        fits = tuple(map(type, values)) == _FOLDED[maker.function]
        return maker.function(*values) if fits else None

    def _mark_translation(self, step: Step) -> None:
        table, maker = _constant(step.operands[1]), self._makers.get(step.operands[1])
        if maker and maker.function == ".maketrans" and not maker.keywords:
            owner, *texts = map(self._folded, maker.operands)
            are_texts = len(texts) in (2, 3) and all(type(it) is str for it in texts)
            is_private = self._only_users(maker.result) == [step]
            if owner is str and are_texts and is_private and len(texts[0]) == len(texts[1]):
                step.operands[1] = Constant(table := str.maketrans(*texts))
                maker.function, maker.operands = "build_tuple", []
        if type(table) is dict:
            self._hint(step, "translate_by_constant", table)

    def _mark_choices(self, step: Step) -> None:
        items = _constant(step.operands[0])
        if type(items) in (list, tuple) and len(items) >= _MANY_CHOICES and {*map(type, items)} == {str}:
            self._hint(step, "is_among_constants", frozenset(items))

    def _mark_distinct(self, step: Step) -> None:
        users = self._only_users(step.result)
        if users and all(
            it.function in ("getiter", len, sorted) and it.inputs == [step.result] for it in users
        ):
            step.function = "distinct"
