"""Runs a function compiled and in Python, and checks that they agree for as long as either runs.

    python tests/support/differential.py numbers|objects FIRST_SEED COUNT

The compiled run may stop early only where Python raises, or with an error that `LIMITS` lists. An overflow
must be real: a watched copy of the function must have seen an integer beyond its type.
"""

import ast
import linecache
import operator
import re
import sys
import warnings
from collections import Counter
from functools import partial
from types import ModuleType
from typing import NamedTuple

import numpy as np
from drawn_objects import ObjectDrawer
from drawn_programs import Drawer
from numba.core.runtime import _nrt_python, rtsys

import shoal
from shoal.jit.kernel import template
from shoal.jit.mode import Mode
from shoal.jit.program import NativeProgram
from shoal.jit.python.compiler import CompiledFunction
from shoal.jit.views import View
from shoal.runtime.blame import explain

DRAWERS = {"numbers": Drawer, "objects": ObjectDrawer}
CHARACTER = -1
_LOG = np.zeros((100_000, 4))  # compiled code never releases an array that it held when it raised
LIMITS = re.compile(
    "NaN (cannot|does not)|complex number|integer division by zero|float is out of bounds|would wrap"
    "|keys changed|round.. compiles for"
)
OVERFLOW = re.compile("needs more than 64 bits|does not fit np")


def class_number(value):
    if isinstance(value, (float, np.float32)):
        return 1 + isinstance(value, np.float64) + 2 * isinstance(value, np.float32)
    if isinstance(value, int):
        return 4 + isinstance(value, bool)
    sizes = isinstance(value, (np.int8, np.uint8)) + 2 * isinstance(value, (np.int32, np.uint32))
    return 6 + sizes + 3 * isinstance(value, np.unsignedinteger) + 6 * isinstance(value, np.bool_)


def _add(self, value):
    """Each row of the log holds a number's class, its float and its low and high bits."""
    row = int(self.log[0, 0]) + 1
    self.log[0, 0], self.log[row, 0], self.log[row, 1] = row, class_number(value), value
    if not isinstance(value, (float, np.float32)):
        self.log[row, 2], self.log[row, 3] = low_bits(value), int(value < 0)


def low_bits(value):
    return int(np.uint64(value) % 2**40) if isinstance(value, np.uint64) else int(value) % 2**40


def _add_all(self, values):
    self.add(len(values))
    for value in values:
        self.add(value)


def _add_text(self, text):
    for character in text + "\n":
        row = int(self.log[0, 0]) + 1
        self.log[0, 0], self.log[row, 0], self.log[row, 1] = row, CHARACTER, ord(character)


class PlainLog:
    add, add_all, add_text = _add, _add_all, _add_text

    def __init__(self, log):
        self.log = log


class CompiledLog(View):
    __slots__ = ("log",)
    add, add_all, add_text = map(CompiledFunction, (_add, _add_all, _add_text))


class Caller:
    def call(self, log, arguments):
        self.function(log, *arguments)


@template
def _call(program, log, arguments):
    program.call(CompiledLog(log), arguments)


class Overflow(BaseException):
    """NumPy's signed integers have wrapped, so there is no right answer to compare with from here on."""


class TooLarge(BaseException):
    pass


class Watch(ast.NodeTransformer):
    """Passes each operation through `applied` and each result through `noticed`."""

    has_overflowed = False

    def visit_BinOp(self, node):
        self.generic_visit(node)
        return _calling("_applied", ast.Constant(type(node.op).__name__), node.left, node.right)

    def visit_AugAssign(self, node):
        self.generic_visit(node)
        target = ast.parse(ast.unparse(node.target), mode="eval").body
        applied = _calling(
            "_applied", ast.Constant(type(node.op).__name__), target, node.value, ast.Constant("i")
        )
        return ast.Assign([node.target], applied, lineno=node.lineno)

    def visit_UnaryOp(self, node):
        self.generic_visit(node)
        if isinstance(node.op, ast.USub):
            return _calling("_applied", ast.Constant("Neg"), node.operand, ast.Constant(0))
        return node

    def visit_Call(self, node):
        self.generic_visit(node)
        if getattr(node.func, "id", None) == "super":  # it looks at its caller's frame
            return node
        return _calling("_called", node.func, *node.args, keywords=node.keywords)

    def noticed(self, value):
        if type(value) is int and not -(2**63) <= value < 2**63:
            self.has_overflowed = True
        return value

    def applied(self, name, left, right, prefix=""):
        names = {
            "Mult": "mul",
            "Div": "truediv",
            "BitAnd": "and_",
            "BitOr": "or_",
            "BitXor": "xor",
            "MatMult": "matmul",
        }
        name = names.get(name, name.lower())
        function = (lambda a, _: -a) if name == "neg" else getattr(operator, name)
        if name in ("pow", "lshift") and isinstance(left, int) and isinstance(right, int) and right > 500:
            raise TooLarge
        grows = name in ("add", "sub", "mul", "neg", "lshift", "pow")
        before = [_unbounded(it) for it in (left, right)]
        result = (getattr(operator, f"i{name.rstrip('_')}") if prefix else function)(left, right)
        if (
            _is_signed(result)
            and (grows or name == "floordiv")
            and not np.any(np.equal(before[1], 0) & (not grows))
        ):
            if name in ("pow", "lshift") and np.any(np.abs(before[1]) > 500):
                raise TooLarge
            if name != "lshift" or np.all(np.greater_equal(before[1], 0)):
                self._check(result, function(*before))
        return self.noticed(result)

    def called(self, function, /, *arguments, **named):
        if function is sum:
            arguments = (list(arguments[0]), *arguments[1:])
            total = (*arguments, 0)[1]
            for item in arguments[0]:
                total = self.applied("Add", total, item)
        result = function(*arguments, **named)
        if _is_signed(result) and getattr(function, "__name__", "") in (
            "sum",
            "prod",
            "cumsum",
            "abs",
            "absolute",
        ):
            given = _unbounded(arguments[0] if arguments else function.__self__)
            steps = {"sum": np.add, "cumsum": np.add, "prod": np.multiply}.get(function.__name__)
            exact = steps.accumulate(np.ravel(given)) if steps and np.size(given) else np.abs(given)
            if np.any(np.abs(exact) > np.iinfo(result.dtype).max):
                raise Overflow
        if function is divmod:
            self.noticed(result[0])
        return self.noticed(result)

    def _check(self, result, exact):
        if np.any(_unbounded(result) != exact):
            raise Overflow


def _calling(name, *arguments, keywords=()):
    return ast.Call(ast.Name(name, ast.Load()), list(arguments), list(keywords))


def _is_signed(value):
    return isinstance(value, np.ndarray | np.generic) and value.dtype.kind == "i"


def _unbounded(value):
    if isinstance(value, np.ndarray):
        return value.astype(object)
    return value.item() if isinstance(value, np.generic) else value


class Run(NamedTuple):
    rows: list[bytes]
    error: BaseException | None


def _run(function, *arguments):
    log, error = _LOG, None
    log[: int(log[0, 0]) + 2] = 0
    try:
        with warnings.catch_warnings(action="ignore"):
            function(*arguments)
    except (Exception, Overflow, TooLarge) as caught:
        error = caught
    rows = log[1 : int(log[0, 0]) + 1]
    return Run([row.tobytes() for row in np.where(np.isnan(rows), np.nan, rows)], error)


def _held_allocations():
    _nrt_python.memsys_enable_stats()
    counts = rtsys.get_allocation_stats()
    return counts.alloc - counts.free


def _defined(tree, file, **names):
    sys.modules.setdefault("drawn", ModuleType("drawn"))  # dataclasses look their module up
    scope = {"__name__": "drawn", **names}
    exec(compile(ast.fix_missing_locations(tree), file, "exec"), scope)
    return scope["function"]


class Comparison:
    """Of `function(seen, ...)` in a source that starts with the prelude. It may raise a `CompileError`."""

    def __init__(self, prelude, source, name, example, *, quickly=False):
        self.name, self.source, self.watch, file = name, source, Watch(), f"/drawn/{name}.py"
        whole = f"{prelude}\n\n{source}"
        linecache.cache[file] = (len(whole), None, whole.splitlines(keepends=True), file)
        self.plain = _defined(ast.parse(whole), file)
        self.watched = _defined(
            self.watch.visit(ast.parse(whole)),
            f"{file}c",
            abs=partial(self.watch.called, abs),
            _applied=self.watch.applied,
            _called=self.watch.called,
        )
        self.program = NativeProgram(
            type("Drawn", (Caller,), {"function": staticmethod(self.plain)})(),
            ["call"],
            compiles_quickly=quickly,
        )
        self.program.compile(_call, self.program, np.zeros((1, 4)), example)

    def endings(self, many_arguments):
        """How the calls ended. A disagreement is an AssertionError."""
        return Counter(filter(None, map(self._ending, many_arguments)))

    def _ending(self, arguments):
        self.watch.has_overflowed = False
        guide = _run(self.watched, PlainLog(_LOG), *arguments)
        if isinstance(guide.error, TooLarge):
            return None
        wanted = guide if isinstance(guide.error, Overflow) else _run(self.plain, PlainLog(_LOG), *arguments)
        found, leaks = self._run_compiled(arguments)
        if leaks and self._run_compiled(arguments)[1]:  # the first run may build constants, which last
            raise AssertionError(f"{self.name}{arguments} leaks:\n{self.source}")
        ending = _ending(found, wanted, self.watch.has_overflowed)
        if not ending or (found.error and f"{self.name}.py, line " not in explain(found.error)):
            raise AssertionError(f"{self.name}{arguments}: {_difference(found, wanted)}\n{self.source}")
        return ending

    def _run_compiled(self, arguments):
        held = _held_allocations()
        found = _run(
            Mode(native=True, compiles_quickly=self.program.compiles_quickly).call,
            _call,
            self.program,
            _LOG,
            arguments,
        )
        return found, found.error is None and _held_allocations() != held


def _ending(found, wanted, has_overflowed):
    if any(ours != theirs for ours, theirs in zip(found.rows, wanted.rows, strict=False)):
        return None
    if found.error is None and wanted.error is None:
        return "same answer" if len(found.rows) == len(wanted.rows) else None
    if type(found.error).__name__ == type(wanted.error).__name__ and len(found.rows) == len(wanted.rows):
        return "both raise"
    if isinstance(wanted.error, Overflow) and len(found.rows) >= len(wanted.rows):
        return "NumPy wraps"
    is_limit = LIMITS.search(str(found.error)) or (has_overflowed and OVERFLOW.search(str(found.error)))
    return "limit" if is_limit and len(found.rows) <= len(wanted.rows) else None


def _difference(found, wanted):
    rows = [[np.frombuffer(row).tolist() for row in run.rows] for run in (found, wanted)]
    at = next(
        (at for at, pair in enumerate(zip(found.rows, wanted.rows, strict=False)) if pair[0] != pair[1]), None
    )
    at = min(map(len, rows)) if at is None else at
    errors = [run.error and explain(run.error) for run in (found, wanted)]
    return (
        f"at row {at}, compiled {_around(rows[0], at)} {errors[0]}, Python {_around(rows[1], at)} {errors[1]}"
    )


def _around(rows, at):
    if rows[at:] and rows[at][0] == CHARACTER:
        return repr(
            "".join(chr(int(row[1])) for row in rows[max(at - 40, 0) : at + 40] if row[0] == CHARACTER)
        )
    return rows[at : at + 1]


def compare_drawn(kind, seed, calls=40, *, quickly=False):
    drawer, name = DRAWERS[kind](seed), f"{kind}_{seed}"
    source = drawer.function("function")
    many_arguments = [drawer.arguments() for _ in range(calls)]
    try:
        comparison = Comparison(drawer.prelude, source, name, many_arguments[0], quickly=quickly)
    except shoal.CompileError as error:
        assert f"{name}.py, line" in str(error), f"{name}: {error}"
        return Counter({f"refused: {str(error).partition('`): ')[2]}": 1})
    return comparison.endings(many_arguments)


if __name__ == "__main__":
    first, count = map(int, sys.argv[2:])
    tally = Counter()
    for seed in range(first, first + count):
        try:
            tally += compare_drawn(sys.argv[1], seed)
        except AssertionError as fault:
            print(fault, flush=True)
            tally["FAULT"] += 1
    print(*(f"{number:7} {ending}" for ending, number in tally.most_common()), sep="\n")
    sys.exit(tally["FAULT"] > 0)
