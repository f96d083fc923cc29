import argparse
import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from benchmarks import page
from benchmarks.harness import results
from benchmarks.harness.answers import Disagreement
from benchmarks.harness.calls import Graphs
from benchmarks.harness.cluster import ray_cluster
from benchmarks.harness.compare import compare, graphs_of, run_alone
from benchmarks.harness.interpreter import precompile
from benchmarks.harness.isolation import isolate
from benchmarks.harness.regression import run_against
from benchmarks.harness.row import Row
from benchmarks.inputs.catalog import SIZES, Inputs
from benchmarks.peers.gap import BINARIES
from benchmarks.peers.graphx import GraphX
from benchmarks.suites import GROUPS, ROWS


def parse_arguments() -> argparse.Namespace:
    names = [*GROUPS, *(row.name for row in ROWS)]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Time Shoal against its peers.")
    parser.add_argument("--only", nargs="+", choices=names, default=names, metavar="NAME", help="%(choices)s")
    parser.add_argument(
        "--skip", nargs="+", choices=names, default=(), metavar="NAME", help="rows to leave out"
    )
    parser.add_argument("--size", choices=SIZES, default="full", help="only full saves its results")
    parser.add_argument(
        "--rounds", type=int, metavar="N", help="paired runs of a row (default 3); with --against, the fewest"
    )
    parser.add_argument(
        "--gap",
        type=Path,
        metavar="FOLDER",
        help="the GAP suite's binaries, without which its rows are skipped",
    )
    parser.add_argument(
        "--neug", metavar="PYTHON", help="an interpreter that has neug, without which that peer is left out"
    )
    modes = parser.add_mutually_exclusive_group()
    modes.add_argument(
        "--against",
        metavar="PYTHON",
        help="compare with the Shoal that this interpreter imports; saves nothing",
    )
    modes.add_argument(
        "--alone",
        nargs="?",
        const="Shoal",
        metavar="CONTENDER",
        help="run only Shoal, or the peer named, in this process for a profiler; saves nothing",
    )
    modes.add_argument(
        "--write-table",
        action="store_true",
        help="measure nothing; write the tables and the chart from results.json",
    )
    arguments = parser.parse_args()
    chosen = row_names(arguments.only) - row_names(arguments.skip)
    arguments.rows = [row for row in ROWS if row.name in chosen]
    if not arguments.rows:
        parser.error("--skip leaves no rows")
    if arguments.gap and (missing := [name for name in BINARIES if not (arguments.gap / name).is_file()]):
        parser.error(
            f"--gap takes the folder of GAP's binaries, and {arguments.gap} lacks {', '.join(missing)}"
        )
    for flag in ("against", "neug"):
        if given := getattr(arguments, flag):
            if not (python := shutil.which(given)):
                parser.error(f"--{flag} takes a Python interpreter, and {given} is not a program")
            # Following a virtual environment's link would leave the environment.
            setattr(arguments, flag, os.path.abspath(python))
    if arguments.rounds is None:
        arguments.rounds = 1 if arguments.against else 3
    if arguments.alone and len(arguments.rows) > 1:
        parser.error("--alone takes one row, named by --only")
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    return arguments


def row_names(names: list[str]) -> set[str]:
    return {*names, *(row.name for name in names for row in GROUPS.get(name, ()))}


def without_neug(rows: list[Row]) -> list[Row]:
    kept = [replace(row, peers=tuple(peer for peer in row.peers if peer.name != "neug")) for row in rows]
    if kept != rows:
        print("leaving out neug, which needs --neug PYTHON", file=sys.stderr)
    return kept


@contextmanager
def cluster_for(row: Row) -> Iterator[None]:
    """If the row needs a cluster, the processes that the block starts find one."""
    if not row.on_ray:
        yield
        return
    with ray_cluster(pinned=row.pinned) as settings, patch.dict(os.environ, settings):
        yield


def main() -> None:
    arguments = parse_arguments()
    if arguments.write_table:
        page.write(results.load())
        return
    rows = arguments.rows
    if any(row.sessions or row.on_ray for row in rows):
        isolate()
    for python in filter(None, (sys.executable, arguments.against)):
        precompile(python)
    inputs = Inputs(SIZES[arguments.size], arguments.gap and arguments.gap.absolute())
    if arguments.against:
        run_against(arguments.against, rows, inputs, arguments.rounds)
        return
    if missing := inputs.missing_disk_bytes():
        sys.exit(f"error: the inputs need {missing / 1e9:.1f} GB more free disk in {inputs.folder}")

    if arguments.alone:
        with cluster_for(rows[0]):
            run_alone(rows[0], arguments.alone, inputs, arguments.rounds)
        return
    graphs = Graphs(neug=arguments.neug) if arguments.neug else Graphs()
    try:
        run_rows(rows if arguments.neug else without_neug(rows), inputs, graphs, arguments.rounds)
    finally:
        graphs.keep_only(())


def run_rows(rows: list[Row], inputs: Inputs, graphs: Graphs, rounds: int) -> None:
    setup, records, failures = results.setup(), {}, []
    skipped = [row.name for row in rows if row.needs_gap and not inputs.gap]
    rows = [row for row in rows if row.name not in skipped]
    if skipped:
        print(f"skipping the rows that need --gap FOLDER: {' '.join(skipped)}", file=sys.stderr)
    for index, row in enumerate(rows):
        print(row.name, file=sys.stderr)
        started = time.perf_counter()
        try:
            for peer in row.peers:
                if isinstance(peer, GraphX):  # it runs before Ray, which takes some CPU even when idle
                    peer.prepare(inputs, row.input)
            # A cluster for each row, so that none inherits what another left in it.
            with cluster_for(row):
                comparison = compare(row, inputs, graphs, rounds)
                if row.sessions:
                    graphs.keep_only(())
        except (Disagreement, ChildProcessError) as error:
            # The other rows are still worth their minutes.
            failures.append(f"error: {row.name}: {error}")
            print(f"  {failures[-1]}", file=sys.stderr)
            graphs.keep_only(())
            continue
        records[row.name] = results.record(row, inputs, comparison)
        if inputs.size.name == "full":
            results.save({"setup": setup, "rows": records}, [known.name for known in ROWS])
            page.write(results.load())
        graphs.keep_only({key for later in rows[index + 1 :] for key in graphs_of(later)})
        print(f"  {comparison.speedup:.3g}x; took {time.perf_counter() - started:.0f} s", file=sys.stderr)

    print(page.summary(records))
    if failures:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main()
