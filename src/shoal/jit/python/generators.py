"""Generator expressions, which Numba cannot compile, rewritten as loops and list comprehensions."""

import ast
from types import CodeType, FunctionType

from shoal.jit.python.iteration import add_term, settled
from shoal.jit.python.source import FunctionSource, local_names, shadowed_names, source_of
from shoal.jit.walk import nested_code

#: For each function that consumes a generator: the first statement, the loop's body and the last statement.
_LOOPS = {
    "sum": (
        "_total, _lost = 0, 0.0",
        "_total, _lost = _add_term(_total, _lost, _item)",
        "return _settled(_total, _lost)",
    ),
    "any": ("pass", "if _item: return True", "return False"),
    "all": ("pass", "if not _item: return False", "return True"),
}
#: The globals that the loops use.
LOOP_HELPERS = {"_add_term": add_term, "_settled": settled}
_TAKE_LISTS = {"sum", "min", "max", "sorted", "list"}


def without_generators(
    function: FunctionType, edited: FunctionSource | None
) -> tuple[CodeType, dict[str, CodeType]]:
    """The function's code, and that of the helpers it now calls, by name. Unchanged if there is no source."""
    code = function.__code__
    has_generators = any(inner.co_name == "<genexpr>" for inner in nested_code(code))
    if not (source := edited or (has_generators and source_of(function))):
        return code, {}
    rewriter = _Rewriter(function)
    rewriter.visit(source.definition)
    source.module.body += rewriter.helpers
    compiled = source.compile()
    return compiled[code.co_name], {helper.name: compiled[helper.name] for helper in rewriter.helpers}


class _Rewriter(ast.NodeTransformer):
    def __init__(self, function: FunctionType) -> None:
        self._locals, self._shadowed = local_names(function), shadowed_names(function)
        self.helpers: list[ast.FunctionDef] = []

    def visit_Call(self, call: ast.Call) -> ast.AST:
        self.generic_visit(call)
        name = call.func.id if isinstance(call.func, ast.Name) else None
        if (
            name in self._shadowed
            or not call.args
            or not isinstance(generator := call.args[0], ast.GeneratorExp)
        ):
            return call
        if any(isinstance(node, ast.NamedExpr) for node in ast.walk(generator)):
            return call
        if name in _LOOPS and len(call.args) == 1 and not call.keywords:
            return ast.copy_location(self._call_to_loop(name, generator), call)
        if name in _TAKE_LISTS:
            call.args[0] = ast.copy_location(ast.ListComp(generator.elt, generator.generators), generator)
        return call

    def _call_to_loop(self, name: str, generator: ast.GeneratorExp) -> ast.expr:
        first, step, last = _LOOPS[name]
        outermost, generator.generators[0].iter = generator.generators[0].iter, ast.Name("_items", ast.Load())
        names = [node for node in ast.walk(generator) if isinstance(node, ast.Name)]
        own = {node.id for node in names if isinstance(node.ctx, ast.Store)}
        captured = sorted({node.id for node in names} & self._locals - own)

        body = ast.parse(f"_item = {ast.unparse(generator.elt)}\n{step}").body
        for clause in reversed(generator.generators):
            for condition in reversed(clause.ifs):
                body = [ast.If(condition, body, [])]
            body = [ast.For(clause.target, clause.iter, body, [])]
        title = f"_generator_{len(self.helpers)}"
        helper = ast.parse(f"def {title}(_items, {', '.join(captured)}):\n {first}\n {last}").body[0]
        assert isinstance(helper, ast.FunctionDef)
        helper.body[1:1] = body
        for node in ast.walk(helper):
            ast.copy_location(node, generator)
        self.helpers.append(helper)
        arguments = [outermost, *(ast.Name(variable, ast.Load()) for variable in captured)]
        return ast.Call(ast.Name(title, ast.Load()), arguments, [])
