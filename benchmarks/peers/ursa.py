"""ursa-graph's whole job: `python -m benchmarks.peers.ursa WORK INPUT OUTPUT [--iterations N]`.

It is timed with its imports, so it imports nothing of the benchmarks.
"""

import sys

import ursa


def main(work: str, source: str, output: str, *options: str) -> None:
    edges = ursa.scan_edges(source, src="source", dst="target")
    if work == "pagerank":
        values = ursa.pagerank(edges, max_iter=int(options[-1]), tol=0)
    else:
        values = ursa.connected_components(edges)
    edges.nodes().with_columns(value=values).sink_parquet(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
