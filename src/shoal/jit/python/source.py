"""A function's syntax tree, which can be edited and then compiled in its place."""

import ast
import inspect
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from shoal.jit.walk import nested_code


class FunctionSource(NamedTuple):
    original: CodeType
    module: ast.Module
    definition: ast.FunctionDef

    def compile(self) -> dict[str, CodeType]:
        """The code of the module's functions, by name. This function's own name means this function."""
        original, module = self.original, ast.fix_missing_locations(self.module)
        return {
            code.co_name: code
            for code in nested_code(compile(module, original.co_filename, "exec", dont_inherit=True))
            if code.co_name != original.co_name or code.co_firstlineno == original.co_firstlineno
        }


def source_of(function: FunctionType) -> FunctionSource | None:
    """None if there is no file, or it has been edited since it was imported."""
    code = function.__code__
    try:
        module = ast.parse("".join(inspect.findsource(function)[0]))
    except (OSError, SyntaxError):
        return None
    for node in ast.walk(module):
        if isinstance(node, ast.FunctionDef) and _defines(node, code):
            source = FunctionSource(code, module, node)
            return source if _outline(source.compile()[code.co_name]) == _outline(code) else None
    return None


def shadowed_names(function: FunctionType) -> set[str]:
    """Those that do not mean a built-in in this function."""
    return local_names(function) | set(function.__globals__)


def local_names(function: FunctionType) -> set[str]:
    codes = nested_code(function.__code__)
    return {name for code in codes for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars)}


def _defines(node: ast.FunctionDef, code: CodeType) -> bool:
    first_line = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
    return node.name == code.co_name and first_line == code.co_firstlineno


def _outline(code: CodeType) -> list[Any]:
    return [
        (
            (inner.co_code, inner.co_names, inner.co_varnames, inner.co_freevars),
            [repr(constant) for constant in inner.co_consts if not isinstance(constant, CodeType)],
        )
        for inner in nested_code(code)
    ]


def own_function(text: str, name: str, scope: dict[str, Any]) -> FunctionType:
    """A function of ours that is written for a number of operands. `scope` is its module's globals."""
    exec(compile(text, scope["__file__"], "exec"), own_scope := dict(scope))
    return own_scope[name]
