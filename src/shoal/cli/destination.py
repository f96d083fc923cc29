"""The flags that say where a command's rows go."""

import os
import stat
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import PurePath
from typing import TYPE_CHECKING, Annotated, Literal, TextIO

from shoal.cli.flags import Option
from shoal.cli.terminal import first_rows, show_rows, tell
from shoal.errors import InputError
from shoal.runtime.events import RESUMING, Progress, listening
from shoal.runtime.monitor.watching import watched

if TYPE_CHECKING:
    from shoal.api.graph import Graph
    from shoal.dataflow.table import Table
    from shoal.formats.write.writers import Output

_SECTION = "Output"


@dataclass
class AnswerFlags:
    """For rows of any kind. The subclasses add the flags that need an `id`, and an answer beside it."""

    flatten: Annotated[
        bool,
        Option(
            "--flatten", help="Spread structs into columns, as id into id_file and id_row.", section=_SECTION
        ),
    ] = False
    if TYPE_CHECKING:
        keep: list[str] | None = None
        top: int | None = None
    else:  # With no annotation, these are not flags.
        keep = top = None

    def apply(self, graph: "Graph", job: Callable[[], "Table"]) -> "Table":
        """Run `job`, and give its rows as the flags ask."""
        if not (self.flatten or self.keep or self.top is not None):
            return job()
        from shoal.cli.answers import shaped

        return shaped(graph, job, self.keep, self.top, self.flatten)


@dataclass
class VisitFlags(AnswerFlags):
    keep: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Add this column of --vertices. May be repeated.", section=_SECTION),
    ] = None


@dataclass
class TopFlags(AnswerFlags):
    top: Annotated[
        int | None,
        Option(metavar="N", help="Only the N rows with the largest answer, largest first.", section=_SECTION),
    ] = None

    def __post_init__(self) -> None:
        if self.top is not None and self.top < 0:
            raise InputError(f"--top must be 0 or more, not {self.top}")


@dataclass
class VertexFlags(TopFlags, VisitFlags):
    """For a row for each vertex."""


@dataclass
class Destination:
    output: Annotated[
        str | None,
        Option(
            "--output",
            "-o",
            metavar="PATH",
            help="A .parquet, .csv, .tsv, .jsonl, .arrow or .xlsx file, or FOLDER/ for part files; "
            "also as s3:// URLs. Default: CSV on a pipe, a short table on a terminal.",
            section=_SECTION,
        ),
    ] = None
    output_format: Annotated[
        Literal["parquet", "csv", "tsv", "jsonl", "arrow", "xlsx"] | None,
        Option(metavar="NAME", help="The format, where the name does not show it.", section=_SECTION),
    ] = None
    overwrite: Annotated[
        bool,
        Option("--overwrite", help="Replace a folder that is not empty.", section=_SECTION),
    ] = False
    escape_formulas: Annotated[
        bool | None,
        Option(
            "--escape-formulas/--no-escape-formulas",
            help="In CSV, put an apostrophe before all text that starts like a formula, or before none. "
            "Default: only before text that could do harm.",
            section=_SECTION,
        ),
    ] = None
    compression: Annotated[
        str | None,
        Option(metavar="NAME", help="For Parquet, such as zstd. Default: snappy.", section=_SECTION),
    ] = None
    partition_by: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Write a Hive folder for each of its values.", section=_SECTION),
    ] = None

    def deliver(self, job: Callable[[], "Table"], inputs: Sequence[str] = ()) -> None:
        """Check the destination, then run `job` and send its rows there."""
        from shoal.formats.fs.apart import check_apart
        from shoal.formats.write.writers import Output, check_streamable, stream_text

        file = None
        text_format = self.output_format or "csv"
        if self.output is None or self.output == "-":
            check_streamable(text_format, self.escape_formulas)
            if self.compression or self.partition_by:
                raise InputError("--compression and --partition-by need an output; name one with -o")
        else:
            check_apart(self.output, inputs)
            file = Output(
                self.output,
                format=self.output_format,
                overwrite=self.overwrite,
                escape_formulas=self.escape_formulas,
                compression=self.compression,
                partition_by=self.partition_by or (),
            )

        with watched(), listening(_tell_resuming):
            table = job()
            if file:
                write_table(table, file)
                return
        if sys.stdout.isatty() and self.output is None and self.output_format is None:
            with watched():
                first, count = first_rows(table)
            with standard_output():
                show_rows(first, count)
        else:
            # The rows of a pipe may reach the terminal too, where a live line would garble them.
            with standard_output(), watched(shows_line=_is_a_file(sys.stdout)):
                sink = sys.stdout.buffer
                stream_text(table._source(), sink, format=text_format, escape_formulas=self.escape_formulas)

    def side_file(self, path: str, flag: str, inputs: Sequence[str]) -> "Output":
        """Check the file for a second table. Its name gives its format."""
        from shoal.formats.fs.apart import check_apart
        from shoal.formats.write.writers import Output

        if path == "-":
            raise InputError(f"{flag} needs the name of a file")
        if self.output is not None:
            one, other = (PurePath(os.path.realpath(os.path.expanduser(it))) for it in (path, self.output))
            if one.is_relative_to(other) or other.is_relative_to(one):
                raise InputError(f"{flag} {path} and the output {self.output} overlap; choose another")
        check_apart(path, inputs)
        return Output(path, overwrite=self.overwrite, escape_formulas=self.escape_formulas)


def write_table(table: "Table", file: "Output") -> None:
    from shoal.dataflow.plan.nodes import Scan
    from shoal.dataflow.table import as_source, job_of

    if isinstance(table._node, Scan):
        file.write(as_source(table))
    else:
        with job_of(table) as query:
            query.write(file)


def _is_a_file(stream: TextIO) -> bool:
    with suppress(OSError):  # It may have no descriptor.
        return stat.S_ISREG(os.fstat(stream.fileno()).st_mode)
    return False


def _tell_resuming(progress: Progress) -> None:
    if progress.stage == RESUMING:
        tell(f"going on from the checkpoint at superstep {progress.done:,}")


def tell_dropped(counters: Mapping[str, int]) -> None:
    if edges := counters.get("dropped_edges"):
        tell(f"dropped {edges:,} {'edge' if edges == 1 else 'edges'} with a null or unknown end")
    if vertices := counters.get("dropped_vertices"):
        tell(f"dropped {vertices:,} {'vertex' if vertices == 1 else 'vertices'} with a null id")
    for role in ("start", "target"):
        if ids := counters.get(f"dropped_{role}s"):
            tell(f"dropped {ids:,} {f'{role} that is' if ids == 1 else f'{role}s that are'} not in the graph")


@contextmanager
def standard_output() -> Iterator[None]:
    """Guard writing to standard output. A reader that has seen enough, such as `head`, is no error."""
    from shoal.formats.fs.refusals import writing

    with writing("standard output"):
        try:
            sys.stdout.flush()
            yield
            sys.stdout.flush()
        except BrokenPipeError:
            # Threads are still making rows, and would crash an interpreter that finalises under them.
            os._exit(0)
