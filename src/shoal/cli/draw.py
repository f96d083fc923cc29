"""The command `draw`."""

import os
from typing import TYPE_CHECKING, Annotated, Any

from shoal.api.built_in import ALGORITHMS
from shoal.cli.destination import tell_dropped
from shoal.cli.flags import Option
from shoal.cli.graph_input import GraphInput
from shoal.errors import InputError
from shoal.runtime.monitor.watching import watched

if TYPE_CHECKING:
    from shoal.api.graph import Graph


def draw(
    graph: GraphInput,
    output: Annotated[str, Option("--output", "-o", metavar="PATH", help="A .svg, .png or .pdf file.")],
    color: Annotated[
        str | None,
        Option(
            metavar="VALUES",
            help="A column of --vertices, an algorithm such as components, or a file of id and one value.",
        ),
    ] = None,
    size: Annotated[str | None, Option(metavar="VALUES", help="The same, such as pagerank.")] = None,
    label: Annotated[str | None, Option(metavar="VALUES", help="The same, or none. Default: id.")] = None,
) -> None:
    """Draw a graph, or the most connected part of a large one, as SVG, PNG or PDF."""
    from shoal.api.drawing.graphviz import check_installed
    from shoal.api.drawing.picture import picture_format
    from shoal.api.graph import counters_of
    from shoal.formats.fs.commit import check_file

    picture_format(output)
    check_file(output)
    check_installed()
    with watched():
        opened = graph.open(weighted=True)
        tell_dropped(counters_of(opened))
        picture = opened.draw(
            color=_values(opened, "--color", color),
            size=_values(opened, "--size", size),
            label=False if label == "none" else _values(opened, "--label", label),
        )
        picture.save(output)


def _values(graph: "Graph", flag: str, text: str | None) -> Any:
    """A flag's text as an argument of `Graph.draw`: a column comes first, then an algorithm, then a file."""
    import inspect

    from shoal.dataflow.inputs import read
    from shoal.formats.fs.paths import is_remote

    columns = graph.vertices.columns
    if text is None or text in columns:
        return text
    algorithms = {
        algorithm.name.replace("_", "-"): algorithm.name
        for algorithm in ALGORITHMS
        if algorithm.per_vertex
        and all(parameter.default is not inspect.Parameter.empty for parameter in algorithm.parameters)
    }
    if text in algorithms:
        return getattr(graph, algorithms[text])()
    if is_remote(text) or os.path.exists(text):
        return read(text)
    raise InputError(
        f"{flag} {text} is no column, algorithm or file. The vertices have {', '.join(columns)}, "
        f"and the algorithms are {', '.join(algorithms)}"
    )
