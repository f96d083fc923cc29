import argparse
import sys
import time
from contextlib import nullcontext

from benchmarks.harness import results, table
from benchmarks.harness.answers import Disagreement
from benchmarks.harness.calls import Graphs
from benchmarks.harness.cluster import isolate, ray_cluster
from benchmarks.harness.compare import compare, graphs_of, run_alone
from benchmarks.harness.row import Row
from benchmarks.inputs.catalog import SIZES, Inputs
from benchmarks.peers.graphx import GraphX
from benchmarks.suites import GROUPS, ROWS


def parse_arguments() -> argparse.Namespace:
    names = [*GROUPS, *(row.name for row in ROWS)]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Time Shoal against its peers.")
    parser.add_argument("--only", nargs="+", choices=names, default=names, metavar="NAME", help="%(choices)s")
    parser.add_argument("--size", choices=SIZES, default="full", help="only full saves its results")
    parser.add_argument("--rounds", type=int, default=3, metavar="N", help="paired runs of a row (default 3)")
    parser.add_argument(
        "--alone",
        nargs="?",
        const="Shoal",
        metavar="CONTENDER",
        help="run only Shoal, or the peer named, in this process for a profiler; saves nothing",
    )
    parser.add_argument(
        "--write-table", action="store_true", help="measure nothing; write the table from results.json"
    )
    arguments = parser.parse_args()
    chosen = {*arguments.only, *(row.name for name in arguments.only for row in GROUPS.get(name, ()))}
    arguments.rows = [row for row in ROWS if row.name in chosen]
    if arguments.alone and len(arguments.rows) > 1:
        parser.error("--alone takes one row, named by --only")
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    if arguments.write_table:
        table.write(results.load())
        return
    rows = arguments.rows
    if any(row.sessions or row.on_ray for row in rows):
        isolate()
    inputs = Inputs(SIZES[arguments.size])
    if missing := inputs.missing_disk_bytes():
        sys.exit(f"error: the inputs need {missing / 1e9:.1f} GB more free disk in {inputs.folder}")

    if arguments.alone:
        with ray_cluster(pinned=rows[0].pinned) if rows[0].on_ray else nullcontext():
            run_alone(rows[0], arguments.alone, inputs, arguments.rounds)
        return
    graphs = Graphs()
    try:
        run_rows(rows, inputs, graphs, arguments.rounds)
    finally:
        graphs.keep_only(())


def run_rows(rows: list[Row], inputs: Inputs, graphs: Graphs, rounds: int) -> None:
    setup, records, failures = results.setup(), {}, []
    for index, row in enumerate(rows):
        print(row.name, file=sys.stderr)
        started = time.perf_counter()
        try:
            for peer in row.peers:
                if isinstance(peer, GraphX):  # it runs before Ray, which takes some CPU even when idle
                    peer.prepare(inputs, row.input)
            # A cluster for each row, so that none inherits what another left in it.
            with ray_cluster(pinned=row.pinned) if row.on_ray else nullcontext():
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
            table.write(results.load())
        graphs.keep_only({key for later in rows[index + 1 :] for key in graphs_of(later)})
        print(f"  {comparison.speedup:.3g}x; took {time.perf_counter() - started:.0f} s", file=sys.stderr)

    print(table.render({"setup": setup, "rows": records}))
    if failures:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main()
