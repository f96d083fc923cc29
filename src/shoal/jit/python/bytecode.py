"""Reads the bytecode of Python 3.11 to 3.14 into blocks, by running it on variables instead of values."""

import builtins
import dis
import operator
import sys
from collections.abc import Callable
from importlib import import_module
from inspect import CO_GENERATOR, CO_VARARGS, CO_VARKEYWORDS
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from numba.core.errors import TypingError

from shoal.code_origin import is_versioned
from shoal.jit.python.failures import refusal
from shoal.jit.python.flow import (
    FALSE,
    NONE,
    TRUE,
    UNSET,
    Block,
    Constant,
    Jump,
    Operand,
    Routine,
    Step,
    Variable,
)
from shoal.jit.user_code import Undefined

#: Gives a global or closed-over variable of a function, or an attribute of a module or class.
LookUp = Callable[[Any, str], Any]

_SYMBOLS = "+ & // << @ * % | ** >> - / ^".split()  # noqa: SIM905
_NAMES = "add and_ floordiv lshift matmul mul mod or_ pow rshift sub truediv xor".split()  # noqa: SIM905
OPERATORS: dict[str, Any] = {
    **{symbol: getattr(operator, name) for symbol, name in zip(_SYMBOLS, _NAMES, strict=True)},
    **{
        f"{it}=": getattr(operator, f"i{name.rstrip('_')}") for it, name in zip(_SYMBOLS, _NAMES, strict=True)
    },
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    ">": operator.gt,
    ">=": operator.ge,
    "!=": operator.ne,
}
#: The instructions that only call a function on the top of the stack, with how many items they take.
_CALLS = {
    "UNARY_NEGATIVE": (operator.neg, 1),
    "UNARY_POSITIVE": (operator.pos, 1),
    "INTRINSIC_UNARY_POSITIVE": (operator.pos, 1),
    "UNARY_NOT": (operator.not_, 1),
    "UNARY_INVERT": (operator.invert, 1),
    "BINARY_SUBSCR": (operator.getitem, 2),
    "GET_YIELD_FROM_ITER": ("getiter", 1),
    "LIST_TO_TUPLE": ("list_to_tuple", 1),
    "INTRINSIC_LIST_TO_TUPLE": ("list_to_tuple", 1),
    "FORMAT_WITH_SPEC": (format, 2),
}
#: Those that leave their operand on the stack.
_TESTS = {"GET_LEN": len, "MATCH_SEQUENCE": "match_sequence", "MATCH_MAPPING": "match_mapping"}
#: Those that add to a container further down the stack.
_ADDITIONS = {
    "LIST_APPEND": ".append",
    "LIST_EXTEND": ".extend",
    "SET_ADD": ".add",
    "SET_UPDATE": ".update",
    "DICT_UPDATE": ".update",
    "DICT_MERGE": "merge_keywords",
    "MAP_ADD": operator.setitem,
}
_IGNORED = {
    "NOP",
    "RESUME",
    "PRECALL",
    "EXTENDED_ARG",
    "COPY_FREE_VARS",
    "NOT_TAKEN",
    "SET_FUNCTION_ATTRIBUTE",
}
_REFUSED = {
    "WITH": "`with` does not compile: call what it does directly",
    "SPECIAL": "`with` does not compile: call what it does directly",
    "GLOBAL": "assigning to a global does not compile: keep the value in the vertex, or in an aggregator",
    "CLASS": "a class inside a function does not compile: define it at the top of the module",
}
_CONVERSIONS = (None, str, repr, ascii)
_COMMON_CONSTANTS = (AssertionError, NotImplementedError, tuple, all, any)
_DEFAULTS, _KEYWORD_DEFAULTS, _CLOSURE = 1, 2, 8
_HANDLING = "the exception being handled"


class _Mark(NamedTuple):
    """An item of the stack that is no value: a method's name, the key of a slot set aside, or nothing."""

    meaning: Any = None


_NULL = _Mark()


def assigned_by_closures(code: CodeType) -> set[str]:
    """The variables that functions inside this one declare `nonlocal`, and assign."""
    found = set()
    for inner in (it for it in code.co_consts if isinstance(it, CodeType)):
        found |= (_stores(inner).keys() | assigned_by_closures(inner)) & set(inner.co_freevars)
    return found


def _stores(code: CodeType) -> dict[str, int]:
    names = [it.argval for it in dis.get_instructions(code) if it.opname in ("STORE_DEREF", "DELETE_DEREF")]
    return {name: names.count(name) for name in names}


class Reader:
    """Every block gets a parameter for each variable and each item of the stack. `simplify` drops most."""

    def __init__(self, routine: Routine, look_up: LookUp) -> None:
        self._routine, self._look_up, code = routine, look_up, routine.code
        self._instructions = list(dis.get_instructions(code))
        self._positions = {it.offset: position for position, it in enumerate(self._instructions)}
        self._handlers = dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
        own_cells = [name for name in code.co_cellvars if name not in code.co_varnames]
        self._names = [*code.co_varnames, *own_cells, *code.co_freevars]
        self._starts = {it.target for it in self._handlers} | {
            it.offset for it in self._instructions if it.is_jump_target
        }
        self._blocks: dict[int, Block] = {}
        self._waiting: list[tuple[int, Block, dict[Any, Any], list[Any]]] = []
        self._block, self._line, self._position = Block(), code.co_firstlineno, 0
        #: Variables by their number; with "flag", whether they are assigned; and what is set aside.
        self._slots: dict[Any, Operand] = {}
        self._stack: list[Any] = []
        self._sink = Variable()
        self._keyword_names: tuple[str, ...] = ()
        self._loaded: list[int] = []
        #: For each test: its operand, and the outcome which shows that not to be None.
        self._tested: dict[Operand, tuple[Operand, bool]] = {}

    def read(self) -> Block:
        entry = self._block
        try:
            self._enter()
            while self._waiting:
                self._position, self._block, self._slots, self._stack = self._waiting.pop()
                self._read_block()
        except Exception as error:
            raise refusal(error, self._routine, self._line, "this statement does not compile") from error
        return entry

    def _enter(self) -> None:
        routine, code = self._routine, self._routine.code
        count = code.co_argcount + code.co_kwonlyargcount
        count += bool(code.co_flags & CO_VARARGS) + bool(code.co_flags & CO_VARKEYWORDS)
        first_free = len(self._names) - len(code.co_freevars)
        if not routine.is_nested and (routine.cells | _stores(code).keys()) & set(code.co_freevars):
            raise TypingError(_REFUSED["GLOBAL"].replace("a global", "a variable outside the function"))
        self._slots[_HANDLING] = UNSET
        for slot, name in enumerate(self._names):
            if slot < count or (slot >= first_free and routine.is_nested):
                self._block.parameters.append(given := Variable())
                self._set(slot, given)
            else:
                self._set(slot, self._outer(routine.function, name) if slot >= first_free else UNSET)
        if routine.pushes:
            self._block.parameters.append(self._sink)
        for it in self._instructions:
            if it.opname == "LOAD_FAST_AND_CLEAR":
                self._set((it.arg, it.offset), UNSET)
        self._block.steps.append(Step("jump", [], self._line, edges=[self._edge(0)]))

    def _read_block(self) -> None:
        block = self._block
        while True:
            it = self._instructions[self._position]
            self._line = (it.positions and it.positions.lineno) or self._line
            self._execute(it)
            if self._block is not block:
                return None
            if self._next in self._starts:
                return self._end("jump", [], self._edge(self._next))
            self._position += 1

    def _execute(self, it: Any) -> None:
        name = it.argrepr if it.opname == "CALL_INTRINSIC_1" else it.opname
        for noise in ("_BORROW", "_FORWARD", "_BACKWARD", "_NO_INTERRUPT"):
            name = name.replace(noise, "")
        if name in _CALLS:
            self._push(_CALLS[name][0], *self._pop(_CALLS[name][1]))
        elif name in _TESTS:
            self._push(_TESTS[name], self._stack[-1])
        elif name in _ADDITIONS:
            added = self._pop(2 if name == "MAP_ADD" else 1)
            self._step(_ADDITIONS[name], self._stack[-it.arg], *added)
        elif name.startswith(("POP_JUMP_IF", "JUMP_IF")):
            self._branch(name, it.argval)
        elif method := getattr(self, f"_{name.lower()}", None):
            method(it)
        elif name not in _IGNORED:
            raise TypingError(_REFUSED.get(name.rpartition("_")[2], "this statement does not compile"))

    # Steps and edges

    @property
    def _next(self) -> int:
        return self._instructions[self._position + 1].offset

    def _pop(self, count: int) -> list[Any]:
        items, self._stack = self._stack[len(self._stack) - count :], self._stack[: len(self._stack) - count]
        return items

    def _step(self, function: Any, /, *operands: Operand, **keywords: Operand) -> Variable:
        self._block.steps.append(step := Step(function, list(operands), self._line, keywords))
        if handler := self._handler_at(self._instructions[self._position].offset):
            stack = [*self._stack[: handler.depth], *[_NULL] * handler.lasti, step.caught]
            step.handler = self._edge(handler.target, stack)
        return step.result

    def _push(self, function: Any, /, *operands: Operand, **keywords: Operand) -> None:
        self._stack.append(self._step(function, *operands, **keywords))

    def _end(self, kind: str, operands: list[Operand], *edges: Jump) -> None:
        self._block.steps.append(Step(kind, operands, self._line, edges=list(edges)))
        self._block = Block()

    def _handler_at(self, offset: int) -> Any:
        """Those that only tidy up are left out, unless an `except` or `finally` lies beyond them."""
        handler = next((it for it in self._handlers if it.start <= offset < it.end), None)
        if handler is None:
            return None
        body = self._instructions[self._positions[handler.target] :]
        if body[0].opname == "PUSH_EXC_INFO":
            return handler
        end = next(it for it in body if it.opname in ("RERAISE", "CLEANUP_THROW"))
        return handler if self._handler_at(end.offset) else None

    def _edge(
        self, offset: int, stack: list[Any] | None = None, slots: dict[Any, Operand] | None = None
    ) -> Jump:
        stack, slots = self._stack if stack is None else stack, slots or self._slots
        if offset not in self._blocks:
            own_slots = {key: Variable() for key in slots}
            own_stack = [it if isinstance(it, _Mark) else Variable() for it in stack]
            parameters = [*own_slots.values(), *(it for it in own_stack if isinstance(it, Variable))]
            self._blocks[offset] = Block(parameters)
            self._waiting.append((self._positions[offset], self._blocks[offset], own_slots, own_stack))
        return Jump(
            self._blocks[offset], [*slots.values(), *(it for it in stack if not isinstance(it, _Mark))]
        )

    def _edge_with(self, offset: int, stack: list[Any], value: Operand | None) -> Jump:
        """An edge along which a value is known not to be None."""
        if value is None or value not in (*stack, *self._slots.values()):
            return self._edge(offset, stack)
        step = Step("present", [value], self._line)
        slots = {key: step.result if it is value else it for key, it in self._slots.items()}
        onward = self._edge(offset, [step.result if it is value else it for it in stack], slots)
        return Jump(Block([], [step, Step("jump", [], self._line, edges=[onward])]), [])

    def _branch(self, name: str, target: int) -> None:
        value = self._stack[-1]
        if name.endswith("NONE"):
            self._test_identity(operator.is_not, self._stack.pop(), NONE)
        self._to_bool(None)
        condition = self._stack.pop()
        ways = [(target, self._stack + [value] * name.endswith("OR_POP")), (self._next, self._stack)]
        ways = ways if "TRUE" in name or "NOT_NONE" in name else ways[::-1]
        tested, outcome = self._tested[condition]
        edges = [
            self._edge_with(*way, tested if outcome is not bool(at) else None) for at, way in enumerate(ways)
        ]
        self._end("branch", [condition], *edges)

    def _to_bool(self, it: Any) -> None:
        if (value := self._stack[-1]) not in self._tested:
            self._push(bool, self._stack.pop())
            self._tested[self._stack[-1]] = value, True

    def _test_identity(self, test: Any, left: Operand, right: Operand) -> None:
        self._push(test, left, right)
        if isinstance(right, Constant) and right.value is None:
            self._tested[self._stack[-1]] = left, test is operator.is_not

    def _jump(self, it: Any) -> None:
        self._end("jump", [], self._edge(it.argval))

    def _get_iter(self, it: Any) -> None:
        """A comprehension is given an iterator. So is one of our functions that names it `_iterator...`."""
        name = str(self._instructions[self._position - 1].argval)
        if name != ".0" and (self._routine.is_users or not name.startswith("_iterator")):
            self._push("getiter", self._stack.pop())

    def _advance(self, target: int, stack_at_end: list[Any]) -> None:
        item = self._step("advance", self._stack[-1])
        edges = [self._edge(self._next, [*self._stack, item]), self._edge(target, stack_at_end)]
        self._block.steps[-1].edges, self._block = edges, Block()

    def _for_iter(self, it: Any) -> None:
        self._advance(it.argval, self._stack[:-1] + [_NULL, _NULL] * (sys.version_info >= (3, 12)))

    def _end_for(self, it: Any) -> None:
        self._pop(1 if sys.version_info >= (3, 13) else 2)

    def _send(self, it: Any) -> None:
        self._stack.pop()
        self._advance(it.argval, [*self._stack[:-1], NONE])

    def _end_send(self, it: Any) -> None:
        pass

    def _return_generator(self, it: Any) -> None:
        if not self._routine.code.co_flags & CO_GENERATOR:
            raise TypingError("`async` does not compile")
        self._stack.append(_NULL)

    def _yield_value(self, it: Any) -> None:
        if self._routine.pushes:  # its handlers must not see the sink's errors
            self._block.steps.append(Step(".add", [self._sink, self._stack.pop()], self._line))
            self._stack.append(NONE)
            return
        handler = self._handler_at(it.offset)
        body = self._instructions[self._positions[handler.target] :] if handler else []
        if next((it.opname for it in body if it.opname in ("CHECK_EXC_MATCH", "RERAISE")), None) == "RERAISE":
            raise TypingError(
                "`yield` does not compile under `finally` or a bare `except`: move it out of the `try`"
            )
        value = self._stack.pop()
        self._end("yield", [value], self._edge(self._next, [*self._stack, NONE]))

    def _return_value(self, it: Any) -> None:
        value = Constant(it.argval) if it.opname == "RETURN_CONST" else self._stack.pop()
        if self._routine.is_generator and not (isinstance(value, Constant) and value.value is None):
            raise TypingError("returning a value from a generator does not compile: yield it")
        self._end("return", [] if self._routine.is_generator else [value])

    _return_const = _return_value

    # Exceptions

    def _reraise(self, it: Any) -> None:
        self._step("raise", self._stack[-1])
        self._block = Block()

    def _raise_varargs(self, it: Any) -> None:
        given = self._pop(it.arg)
        self._stack.append(self._step("exception", given[0]) if given else self._slots[_HANDLING])
        self._reraise(it)

    def _push_exc_info(self, it: Any) -> None:
        self._stack.insert(-1, self._slots[_HANDLING])
        self._slots[_HANDLING] = self._stack[-1]

    def _pop_except(self, it: Any) -> None:
        self._slots[_HANDLING] = self._stack.pop()

    def _check_exc_match(self, it: Any) -> None:
        classes = self._stack.pop()
        self._push("catches", classes, self._stack[-1])

    # The stack and constants

    def _pop_top(self, it: Any) -> None:
        self._stack.pop()

    _pop_iter = _pop_top

    def _push_null(self, it: Any) -> None:
        self._stack.append(_NULL)

    def _copy(self, it: Any) -> None:
        self._stack.append(self._stack[-it.arg])

    def _swap(self, it: Any) -> None:
        self._stack[-1], self._stack[-it.arg] = self._stack[-it.arg], self._stack[-1]

    def _load_const(self, it: Any) -> None:
        self._stack.append(Constant(it.argval))

    _load_small_int = _load_const

    def _load_assertion_error(self, it: Any) -> None:
        self._stack.append(Constant(_COMMON_CONSTANTS[it.arg or 0]))

    _load_common_constant = _load_assertion_error

    def _outer(self, owner: Any, name: str) -> Constant:
        return Constant(self._look_up(owner, name))

    def _load_global(self, it: Any) -> None:
        found = self._outer(self._routine.function, it.argval)
        is_built_in = isinstance(found.value, Undefined) and hasattr(builtins, it.argval)
        items = [_NULL] * (it.arg & 1) + [Constant(getattr(builtins, it.argval)) if is_built_in else found]
        self._stack += items[::-1] if sys.version_info >= (3, 13) else items

    def _import_name(self, it: Any) -> None:
        level, names = self._pop(2)
        if level.value or not is_versioned(it.argval):
            raise TypingError(
                "this import does not compile inside a function: move it to the top of the module"
            )
        module = import_module(it.argval)
        self._stack.append(Constant(module if names.value else sys.modules[it.argval.partition(".")[0]]))

    def _import_from(self, it: Any) -> None:
        self._stack.append(self._outer(self._stack[-1].value, it.argval))

    # Variables

    def _set(self, slot: Any, value: Operand, flag: Operand | None = None) -> None:
        self._slots[slot] = value
        if self._routine.is_users:
            self._slots["flag", slot] = flag or (FALSE if value is UNSET else TRUE)

    def _flag(self, slot: Any) -> Operand:
        return self._slots.get(("flag", slot), TRUE)

    def _load(self, slot: int, *, is_checked: bool = False) -> None:
        if is_checked:
            self._step("check_assigned", self._flag(slot), Constant(self._names[slot]))
        self._loaded.append(slot)
        self._stack.append(self._slots[slot])

    def _store(self, slot: int) -> None:
        value = self._stack.pop()
        if isinstance(value, _Mark):
            self._set(slot, self._slots[value.meaning], self._flag(value.meaning))
        else:
            self._set(slot, value)

    def _load_fast(self, it: Any) -> None:
        self._load(it.arg, is_checked=it.opname == "LOAD_FAST_CHECK" or sys.version_info < (3, 12))

    _load_fast_check = _load_fast

    def _load_closure(self, it: Any) -> None:
        self._load(it.arg)

    def _store_fast(self, it: Any) -> None:
        self._store(it.arg)

    def _load_fast_load_fast(self, it: Any) -> None:
        actions = [self._load if word == "LOAD" else self._store for word in it.opname.split("_FAST")[:1]]
        actions.append(self._store if it.opname.endswith("STORE_FAST") else self._load)
        for action, slot in zip(actions, divmod(it.arg, 16), strict=True):
            action(slot)

    _store_fast_load_fast = _store_fast_store_fast = _load_fast_load_fast

    def _load_fast_and_clear(self, it: Any) -> None:
        self._set((it.arg, it.offset), self._slots[it.arg], self._flag(it.arg))
        self._set(it.arg, UNSET)
        self._stack.append(_Mark((it.arg, it.offset)))

    def _delete_fast(self, it: Any) -> None:
        self._step("check_assigned", self._flag(it.arg), Constant(it.argval))
        self._set(it.arg, UNSET)

    def _make_cell(self, it: Any) -> None:
        """A cell is a list of one item, or of none while it is unassigned."""
        if it.argval in self._routine.cells:
            cell = self._step("build_list")
            self._step("write_cell", cell, self._slots[it.arg])
            self._set(it.arg, cell)

    def _load_deref(self, it: Any) -> None:
        self._load(it.arg, is_checked=True)
        if it.argval in self._routine.cells:
            self._push("read_cell", self._stack.pop())

    def _store_deref(self, it: Any) -> None:
        if it.argval in self._routine.cells:
            self._step("write_cell", self._slots[it.arg], self._stack.pop())
        else:
            self._store(it.arg)
            self._step("rebind", Constant(it.argval))

    def _delete_deref(self, it: Any) -> None:
        if it.argval in self._routine.cells:
            self._step(".pop", self._slots[it.arg])
        else:
            self._delete_fast(it)
            self._step("rebind", Constant(it.argval))

    # Functions and calls

    def _make_function(self, it: Any) -> None:
        code, later = self._stack.pop().value, self._instructions[self._position + 1 :]
        flags = [flag for flag in (8, 4, 2, 1) if (it.arg or 0) & flag]
        while later[0].opname == "SET_FUNCTION_ATTRIBUTE":
            flags.append(later.pop(0).arg or 0)
        given = {flag: self._stack.pop() for flag in flags}
        self._step("forget", *(given[flag] for flag in flags if flag not in (_DEFAULTS, _KEYWORD_DEFAULTS)))
        name = later[0].argval if later[0].opname == "STORE_DEREF" else ""
        is_recursive = name in code.co_freevars and _stores(self._routine.code)[name] == 1
        own_name = name if is_recursive and name not in self._routine.cells else None
        cells = self._routine.cells & set(code.co_freevars)
        routine = self._routine._replace(code=code, cells=cells, own_name=own_name, pushes=False)
        slots = self._loaded[len(self._loaded) - len(code.co_freevars) :] if _CLOSURE in given else []
        slots = [slot for slot in slots if self._names[slot] != own_name]
        for slot in slots:
            self._step("capture", self._flag(slot), Constant(self._names[slot]))
        defaults = (
            given.get(_DEFAULTS, Constant(())),
            self._step("as_keywords", given.get(_KEYWORD_DEFAULTS, NONE)),
        )
        self._push(routine, *(self._slots[slot] for slot in slots), *defaults)

    def _attribute(self, owner: Operand, name: str, *, is_called: bool) -> None:
        if isinstance(owner, Constant) and isinstance(owner.value, ModuleType):
            self._stack += [_NULL] * is_called + [self._outer(owner.value, name)]
        elif is_called:
            self._stack += [_Mark(f".{name}"), owner]
        else:
            self._push(getattr, owner, Constant(name))

    def _load_attr(self, it: Any) -> None:
        is_called = it.opname == "LOAD_METHOD" or (sys.version_info >= (3, 12) and it.arg & 1 == 1)
        self._attribute(self._stack.pop(), it.argval, is_called=is_called)

    _load_method = _load_attr

    def _load_super_attr(self, it: Any) -> None:
        self._attribute(self._step("call", *self._pop(3)), it.argval, is_called=it.arg & 1 == 1)

    def _store_attr(self, it: Any) -> None:
        value, owner = self._pop(2)
        self._step(setattr, owner, Constant(it.argval), value)

    def _kw_names(self, it: Any) -> None:
        self._keyword_names = self._routine.code.co_consts[it.arg]

    def _callee(self) -> list[Any]:
        """What a step needs for a call, before the arguments."""
        first, second = self._pop(2)
        if isinstance(first, _Mark):
            return [first.meaning or "call", second]
        return ["call", first] if isinstance(second, _Mark) else ["call", first, second]

    def _call(self, it: Any) -> None:
        names = self._stack.pop().value if it.opname == "CALL_KW" else self._keyword_names
        keywords, self._keyword_names = dict(zip(names, self._pop(len(names)), strict=True)), ()
        arguments = self._pop(it.arg - len(names))
        callee = self._callee()
        if getattr(callee[-1], "value", None) is super and not arguments:
            arguments = [self._slots[self._names.index("__class__")], self._slots[0]]
            if self._names[0] in self._routine.cells:
                arguments[1] = self._step("read_cell", arguments[1])
        self._push(*callee, *arguments, **keywords)

    _call_kw = _call

    def _call_function_ex(self, it: Any) -> None:
        keywords: Any = self._stack.pop() if it.arg is None or it.arg & 1 else _NULL
        arguments, named = (
            self._stack.pop(),
            self._step("as_keywords", NONE if keywords is _NULL else keywords),
        )
        self._push("call_starred", self._callee()[1], arguments, named)

    # Operators and containers

    def _binary_op(self, it: Any) -> None:
        self._push(operator.getitem if it.argrepr == "[]" else OPERATORS[it.argrepr], *self._pop(2))

    def _compare_op(self, it: Any) -> None:
        self._push(OPERATORS[it.argval], *self._pop(2))
        if it.argrepr.startswith("bool"):
            self._to_bool(it)

    def _is_op(self, it: Any) -> None:
        self._test_identity(operator.is_not if it.arg else operator.is_, *self._pop(2))

    def _contains_op(self, it: Any) -> None:
        self._push(operator.contains, *self._pop(2)[::-1])
        if it.arg:
            self._push(operator.not_, self._stack.pop())

    def _slice(self, limits: list[Any]) -> Operand:
        if all(isinstance(it, Constant) and type(it.value) in (int, type(None)) for it in limits):
            return Constant(slice(*(it.value for it in limits)))
        return self._step(slice, *limits)

    def _build_slice(self, it: Any) -> None:
        part = self._slice(self._pop(it.arg))
        self._stack.append(part)

    def _binary_slice(self, it: Any) -> None:
        items, *limits = self._pop(3)
        self._push(operator.getitem, items, self._slice(limits))

    def _store_slice(self, it: Any) -> None:
        value, items, *limits = self._pop(4)
        self._step(operator.setitem, items, self._slice(limits), value)

    def _store_subscr(self, it: Any) -> None:
        value, items, place = self._pop(3)
        self._step(operator.setitem, items, place, value)

    def _delete_subscr(self, it: Any) -> None:
        self._step(operator.delitem, *self._pop(2))

    def _build_tuple(self, it: Any) -> None:
        self._push(it.opname.lower(), *self._pop(it.arg * (2 if it.opname == "BUILD_MAP" else 1)))

    _build_list = _build_set = _build_map = _build_tuple

    def _build_const_key_map(self, it: Any) -> None:
        pairs = zip(map(Constant, self._stack.pop().value), self._pop(it.arg), strict=True)
        self._push("build_map", *(part for pair in pairs for part in pair))

    def _unpack_sequence(self, it: Any) -> None:
        items = self._step("unpack", self._stack.pop(), Constant(it.arg), FALSE)
        self._stack += [self._step(operator.getitem, items, Constant(at)) for at in range(it.arg)][::-1]

    def _unpack_ex(self, it: Any) -> None:
        after, before = divmod(it.arg, 256)
        items = self._step("unpack", self._stack.pop(), Constant(before + after), TRUE)
        places = [*range(before), slice(before, -after or None), *range(-after, 0)]
        parts = [self._step(operator.getitem, items, Constant(place)) for place in places]
        parts[before] = self._step(list, parts[before])
        self._stack += parts[::-1]

    def _match_keys(self, it: Any) -> None:
        self._push("match_keys", *self._stack[-2:])

    def _match_class(self, it: Any) -> None:
        subject, cls, names = self._pop(3)
        self._push("match_class", subject, cls, Constant(it.arg), *map(Constant, names.value))

    # Formatted strings

    def _convert_value(self, it: Any) -> None:
        if conversion := _CONVERSIONS[it.arg & 3]:
            self._push(conversion, self._stack.pop())

    def _format_simple(self, it: Any) -> None:
        self._push(format, self._stack.pop(), Constant(""))

    def _format_value(self, it: Any) -> None:
        form = self._stack.pop() if it.arg & 4 else Constant("")
        self._convert_value(it)
        self._push(format, self._stack.pop(), form)

    def _build_string(self, it: Any) -> None:
        self._push("build_string", *self._pop(it.arg))
