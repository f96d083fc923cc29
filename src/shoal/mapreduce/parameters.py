"""What a function's bytecode shows of how it uses its two parameters. When in doubt, the answer is no."""

import builtins
import dis
from functools import lru_cache
from itertools import takewhile
from types import CodeType, FunctionType
from typing import Any

#: With these, code can reach a variable without naming it.
_REFLECTIVE = frozenset(
    {"locals", "vars", "eval", "exec", "query", "_getframe", "currentframe", "breakpoint"}
)
#: Each of these reads its one argument at most once.
_READERS = frozenset(
    {"sum", "min", "max", "list", "tuple", "set", "frozenset", "sorted", "dict", "any", "all"}
)


def ignores_key(function: Any) -> bool:
    return type(function) is FunctionType and _uses(function.__code__, 0) == ()


def reads_values_once(function: Any) -> bool:
    """Such a reducer needs no guard against a second pass, which costs more than a small group does."""
    uses = _uses(function.__code__, 1) if type(function) is FunctionType else None
    if uses is None or len(uses) > 1:
        return False
    return all(
        use == "for"
        or (use in _READERS and function.__globals__.get(use, vars(builtins)[use]) is vars(builtins)[use])
        for use in uses
    )


@lru_cache(maxsize=64)
def _uses(code: CodeType, position: int) -> tuple[str, ...] | None:
    """For each use of a parameter: "for", the global function that is called with just it, or ""."""
    if code.co_argcount <= position or not _REFLECTIVE.isdisjoint(code.co_names):
        return None
    if (name := code.co_varnames[position]) in code.co_cellvars:
        return None
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    loops = [range(step.argval, step.offset) for step in steps if "BACKWARD" in step.opname]
    if position:  # After `values = list(values)`, the name stands for something else.
        straight = takewhile(lambda step: step.opcode not in dis.hasjrel, steps)
        stores = (
            at for at, step in enumerate(straight) if (step.opname, step.argval) == ("STORE_FAST", name)
        )
        steps = steps[: next(stores, len(steps))]
    return tuple(
        ""
        if any(step.offset in loop for loop in loops)
        else _use(steps[at - 1], step, steps[min(at + 1, len(steps) - 1)])
        for at, step in enumerate(steps)
        if step.opcode in dis.haslocal
        and name in (step.argval if type(step.argval) is tuple else [step.argval])
    )


def _use(before: dis.Instruction, load: dis.Instruction, after: dis.Instruction) -> str:
    if not load.opname.startswith("LOAD_FAST") or type(load.argval) is tuple:
        return ""
    if after.opname == "GET_ITER":
        return "for"
    is_call = after.opname in ("PRECALL", "CALL") and after.arg == 1 and not load.is_jump_target
    return before.argval if is_call and before.opname == "LOAD_GLOBAL" else ""
