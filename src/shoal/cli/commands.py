"""The commands. Each imports what it needs when it runs, so that help is quick."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import click

from shoal.api.built_in import ALGORITHMS
from shoal.api.built_in.parameters import SEED_HELP
from shoal.cli.algorithms import command_for
from shoal.cli.command import Command, Menu
from shoal.cli.completion import completion_flags
from shoal.cli.destination import Destination, VertexFlags, standard_output, tell_dropped
from shoal.cli.draw import draw
from shoal.cli.flags import Argument, Option
from shoal.cli.graph_input import GraphInput, assignments
from shoal.cli.mrjob import mrjob
from shoal.cli.solve import solve
from shoal.cli.streaming import streaming
from shoal.errors import InputError
from shoal.runtime.monitor.watching import watched
from shoal.runtime.monitor.words import printable

if TYPE_CHECKING:
    from shoal.dataflow.table import Table

Seed = Annotated[int, Option(metavar="N", help=SEED_HELP)]

app = Menu(
    "shoal",
    help="Graph algorithms and plain-Python vertex programs, compiled and run on all cores.",
    epilog="Example: shoal pagerank edges.csv -o ranks.parquet",
    params=completion_flags(),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
click.version_option(package_name="shoal", message="%(package)s %(version)s")(app)
for _algorithm in ALGORITHMS:
    app.add(Command(command_for(_algorithm)), "Algorithms")


@app.offers("Algorithms")
def run(
    program: Annotated[
        str,
        Argument(metavar="FILE.py[:CLASS]", help="A file with a shoal.VertexProgram or shoal.GASProgram."),
    ],
    graph: GraphInput,
    destination: Destination,
    answer: VertexFlags,
    param: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="Set a field of the program. May be repeated.")
    ] = None,
    max_supersteps: Annotated[int | None, Option(metavar="N", help="Stop here, with a warning.")] = None,
    seed: Seed = 0,
    compile: Annotated[
        bool | None,
        Option(
            "--compile/--no-compile",
            help="Insist on native code, or interpret so that print and pdb work.",
        ),
    ] = None,
    schedule: Annotated[
        Literal["sync", "fifo", "priority"], Option(help="The last two run a GAS program asynchronously.")
    ] = "sync",
    consistency: Annotated[
        Literal["vertex", "edge", "full"] | None,
        Option(help="What an asynchronous update has to itself; by default edge."),
    ] = None,
    active: Annotated[
        str | None, Option(metavar="SQL", help="Start with only these vertices active.")
    ] = None,
) -> None:
    """Run your own vertex or GAS program: id, value."""
    from shoal.cli.program_file import load_program, open_while_compiling

    file, colon, class_name = program.rpartition(":")
    if not (colon and class_name.isidentifier()):
        file, class_name = program, ""
    if "://" in file:
        raise InputError(f"cannot read {file}: a program must be a local file")
    loaded = load_program(Path(file), class_name, assignments("--param", param or []))

    def job() -> "Table":
        opened = open_while_compiling(graph, loaded, compile, schedule, consistency)

        def run() -> "Table":
            result = opened.run(
                loaded,
                max_supersteps=max_supersteps,
                seed=seed,
                compile=compile,
                schedule=schedule,
                consistency=consistency,
                active=active,
            )
            tell_dropped(result.counters)
            return result

        return answer.apply(opened, run)

    destination.deliver(job, [file, *graph.files])


@app.offers("Graphs")
def info(
    graph: GraphInput,
    partitions: Annotated[
        int | None, Option(metavar="N", help="Also compare the ways to cut the graph into this many parts.")
    ] = None,
) -> None:
    """Say how a graph was understood, and count its vertices, edges and degrees."""
    from shoal.api.graph import describe
    from shoal.graph.partition.methods import check_part_count

    if partitions is not None:
        check_part_count(partitions)
    with watched():
        lines = describe(graph.open(weighted=True), partitions)
    width = max(len(label) for label, _ in lines) + 1
    with standard_output():
        for label, value in lines:
            print(f"{label + ':':{width}} {printable(value)}")


@app.offers("Graphs", name="import")
def import_graph(
    graph: GraphInput,
    folder: Annotated[
        str, Argument(metavar="FOLDER", help="Where to save it, such as web.shoal or s3://data/web.shoal.")
    ],
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace a folder that is not a saved graph.")
    ] = False,
) -> None:
    """Save a graph as a folder that opens without being built again."""
    from shoal.api.graph import counters_of
    from shoal.formats.fs.apart import check_apart
    from shoal.graph.storage.saved import check_destination

    if folder == "-":
        raise InputError("a saved graph is a folder, and cannot go to standard output")
    check_apart(folder, graph.files)
    check_destination(folder, overwrite=overwrite)
    with watched():
        opened = graph.open(weighted=True)
        tell_dropped(counters_of(opened))
        opened.save(folder, overwrite=overwrite)


@app.offers("Graphs")
def write(
    graph: GraphInput,
    output: Annotated[str, Option("--output", "-o", metavar="PATH", help="A .graphml or .gexf file.")],
) -> None:
    """Write a graph with its columns as GraphML or GEXF, for Gephi and Cytoscape."""
    from shoal.api.graph import counters_of
    from shoal.formats.write.xml_graphs import graph_format

    graph_format(output)
    with watched():
        opened = graph.open(weighted=True)
        tell_dropped(counters_of(opened))
        opened.write(output)


app.add(Command(draw), "Graphs")

generate = Menu("generate", help="Make a synthetic graph.")
app.add(generate, "Graphs")


@generate.offers()
def rmat(
    destination: Destination,
    scale: Annotated[int, Option(metavar="N", help="Ids are below 2 to this power.")],
    edge_factor: Annotated[int, Option(metavar="N", help="Edges for each possible id.")] = 16,
    seed: Seed = 0,
    weighted: Annotated[bool, Option("--weighted", help="Add random weights, up to 1.")] = False,
) -> None:
    """Graph500's skewed graph, with shuffled ids, loops and repeated edges."""
    from shoal.algorithms.generate import rmat

    destination.deliver(lambda: rmat(scale, edge_factor=edge_factor, seed=seed, weighted=weighted))


@generate.offers()
def grid(
    destination: Destination,
    rows: Annotated[int, Option(metavar="N", help="The grid's height.")],
    columns: Annotated[int, Option(metavar="N", help="The grid's width.")],
    seed: Seed = 0,
) -> None:
    """A grid with random weights and each neighbouring pair once: read it with --undirected."""
    from shoal.algorithms.generate import grid

    destination.deliver(lambda: grid(rows, columns, seed=seed))


# With no short flag of ours, none is picked out of a job's own, such as -archives or -Dthreshold=1.
_FOREIGN_FLAGS = {"ignore_unknown_options": True, "help_option_names": ["--help"]}
app.add(Command(streaming, context_settings=_FOREIGN_FLAGS, no_args_is_help=True), "MapReduce")
app.add(Command(mrjob, context_settings=_FOREIGN_FLAGS), "MapReduce")
app.add(Command(solve), "Search")
