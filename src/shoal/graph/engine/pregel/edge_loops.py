"""Finds the loops over a vertex's edges that are broadcasts, and rewrites them so that they can be pulled.

    for edge in vertex.edges:
        edge.send(share * edge.weight + 1)

The parts of the message that do not mention the edge are its *operands*, here `share` and `1`. The vertex
stores those, and a *formula* makes each edge's message from them and its weight, with the same operations in
the same order. The loop is kept for when the operands are not stored, as on a cluster. A message that does
not mention the edge at all becomes `send_to_neighbors`.
"""

import ast
from types import FunctionType
from typing import NamedTuple

from shoal.graph.program.declaration import EdgeFormula, Term
from shoal.jit.python.source import FunctionSource, shadowed_names, source_of
from shoal.jit.walk import names_in

_ARITHMETIC = {ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide"}
_PURE_CALLS = {"abs", "float", "int", "len", "max", "min"}
_PURE_NODES = (
    *(ast.Name, ast.Constant, ast.Attribute, ast.Subscript, ast.Tuple, ast.BinOp, ast.UnaryOp, ast.Compare),
    *(ast.BoolOp, ast.IfExp, ast.expr_context, ast.operator, ast.unaryop, ast.cmpop, ast.boolop),
)


class _Loop(NamedTuple):
    source: FunctionSource
    node: ast.For
    vertex: str
    #: It has one operand, and that is the message, if the edge is not mentioned.
    term: Term
    operands: list[ast.expr]


def rewrite_loops(
    functions: list[FunctionType], sends_floats: bool
) -> tuple[dict[FunctionType, FunctionSource], EdgeFormula | None]:
    """The new source of the functions that change, and the one formula that all their broadcasts have."""
    if any(function.__code__.co_exceptiontable for function in functions):
        return {}, None  # A handler could see how many messages had been sent before an error.
    # Something else may have `edges` too, so only what `compute` calls its vertex is taken for one.
    names = {name for it in functions if it.__name__ == "compute" for name in it.__code__.co_varnames[1:2]}
    found = [(function, loop) for function in functions for loop in _loops_in(function, names)]
    has_plain = any("send_to_neighbors" in names_in(function) for function in functions)
    formula = None
    if found and sends_floats and not has_plain and all(loop.term != 0 for _, loop in found):
        formula = EdgeFormula(found[0][1].term, len(found[0][1].operands))
    chosen = [(function, loop) for function, loop in found if loop.term == (formula.term if formula else 0)]
    for _, loop in chosen:
        _Replacer(loop).visit(loop.source.definition)
    return {function: loop.source for function, loop in chosen}, formula


def _loops_in(function: FunctionType, vertex_names: set[str]) -> list[_Loop]:
    if not {"edges", "send"} <= names_in(function) or not (source := source_of(function)):
        return []
    calls, loops = _PURE_CALLS - shadowed_names(function), []
    for node in ast.walk(source.definition):
        match node:
            case ast.For(
                ast.Name(edge),
                ast.Attribute(ast.Name(vertex), "edges"),
                [ast.Expr(ast.Call(ast.Attribute(ast.Name(sender), "send"), [message], []))],
                [],
            ) if sender == edge != vertex and vertex in vertex_names:
                if edge in function.__code__.co_cellvars or _is_read_after_a_loop(source.definition, edge):
                    continue
                operands: list[ast.expr] = []
                if (term := _term_of(message, edge, calls, operands)) is not None:
                    loops.append(_Loop(source, node, vertex, term, operands))
    return loops


def _is_read_after_a_loop(node: ast.AST, name: str) -> bool:
    """Whether a variable is read outside the loops and comprehensions that set it."""
    match node:
        case ast.Name(found, ast.Load()):
            return found == name
        case ast.For(ast.Name(found)) if found == name and _count_stores(node, name) == 1:
            parts = [node.iter, *node.orelse]
        case ast.GeneratorExp(generators=[first, *_]) | ast.ListComp(generators=[first, *_]) if (
            getattr(first.target, "id", None) == name
        ):
            parts = [first.iter]
        case _:
            parts = [*ast.iter_child_nodes(node)]
    return any(_is_read_after_a_loop(part, name) for part in parts)


def _count_stores(node: ast.AST, name: str) -> int:
    names = (inner for inner in ast.walk(node) if isinstance(inner, ast.Name))
    return sum(inner.id == name and isinstance(inner.ctx, ast.Store) for inner in names)


def _term_of(node: ast.expr, edge: str, calls: set[str], operands: list[ast.expr]) -> Term | None:
    """None for what is not arithmetic on the weight, or may have effects. It adds to `operands`."""
    if not any(isinstance(inner, ast.Name) and inner.id == edge for inner in ast.walk(node)):
        operands.append(node)
        return len(operands) - 1 if all(_is_pure(inner, calls) for inner in ast.walk(node)) else None
    match node:
        case ast.Attribute(ast.Name(), "weight"):
            return "weight"
        case ast.BinOp(left, operation, right) if type(operation) in _ARITHMETIC:
            name = _ARITHMETIC[type(operation)]
        case ast.Call(ast.Name("min" | "max" as name), [left, right], []) if name in calls:
            pass
        case _:
            return None
    terms = [_term_of(side, edge, calls, operands) for side in (left, right)]
    for place in (term for term in terms if isinstance(term, int) and name not in ("min", "max")):
        # Python would make a float of an integer here too.
        operands[place] = ast.BinOp(ast.Constant(1.0), ast.Mult(), operands[place])
    return None if None in terms else (name, *terms)


def _is_pure(node: ast.AST, calls: set[str]) -> bool:
    return (
        getattr(node.func, "id", None) in calls
        if isinstance(node, ast.Call)
        else isinstance(node, _PURE_NODES)
    )


class _Replacer(ast.NodeTransformer):
    def __init__(self, loop: _Loop) -> None:
        self._loop = loop

    def visit_For(self, node: ast.For) -> ast.AST:
        if node is not self._loop.node:
            return self.generic_visit(node)
        _, _, vertex, term, operands = self._loop
        message = node.body[0].value.args[0]  # type: ignore[attr-defined]
        if term == 0:
            lines = [f"{vertex}.send_to_neighbors({ast.unparse(message)})"]
        else:
            tests = [f"{vertex}._can_store_operands()"] + [
                f"{vertex}._store_operand({place}, {len(operands)}, {ast.unparse(operand)})"
                for place, operand in enumerate(operands)
            ]
            each_edge = f" for {ast.unparse(node.target)} in {vertex}.edges:"
            # A division by zero must fail here, so the messages are worked out, and dropped.
            check = [f"{each_edge} {ast.unparse(message)}"] * ("divide" in str(term))
            lines = [f"if {' and '.join(tests)}:", *check, f" {vertex}._post_broadcast()", "else:"]
            lines += [f"{each_edge} {ast.unparse(node.body[0])}"]
        replacement = ast.parse("\n ".join([f"if {vertex}.out_degree:", *lines])).body[0]
        for inner in ast.walk(replacement):
            ast.copy_location(inner, message)
        return replacement
