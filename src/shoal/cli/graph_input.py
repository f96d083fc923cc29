"""The flags that say which graph to read, and how."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

from shoal.cli.flags import Argument, Option
from shoal.errors import InputError

if TYPE_CHECKING:
    from shoal.api.graph import Graph
    from shoal.graph.ids.numbering import Sieve


def _graph(metavar: str, text: str, *flags: str) -> Any:
    return Option(*flags, metavar=metavar, help=text, section="Graph")


def _file(metavar: str, text: str, *flags: str) -> Any:
    return Option(*flags, metavar=metavar, help=text, section="Reading files")


@dataclass
class GraphInput:
    paths: Annotated[
        list[str],
        Argument(
            metavar="GRAPH...",
            help="Edge files, globs, folders, s3:// URLs, a saved graph, or - for standard input.",
        ),
    ]
    directed: Annotated[
        bool | None, _graph("", "Default: what the file says, else directed.", "--directed/--undirected")
    ] = None
    vertices: Annotated[
        list[str] | None, _graph("FILE", "A list of all vertices, including those with no edges.")
    ] = None
    source: Annotated[
        list[str] | None, _graph("COLUMN", "Where edges start. Repeat it for an id of several columns.")
    ] = None
    target: Annotated[list[str] | None, _graph("COLUMN", "Where edges end. May be repeated too.")] = None
    weight: Annotated[str | None, _graph("COLUMN", "The edges' weights.")] = None
    id: Annotated[list[str] | None, _graph("COLUMN", "The ids in --vertices. May be repeated too.")] = None
    kinds: Annotated[
        str | None, _graph("SOURCE,TARGET", "The ends' kinds of vertex, so that account 7 is not device 7.")
    ] = None
    invalid: Annotated[
        Literal["error", "drop"],
        _graph("error|drop", "What to do with an edge's end or a start that is null or not a vertex."),
    ] = "error"
    where: Annotated[
        str | None, _graph("SQL", "Use only the edges that meet this condition. All vertices stay.")
    ] = None
    partitioning: Annotated[
        Literal["range", "hash", "random", "grid", "greedy"],
        _graph("NAME", "How a cluster shares the graph: range or hash; for GAS also random, grid or greedy."),
    ] = "range"
    format: Annotated[str | None, _file("NAME", "Such as csv, parquet or mtx. Default: by the name.")] = None
    header: Annotated[
        bool | None, _file("", "Whether the first row names the columns.", "--header/--no-header")
    ] = None
    names: Annotated[list[str] | None, _file("A,B,...", "Names for the columns.")] = None
    types: Annotated[list[str] | None, _file("COLUMN=TYPE,...", "Such as source=string.")] = None
    delimiter: Annotated[str | None, _file("TEXT", "Between fields; \\t is a tab.")] = None
    decimal: Annotated[str | None, _file("CHARACTER", "The decimal mark.")] = None
    encoding: Annotated[str | None, _file("NAME", "Of text that is not UTF-8, such as cp1252.")] = None
    skip_rows: Annotated[int, _file("N", "Leave out the first N lines of each file.")] = 0
    quote: Annotated[str | None, _file("CHARACTER", 'Around a field, or none. Default: ".')] = None
    escape: Annotated[str | None, _file("CHARACTER", "Before a quote in a field; \\ for Spark.")] = None
    sheet: Annotated[str | None, _file("NAME", "The worksheet of a workbook.")] = None
    origin: Annotated[bool, _file("", "Add the columns file and row.", "--origin")] = False

    @property
    def files(self) -> list[str]:
        return [*self.paths, *(self.vertices or [])]

    def open(self, *, weighted: bool | None = False, sieve: "Sieve | None" = None) -> "Graph":
        """Read the graph. Unless it is `weighted`, a column that was not named is not read as weights.

        None leaves a saved graph its weights, whose column may have been named when it was imported.
        """
        from shoal.api.read_graph import read_graph
        from shoal.graph.storage.saved import is_saved_graph

        check_one_pipe(self.files)
        if weighted is None:
            weighted = is_saved_graph(self.paths[0])
        keywords: dict[str, Any] = vars(self) | {
            "paths": _one_or_many(self.paths),
            "vertices": _one_or_many(self.vertices),
            "source": _one_or_many(self.source),
            "target": _one_or_many(self.target),
            "id": _one_or_many(self.id),
            "weight": self.weight if weighted or self.weight is not None else False,
            "kinds": None if self.kinds is None else tuple(_split([self.kinds])),
            "where": None,
            # A sieve would drop an edge in favour of one that the condition then drops.
            "_sieve": sieve if self.where is None else None,
            "names": _split(self.names) or None,
            "types": assignments("--types", _split(self.types)) or None,
        }
        graph = read_graph(**{name: value for name, value in keywords.items() if value is not None})
        return graph if self.where is None else graph.subgraph(edges=self.where)


def check_one_pipe(files: list[str]) -> None:
    if files.count("-") > 1:
        raise InputError("standard input (-) can be read only once; give the other input as a file")


def assignments(flag: str, texts: list[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals:
            raise InputError(f"{flag} takes NAME=VALUE, not {text!r}")
        if name in found:
            raise InputError(f"{flag} gives {name!r} twice")
        found[name] = value
    return found


def _one_or_many(values: list[str] | None) -> str | tuple[str, ...] | None:
    if not values:
        return None
    return values[0] if len(values) == 1 else tuple(values)


def _split(texts: list[str] | None) -> list[str]:
    """Cut at commas, except those in brackets, as in decimal(9,2)."""
    return [part.strip() for text in texts or [] for part in re.split(r",(?![^(]*\))", text)]
