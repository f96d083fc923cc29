"""Sees from its bytecode that a function is harmless enough to run in the driver.

Such a function reads only its arguments and immutable constants, so it cannot print, exit, or change what
the driver holds, and nobody can tell where it ran or how often. It also loops only over its own data, since
a thread cannot be killed.
"""

import builtins
import dis
from types import CodeType, FunctionType

_BUILTINS = (
    "abs all any bin bool bytes chr dict divmod enumerate filter float frozenset hex int isinstance len list "
    "map max min next ord repr reversed round set sorted str sum tuple zip "
    "ArithmeticError Exception IndexError KeyError TypeError ValueError ZeroDivisionError"
)
_HARMLESS = {id(getattr(builtins, name)) for name in _BUILTINS.split()}
#: A list that grows can be looped over for ever, so no method here adds to one.
_METHODS = {*dir(str), *dir(bytes), *dir(int), *dir(float), *dir(dict), *dir(set), "sort", "reverse"}
_REFUSED = {"IMPORT_NAME", "STORE_GLOBAL", "DELETE_GLOBAL", "STORE_ATTR", "DELETE_ATTR", "LOAD_BUILD_CLASS"}
_SLOW_OPERATORS = {"**", "**=", "<<", "<<="}
_ATOMS = (type(None), bool, int, float, str, bytes)
#: It also ends a recursion.
_MOST_DEPTH = 4


def is_self_contained(value: object, depth: int = 0) -> bool:
    """Of a function, or of something that a function reads."""
    if type(value) in _ATOMS or id(value) in _HARMLESS:
        return True
    if depth > _MOST_DEPTH:
        return False
    if isinstance(value, tuple | frozenset) and type(value) in (tuple, frozenset):
        return all(is_self_contained(item, depth + 1) for item in value)
    if not isinstance(value, FunctionType):
        return False
    names: set[str] = set()
    if not _is_plain(value.__code__, value.__code__.co_freevars, names):
        return False
    try:
        read = [cell.cell_contents for cell in value.__closure__ or ()]
        read += [
            value.__globals__[name] if name in value.__globals__ else vars(builtins)[name] for name in names
        ]
    except (ValueError, KeyError):  # It is not defined.
        return False
    read += [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
    return all(is_self_contained(item, depth + 1) for item in read)


def _is_plain(code: CodeType, outer_variables: tuple[str, ...], global_names: set[str]) -> bool:
    """It adds the globals that the code reads to `global_names`."""
    steps = list(dis.get_instructions(code))
    # Before a loop's FOR_ITER there may be prefixes, which hold the upper bytes of its argument.
    at_offset, following = {}, ""
    for step in reversed(steps):
        at_offset[step.offset] = following = following if step.opname == "EXTENDED_ARG" else step.opname
    for step in steps:
        name, argument = step.opname, step.argval
        if name == "LOAD_GLOBAL":
            global_names.add(argument)
        elif name in ("LOAD_ATTR", "LOAD_METHOD"):
            if argument not in _METHODS or argument.startswith("_"):
                return False
        elif "JUMP_BACKWARD" in name:
            if at_offset[argument] not in ("FOR_ITER", "SEND") and name != "JUMP_BACKWARD_NO_INTERRUPT":
                return False
        elif (
            name in _REFUSED
            or (name in ("STORE_DEREF", "DELETE_DEREF") and argument in outer_variables)
            or (name == "BINARY_OP" and step.argrepr in _SLOW_OPERATORS)
        ):
            return False
    # An inner function that has a name could call itself.
    inner = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return all(it.co_name.startswith("<") and _is_plain(it, outer_variables, global_names) for it in inner)
