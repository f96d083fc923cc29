"""Generates a function's machine code from its operations, and lets each error say where it happened."""

from typing import Any

from numba import types
from numba.core import callconv, cgutils, ir
from numba.core.errors import TypingError
from numba.core.lowering import Lower
from numba.core.unsafe import eh

from shoal.code_origin import is_shoal_file
from shoal.jit import faults
from shoal.jit.python import modular
from shoal.jit.python.dicts import new_dict
from shoal.jit.python.inference import Constant, Inference, Starred, call_in, refusal
from shoal.jit.python.lists import new_list
from shoal.jit.python.rules import Code, Value
from shoal.jit.python.value_types import BoundMethod, Dict, is_complete, required

# Numba takes any positive status for an exception, so its other bits are free.
_RAISED, _PLACED, _UNCATCHABLE = (callconv.int32_t(bit) for bit in (1, 2, 4))


def _has(builder: Any, status: Any, bit: Any) -> Any:
    return builder.icmp_signed("!=", builder.and_(status, bit), status.type(0))


class _Convention(callconv.CPUCallConv):
    def return_uncatchable(self, builder: Any, error: type, message: str) -> None:
        self.set_static_user_exc(builder, error, (message,))
        self._return_errcode_raw(builder, callconv.int32_t(_RAISED.constant | _UNCATCHABLE.constant))

    def return_status_propagate(self, builder: Any, status: Any) -> None:
        """Inside `try`, Numba would run on to the end of the statement, with values that are not there."""
        builder.store(status.excinfoptr, self._get_excinfo_argument(builder.function))
        if handler := getattr(builder, "_in_try_block", None):
            is_caught = builder.and_(
                status.is_user_exc, builder.not_(_has(builder, status.code, _UNCATCHABLE))
            )
            with builder.if_then(is_caught):
                builder.branch(handler["target"])
        with builder.if_then(cgutils.true_bit):
            self._return_errcode_raw(builder, status.code)

    def _return_errcode_raw(self, builder: Any, code: Any) -> None:
        leave = getattr(builder, "leave_with_error", None)
        if leave is None or getattr(code, "constant", 1) <= 0:
            builder.ret(code)
        else:
            leave(code)


def _globals_in(block: Any) -> list[Any]:
    return [step.value.value for step in block.find_insts(ir.Assign) if isinstance(step.value, ir.Global)]


def _check_after(block: Any, blocks: Any) -> int | None:
    """For a block of a comprehension inlined inside `try`: the one after it, which looks for errors."""
    waiting, seen, checks = [block], set[int](), set[int]()
    for current in waiting:
        if any(it is eh.mark_try_block or it is eh.end_try_block for it in _globals_in(current)):
            return None
        for label in set(current.terminator.get_targets()) - seen:
            seen.add(label)
            is_check = any(it is eh.exception_check for it in _globals_in(blocks[label]))
            checks.add(label) if is_check else waiting.append(blocks[label])
    is_bare = [sum(it.op != "cast" for it in blocks[label].find_exprs()) == 1 for label in checks]
    return checks.pop() if is_bare == [True] else None


class PythonLower(Lower):
    def init(self) -> None:
        super().init()
        cls = type(self.context)
        self.context.__class__ = _with_convention(cls) if cls not in _contexts.values() else cls
        self._inference: Inference = self.metadata["inference"]
        self._wrapping = modular.wrapping_temporaries(self.func_ir.blocks, self._inference.types)
        self._terms: dict[str, modular.Term] = {}
        self._exit: Any = None
        self._has_try = any(
            it is eh.mark_try_block for block in self.blocks.values() for it in _globals_in(block)
        )

    def pre_lower(self) -> None:
        super().pre_lower()
        self._code = Code(self.context, self.builder)
        if not is_shoal_file(self.func_ir.func_id.filename):
            self.builder.leave_with_error = self._leave_with_error
            if self._inference.is_recursive:
                self.loc = self.func_ir.loc
                is_deep = faults.is_stack_deep(self.builder)
                self._code.give_up_if(is_deep, RecursionError, "maximum recursion depth exceeded")

    def pre_block(self, block: Any) -> None:
        super().pre_block(block)
        if (
            self._has_try
            and not hasattr(self.builder, "_in_try_block")
            and (label := _check_after(block, self.blocks)) is not None
        ):
            self.builder._in_try_block = {"target": self.blkmap[label]}

    def _leave_with_error(self, status: Any) -> None:
        """All errors leave through one block, which notes the line unless a callee already has."""
        builder = self.builder
        if self._exit is None:
            block = builder.append_basic_block("error")
            with builder.goto_block(block):
                found, place = builder.phi(status.type), builder.phi(cgutils.voidptr_t)
                is_exception = builder.icmp_signed(">", found, found.type(0))
                with builder.if_then(builder.and_(is_exception, builder.not_(_has(builder, found, _PLACED)))):
                    faults.note_place(builder, place)
                builder.ret(builder.select(is_exception, builder.or_(found, _PLACED), found))
            self._exit = block, found, place
        block, found, place = self._exit
        found.add_incoming(status, builder.block)
        text = faults.place_text(self.loc.filename, self.loc.line)
        place.add_incoming(self.context.insert_const_string(builder.module, text), builder.block)
        builder.branch(block)

    def lower_inst(self, statement: Any) -> None:
        try:
            if isinstance(statement, ir.Assign) or not (call := call_in(statement, self._inference.types)):
                super().lower_inst(statement)
            else:
                self._code.release(self._emit(statement, call))
        except TypingError as error:
            raise refusal(error, statement) from error

    def _value(self, operand: Any) -> Value:
        if isinstance(operand, Constant):
            return self._code.constant(operand.value)
        if isinstance(operand, Starred):
            return self._code.items(self._value(operand.variable))[operand.position]
        return Value(self.typeof(operand.name), self.loadvar(operand.name))

    def _emit(self, statement: Any, call: Any) -> Value:
        operation, values = self._inference.operations[id(statement)], list(map(self._value, call.operands))
        if isinstance(call.function, ir.Var) and isinstance(
            callee := self.typeof(call.function.name), BoundMethod
        ):
            values.insert(0, Value(callee.owner, self.loadvar(call.function.name)))
        named = {key: self._value(operand) for key, operand in call.keywords.items()}
        return Value(operation.result, operation.emit(self._code, *values, **named))

    def lower_assign(self, wanted: Any, statement: Any) -> Any:
        code, value = self._code, statement.value
        if call := call_in(statement, self._inference.types):
            return self._result_of(statement, call, wanted)
        match getattr(value, "op", value):
            case ir.Const() | ir.Global() | ir.FreeVar():
                found = code.constant(value.value)
            case ir.Arg():
                given = self._inference.arguments[value.index]
                is_omitted = isinstance(given, types.Omitted)
                found = code.constant(given.value) if is_omitted else Value(given, self.fnargs[value.index])
            case ir.Var() | "cast":
                source = value if isinstance(value, ir.Var) else value.value
                if source.name in self._inference.unassigned:
                    return self.context.get_constant_null(wanted)
                found = self._value(source)
            case "pair_first" | "pair_second":
                pair = self._value(value.value)
                part = getattr(self.context, value.op)(self.builder, pair.native, pair.type)
                found = Value(pair.type.first_type if value.op == "pair_first" else types.boolean, part)
            case "build_list":
                return code.converted(
                    new_list(code, required(wanted), map(self._value, value.items)), wanted
                ).native
            case "build_map":
                pairs = [tuple(map(self._value, pair)) for pair in value.items]
                return code.converted(new_dict(code, required(wanted), pairs), wanted).native
            case _:
                return super().lower_assign(wanted, statement)
        return code.retained(code.converted(found, wanted))

    def _result_of(self, statement: Any, call: Any, wanted: Any) -> Any:
        code, name = self._code, statement.target.name
        operation, operands = (
            self._inference.operations[id(statement)],
            modular.operator_of(statement.value)[1],
        )
        terms = [self._terms.get(operand.name) for operand in operands]
        if name in self._wrapping:
            found, self._terms[name] = modular.wrapped(
                code, call.function, [*map(self._value, operands)], terms
            )
        elif any(terms):
            found = modular.reduced(code, call.function, [*map(self._value, operands)], terms)
        elif not is_complete(operation.result):  # list() or dict()
            found = _new_container(code, required(wanted))
        else:
            found = self._emit(statement, call)
        if operation.is_new and found.type != required(wanted):
            copy = _new_container(code, required(wanted))
            code.call(".update" if isinstance(found.type, Dict) else ".extend", copy, found)
            code.release(found)
            found = copy
        return code.converted(found, wanted).native


def _new_container(code: Code, numba_type: Any) -> Value:
    return (new_dict if isinstance(numba_type, Dict) else new_list)(code, numba_type)


_contexts: dict[type, type] = {}


def _with_convention(cls: type) -> type:
    """Numba makes a context's calling convention anew each time, so only a subclass can replace it."""
    if cls not in _contexts:
        _contexts[cls] = type(cls.__name__, (cls,), {"call_conv": property(_Convention)})
    return _contexts[cls]
