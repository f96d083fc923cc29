"""Graph programs in plain Python, compiled and run on all cores.

Start with `read_graph` for a file of edges, `Graph` for edges in memory, `VertexProgram` for an algorithm of
your own, and `read` for a table. `help` gives an example for each.

Examples
--------
>>> shoal.Graph([("a", "b"), ("c", "d")]).components().to_arrow()["component"].to_pylist()
['a', 'a', 'c', 'c']
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shoal.api.graph import Graph as Graph
    from shoal.api.read_graph import read_graph as read_graph
    from shoal.dataflow.inputs import read as read
    from shoal.dataflow.inputs import table as table
    from shoal.dataflow.result import Result as Result
    from shoal.dataflow.table import Table as Table
    from shoal.errors import CompileError as CompileError
    from shoal.errors import InputError as InputError
    from shoal.errors import ProgramError as ProgramError
    from shoal.errors import ShoalError as ShoalError
    from shoal.errors import ShoalWarning as ShoalWarning
    from shoal.graph.program.aggregators import Aggregator as Aggregator
    from shoal.graph.program.aggregators import Max as Max
    from shoal.graph.program.aggregators import Min as Min
    from shoal.graph.program.aggregators import Sum as Sum
    from shoal.graph.program.base import GASProgram as GASProgram
    from shoal.graph.program.base import VertexProgram as VertexProgram
    from shoal.jit.packed.annotations import Array as Array
    from shoal.jit.vertex_id import NO_VERTEX as NO_VERTEX
    from shoal.jit.vertex_id import VertexId as VertexId
    from shoal.mapreduce.entry import map_reduce as map_reduce
    from shoal.mapreduce.report import count as count
    from shoal.runtime.engine import Engine as Engine
    from shoal.runtime.scheduler.futures import Future as Future
    from shoal.search.problem import SearchProblem as SearchProblem
    from shoal.search.result import SearchResult as SearchResult
    from shoal.search.solve import solve as solve
    from shoal.tasks.function import task as task

# Names load on first use, so that `shoal --help` imports neither Numba, DuckDB nor PyArrow.
_HOMES = {
    "Aggregator": "graph.program.aggregators",
    "Array": "jit.packed.annotations",
    "CompileError": "errors",
    "Engine": "runtime.engine",
    "Future": "runtime.scheduler.futures",
    "GASProgram": "graph.program.base",
    "Graph": "api.graph",
    "InputError": "errors",
    "Max": "graph.program.aggregators",
    "Min": "graph.program.aggregators",
    "NO_VERTEX": "jit.vertex_id",
    "ProgramError": "errors",
    "Result": "dataflow.result",
    "SearchProblem": "search.problem",
    "SearchResult": "search.result",
    "ShoalError": "errors",
    "ShoalWarning": "errors",
    "Sum": "graph.program.aggregators",
    "Table": "dataflow.table",
    "VertexId": "jit.vertex_id",
    "VertexProgram": "graph.program.base",
    "count": "mapreduce.report",
    "map_reduce": "mapreduce.entry",
    "read": "dataflow.inputs",
    "read_graph": "api.read_graph",
    "solve": "search.solve",
    "table": "dataflow.inputs",
    "task": "tasks.function",
}
__all__ = list(_HOMES)


def __dir__() -> list[str]:
    return __all__


def _load(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'shoal' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"shoal.{_HOMES[name]}"), name)
    return globals()[name]


if not TYPE_CHECKING:  # or a type checker would accept any misspelt name
    __getattr__ = _load
