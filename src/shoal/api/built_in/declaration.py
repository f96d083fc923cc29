"""What `@algorithm` reads from a method, for its docstring, its command and its entry in the manual.

Each parameter is `Annotated` with a sentence that explains it, and with a `Flag` if its flag needs more than
its name, type and default. The docstring has a one-line summary, the definition, and then the sections Raises
and Examples. The sections Parameters and Returns are added to it here.
"""

import inspect
import re
import textwrap
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, Self, TypeVar, get_args, get_origin

if TYPE_CHECKING:
    from shoal.api.handle import GraphHandle

_Method = TypeVar("_Method", bound=Callable[..., Any])
#: From a command's arguments, the keywords for `GraphInput.open`.
ReadWith = Callable[[Mapping[str, Any]], dict[str, Any]]
Returned = Literal["Result", "Table", "Graph", "float"]


class Family:
    """The base of a class of algorithms. The manual has a section for each family."""

    _handle: "GraphHandle"

    @classmethod
    def _from_handle(cls, handle: "GraphHandle") -> Self:
        graph = cls.__new__(cls)
        graph._handle = handle
        return graph


class Flag(NamedTuple):
    """How a flag differs from its parameter.

    repeats: the flag may be given several times, each with a vertex's id, an `ID[=SHARE]` or a number.
    takes: the flag is given once, with a vertex's id, a column's name, SQL, or the file of a Table.
    is_answer: that file is one that Shoal wrote, so it is UTF-8.
    is_replaceable: it is the same command's earlier answer, so the output may replace it.

    A flag `--where` takes the place of the one that filters the graph. A parameter `invalid` has no flag of
    its own, and follows the graph's. Any other flag needs a name that the graph's flags do not have.
    """

    help: str | None = None
    name: str | None = None
    type: Any = None
    repeats: Literal["id", "share", "number"] | None = None
    takes: Literal["id", "column", "sql", "table"] | None = None
    is_answer: bool = False
    is_replaceable: bool = False


class SideTable(NamedTuple):
    """An attribute of the answer that a flag of the same name writes to a file, beside the answer itself."""

    help: str
    #: The parameter without which there is no such table.
    needs: str


class Parameter(NamedTuple):
    name: str
    type: Any
    default: Any
    help: str
    flag: Flag


class Algorithm(NamedTuple):
    name: str
    summary: str
    definition: str
    parameters: list[Parameter]
    returns: Returned
    columns: tuple[str, ...]
    needs_weights: bool
    read_with: ReadWith | None
    per_vertex: bool
    other_tables: Mapping[str, str]
    side_tables: Mapping[str, SideTable]


def algorithm(
    *columns: str,
    needs_weights: bool = False,
    read_with: ReadWith | None = None,
    per_vertex: bool = True,
    other_tables: Mapping[str, str] | None = None,
    side_tables: Mapping[str, SideTable] | None = None,
) -> Callable[[_Method], _Method]:
    """Declare a method as a built-in algorithm.

    It returns a Result, a lazy Table (or a subclass), a graph (`Self`) or a float.

    columns: those of the rows with the default arguments, or the first of the graph's edges. There are none
        if the arguments name them.
    needs_weights: the command always reads the weights. Otherwise it follows the flag `--weighted`.
    read_with: for a command whose arguments decide in some other way how it reads the graph.
    per_vertex: False if the first column is `id`, but some vertices may have no row.
    other_tables: the answer's attributes that are Tables, each with the help of the flag that writes it.
    side_tables: those that are written beside the answer, and not in its place.
    """

    def declare(method: Any) -> Any:
        # The sections begin at the first underlined heading. Under `python -OO` there is no docstring.
        prose, *sections = re.split(r"\n\n(?=\w+\n-+\n)", inspect.getdoc(method) or "")
        summary, _, definition = prose.partition("\n\n")
        _, *declared = inspect.signature(method).parameters.values()
        parameters = [_parameter(method.__name__, parameter) for parameter in declared]
        method.algorithm = Algorithm(
            method.__name__,
            summary,
            definition,
            parameters,
            _RETURNS.get(method.__annotations__["return"], "Table"),
            columns,
            needs_weights,
            read_with,
            per_vertex and columns[:1] == ("id",),
            other_tables or {},
            side_tables or {},
        )
        method.__doc__ = "\n\n".join([prose, *_derived_sections(method.algorithm), *sections])
        # help() should show the plain types in the signature.
        method.__annotations__ |= {parameter.name: parameter.type for parameter in parameters}
        return method

    return declare


def algorithms_of(family: type) -> list[Algorithm]:
    return [method.algorithm for method in vars(family).values() if hasattr(method, "algorithm")]


_RETURNS: dict[Any, Returned] = {"Result": "Result", Self: "Graph", float: "float"}


def _parameter(method: str, parameter: inspect.Parameter) -> Parameter:
    if get_origin(parameter.annotation) is not Annotated:
        raise TypeError(f"the parameter {parameter.name} of {method} must be Annotated with its help")
    kind, text, *flag = get_args(parameter.annotation)
    return Parameter(parameter.name, kind, parameter.default, text, flag[0] if flag else Flag())


def _derived_sections(algorithm: Algorithm) -> list[str]:
    columns = ", ".join(f"`{name}`" for name in algorithm.columns)
    returns = f"Returns\n-------\n{algorithm.returns}"
    if columns and algorithm.returns != "Graph":
        rows = ", with a row for each vertex, sorted by id" * algorithm.per_vertex
        returns += f"\n    The columns {columns}{rows}."
    if algorithm.returns == "Table":
        returns += "\n    It is lazy: its rows are made when they are read, written or counted."
    entries = [f"{parameter.name}\n{_indented(parameter.help)}" for parameter in algorithm.parameters]
    return ["\n".join(["Parameters\n----------", *entries]), returns] if entries else [returns]


def _indented(text: str) -> str:
    line = f"    {text}"
    return line if len(line) <= 100 else textwrap.fill(line, 100, subsequent_indent="    ")
