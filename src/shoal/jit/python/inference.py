"""Finds the type of each variable in a function.

Types only grow, so the statements are applied until nothing changes. A container's type also flows
backwards, to wherever the container came from, since a list cannot be converted once it is shared.
"""

import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

from numba import types
from numba.core import ir
from numba.core.errors import TypingError

from shoal.jit.python import array_functions, calls, dicts, maths, objects  # noqa: F401 (they register rules)
from shoal.jit.python.elementwise import IN_PLACE
from shoal.jit.python.rules import Operation, resolve
from shoal.jit.python.tuples import picked
from shoal.jit.python.value_types import (
    BoundMethod,
    Dict,
    class_of_tuple,
    constant_type,
    holds_container,
    joined,
    required,
    tuple_type,
)

#: The expressions that only pass a value on, or that lowering builds in the type of their variable.
COPIES = ("cast", "build_list", "build_map", "pair_first", "pair_second", "null", "undef")


class Constant(NamedTuple):
    """An operand that is in the statement itself."""

    value: Any


class Starred(NamedTuple):
    """An item of a tuple that is passed with `*`."""

    variable: Any
    position: int


class CallSite(NamedTuple):
    #: A variable, or what `resolve` takes.
    function: Any
    operands: list[Any]
    keywords: dict[str, Any]


def call_in(statement: Any, typemap: dict[str, Any]) -> CallSite | None:
    """A statement or its expression, as a call."""
    match statement:
        case ir.SetItem():
            return CallSite(operator.setitem, [statement.target, statement.index, statement.value], {})
        case ir.StaticSetItem():
            return CallSite(operator.setitem, [statement.target, statement.index_var, statement.value], {})
        case ir.StoreMap():
            return CallSite(operator.setitem, [statement.dct, statement.key, statement.value], {})
        case ir.DelItem():
            return CallSite(operator.delitem, [statement.target, statement.index], {})
        case ir.SetAttr():
            return CallSite(setattr, [statement.target, Constant(statement.attr), statement.value], {})
        case ir.Print():
            return CallSite(print, [], {})
        case ir.Assign(value=ir.Expr() as expression) if expression.op not in COPIES:
            return _call_in_expression(expression, typemap)
    return None


def _call_in_expression(it: Any, typemap: dict[str, Any]) -> CallSite:
    match it.op:
        case "call":
            operands = list(it.args)
            if it.vararg and it.vararg.name in typemap:
                if not isinstance(starred := typemap[it.vararg.name], types.BaseTuple):
                    raise TypingError("only a tuple compiles after `*`")
                operands += [Starred(it.vararg, position) for position in range(len(starred))]
            elif it.vararg:
                operands.append(it.vararg)
            if it.varkwarg:
                raise TypingError("`**` in a call does not compile")
            return CallSite(it.func, operands, dict(it.kws))
        case "binop":
            return CallSite(it.fn, [it.lhs, it.rhs], {})
        case "inplace_binop":
            is_changed = isinstance(required(typemap.get(it.lhs.name)), types.Array | types.List | Dict)
            return CallSite(
                it.fn if is_changed or it.fn not in IN_PLACE else it.immutable_fn, [it.lhs, it.rhs], {}
            )
        case "unary":
            return CallSite(it.fn, [it.value], {})
        case "getitem":
            return CallSite(operator.getitem, [it.value, it.index], {})
        case "static_getitem":
            if isinstance(typemap.get(it.value.name), types.BaseTuple) and type(it.index) in (int, slice):
                return CallSite(picked, [it.value, Constant(it.index)], {})
            return CallSite(operator.getitem, [it.value, it.index_var or Constant(it.index)], {})
        case "getattr":
            return CallSite(getattr, [it.value, Constant(it.attr)], {})
        case "exhaust_iter":
            return CallSite("unpack", [it.value, Constant(it.count)], {})
        case "getiter" | "iternext":
            return CallSite(it.op, [it.value], {})
        case "build_tuple" | "build_set":
            return CallSite(it.op, list(it.items), {})
    raise TypingError("this expression does not compile")


def read_by(statement: Any) -> list[Any]:
    source = statement.value if isinstance(statement, ir.Assign) else statement
    return (
        [source] if isinstance(source, ir.Var) else source.list_vars() if isinstance(source, ir.Inst) else []
    )


def refusal(error: Exception, statement: Any) -> Exception:
    """A new error, because Numba keeps the one with which a callee failed and raises it again."""
    new: Any = TypingError(str(error) or repr(error), statement.loc)
    new.failure = getattr(error, "failure", None)
    return new


class Inference:
    def __init__(self, function: Any, arguments: tuple[Any, ...]) -> None:
        self.identity, self.arguments = function.func_id, arguments
        self.returned = types.undefined
        self.is_recursive, self.promised = False, set[Any]()
        self.types: dict[str, Any] = {}
        #: The variables that only stand for the lack of a value.
        self.unassigned: set[str] = set()
        self.operations: dict[Any, Operation] = {}
        self._blocks, self._reached = function.blocks, set[int]()
        self._statements: list[Any] = []
        self._seen: dict[Any, Any] = {}
        self._errors: dict[Any, Exception] = {}
        self._changes = 0
        for name, argument in zip(function.arg_names, arguments, strict=True):
            self.types[f"arg.{name}"] = argument
        self._reach(min(self._blocks))

    def run(self) -> None:
        """Also removes the branches that the types rule out, such as those for a field that is None."""
        calls.unfinished.append(self)
        try:
            while self._settle() or self._fill_an_empty_container():
                pass
        finally:
            calls.unfinished.pop()
        for statement in self._statements:
            if error := self._errors.get(id(statement)):
                raise refusal(error, statement) from error
        for statement in self._statements:
            is_needed = call_in(statement, self.types) or isinstance(statement, ir.Branch | ir.Return)
            if is_needed and any(variable.name not in self.types for variable in read_by(statement)):
                cause = (
                    "a recursion that never returns"
                    if self.is_recursive
                    else "a variable that is never assigned"
                )
                raise TypingError(f"this uses {cause}", statement.loc)
        if self.promised - {self.returned}:
            raise TypingError("functions that call each other must each return one type")
        self.returned = types.none if self.returned is types.undefined else self.returned
        for statement in self._statements:
            if isinstance(statement, ir.Return):
                self.types[statement.value.name] = self.returned
            self.unassigned |= {variable.name for variable in statement.list_vars()} - set(self.types)
        self.types |= dict.fromkeys(self.unassigned, types.none)
        for label in set(self._blocks) - self._reached:
            del self._blocks[label]
        for block in self._blocks.values():
            if len(targets := self._targets(block.terminator)) == 1:
                block.body[-1] = ir.Jump(targets[0], block.terminator.loc)

    def _targets(self, terminator: Any) -> list[int]:
        if not isinstance(terminator, ir.Branch):
            return terminator.get_targets()
        condition = self.types.get(terminator.cond.name)
        if isinstance(condition, types.BooleanLiteral):
            return [terminator.truebr if condition.literal_value else terminator.falsebr]
        return terminator.get_targets() if condition is not None else []

    def _reach(self, label: int) -> None:
        if label not in self._reached:
            self._reached.add(label)
            self._statements += self._blocks[label].body
            self._changes += 1

    def _settle(self) -> bool:
        """Whether anything changed. Calls wait for the rest, so that few callees are compiled in vain."""
        before = self._changes
        for statement in self._statements:
            if self._is_costly(statement):
                self._apply_all_cheap()
            self._apply(statement)
        return self._changes != before

    def _apply_all_cheap(self) -> None:
        while self._changes != self._seen.get(None):
            self._seen[None] = self._changes
            for statement in self._statements:
                if not self._is_costly(statement):
                    self._apply(statement)

    def _is_costly(self, statement: Any) -> bool:
        if isinstance(statement, ir.Assign) and getattr(statement.value, "op", None) == "call":
            return isinstance(self.types.get(statement.value.func.name), types.Dispatcher | BoundMethod)
        return isinstance(statement, ir.SetAttr)

    def _fill_an_empty_container(self) -> bool:
        """One that stays empty may as well be of integers."""
        for name, found in self.types.items():
            if isinstance(found, types.List) and found.dtype is types.undefined:
                return self._grow(name, types.List(types.int64))
            if isinstance(found, Dict) and types.undefined in found.key:
                return self._grow(
                    name, Dict(*(types.int64 if it is types.undefined else it for it in found.key))
                )
        return False

    def _apply(self, statement: Any) -> None:
        state = [self.types.get(variable.name) for variable in read_by(statement)], self.returned
        if isinstance(statement, ir.Assign) and holds_container(own := self.types.get(statement.target.name)):
            state[0].append(own)
        if self._seen.get(id(statement)) == state:
            return
        self._seen[id(statement)] = state
        self._errors.pop(id(statement), None)
        try:
            self._infer(statement)
        except Exception as error:  # it may pass, as the types grow
            self._errors[id(statement)] = error

    def _grow(self, name: str, numba_type: Any) -> bool:
        old = self.types.get(name, types.undefined)
        new = joined(old, numba_type)
        if new is old or new == old:
            return False
        if len(new.name) > 10_000:
            raise TypingError("this value nests without end")
        self.types[name] = new
        self._changes += 1
        return True

    def _demand(self, operand: Any, numba_type: Any) -> None:
        """Widen the containers in a variable, since they are to be shared with one of this type."""
        if (
            isinstance(operand, ir.Var)
            and numba_type is not None
            and holds_container(self.types[operand.name])
        ):
            self._grow(operand.name, _containers_of(numba_type, self.types[operand.name]))

    def type_of(self, operand: Any) -> Any:
        if isinstance(operand, Constant):
            return constant_type(operand.value)
        if isinstance(operand, Starred):
            return self.types[operand.variable.name][operand.position]
        return self.types[operand.name]

    def _infer(self, statement: Any) -> None:
        if any(variable.name not in self.types for variable in read_by(statement)):
            return
        if call := call_in(statement, self.types):
            self._infer_call(statement, call)
        elif isinstance(statement, ir.Assign):
            self._infer_copy(statement.target, statement.value)
        elif isinstance(statement, ir.Return):
            before = self.returned
            self.returned = joined(before, types.unliteral(self.types[statement.value.name]))
            self._changes += self.returned != before
            self._demand(statement.value, self.returned)
        elif isinstance(statement, ir.Branch | ir.Jump):
            for label in self._targets(statement):
                self._reach(label)

    def _infer_call(self, statement: Any, call: CallSite) -> None:
        operands = [self.type_of(operand) for operand in call.operands]
        callee = self.types[call.function.name] if isinstance(call.function, ir.Var) else call.function
        if callee is picked:
            operation = picked(operands[0], call.operands[1].value)
        else:
            operation = resolve(
                callee, *operands, **{key: self.type_of(it) for key, it in call.keywords.items()}
            )
        self.operations[id(statement)] = operation
        needs = list(operation.needs)
        if isinstance(callee, BoundMethod) and needs:
            self._demand(call.function, BoundMethod(needs.pop(0), callee.attribute))
        for operand, needed in zip(call.operands, needs, strict=False):
            self._demand(operand, needed)
        if isinstance(statement, ir.Assign):
            self._grow(statement.target.name, operation.result)
            if holds_container(result := self.types.get(statement.target.name)):
                for operand, needed in self._sources(call, callee, operands, result):
                    self._demand(operand, needed)

    def _sources(
        self, call: CallSite, callee: Any, operands: list[Any], result: Any
    ) -> Iterator[tuple[Any, Any]]:
        """The operands from which a container in the result came, and the types that they then need."""
        owner: Any = operands[0] if operands else None
        if callee == "build_tuple":
            yield from zip(call.operands, result, strict=True)
        elif callee == "unpack" and isinstance(owner, types.BaseTuple):
            yield call.operands[0], result
        elif callee is picked and isinstance(position := call.operands[1].value, int):
            parts = list(owner)
            parts[position] = result
            yield call.operands[0], tuple_type(parts)
        elif callee is getattr and isinstance(result, BoundMethod):
            yield call.operands[0], result.owner
        elif callee in IN_PLACE:
            yield call.operands[0], result
        elif callee is operator.getitem and isinstance(owner, Dict):
            yield call.operands[0], Dict(owner.key_type, result)
        elif (
            callee is operator.getitem
            and isinstance(owner, types.List)
            and not isinstance(operands[1], types.SliceType)
        ):
            yield call.operands[0], types.List(result)
        elif isinstance(callee, BoundMethod) and callee.attribute == "setdefault":
            yield call.function, BoundMethod(Dict(callee.owner.key_type, result), callee.attribute)

    def _infer_copy(self, target: Any, value: Any) -> None:
        name = target.name
        match getattr(value, "op", value):
            case ir.Const() | ir.Global() | ir.FreeVar():
                self._grow(name, constant_type(value.value))
            case ir.Arg():
                given = self.arguments[value.index]
                self._grow(name, constant_type(given.value) if isinstance(given, types.Omitted) else given)
            case ir.Yield():
                self._grow(name, types.none)
            case ir.Var() | "cast":
                source = value if isinstance(value, ir.Var) else value.value
                self._grow(name, self.types[source.name])
                self._demand(source, self.types[name])
            case "pair_first" | "pair_second":
                pair = self.types[value.value.name]
                self._grow(name, pair.first_type if value.op == "pair_first" else pair.second_type)
            case "build_list":
                self._grow(name, types.List(joined(types.undefined, *map(self.type_of, value.items))))
                for item in value.items:
                    self._demand(item, self.types[name].dtype)
            case "build_map":
                pairs = (Dict(self.type_of(key), self.type_of(item)) for key, item in value.items)
                self._grow(name, joined(Dict(types.undefined, types.undefined), *pairs))
                for _, item in value.items:
                    self._demand(item, self.types[name].value_type)


def _containers_of(wide: Any, narrow: Any) -> Any:
    """`narrow`, with the containers of `wide` in the place of its own."""
    if isinstance(narrow, types.Optional):
        return types.Optional(_containers_of(wide, narrow.type))
    wide = required(wide)
    if isinstance(narrow, types.BaseTuple):
        return tuple_type(map(_containers_of, wide, narrow), class_of_tuple(narrow))
    return wide if holds_container(narrow) else narrow
