"""Every row, by group. Rows that share a graph are neighbours."""

from benchmarks.suites.algorithms import ALGORITHM_ROWS, BACKEND_ROWS
from benchmarks.suites.cluster import CLUSTER_ROWS
from benchmarks.suites.clusters import CLUSTERING_ROWS
from benchmarks.suites.containers import CONTAINER_ROWS
from benchmarks.suites.dataflow import DATAFLOW_ROWS
from benchmarks.suites.disk import DISK_ROWS
from benchmarks.suites.features import FEATURE_ROWS
from benchmarks.suites.graphs import GRAPH_ROWS
from benchmarks.suites.mapreduce import MAPREDUCE_ROWS
from benchmarks.suites.models import MODEL_ROWS
from benchmarks.suites.monitor import MONITOR_ROWS
from benchmarks.suites.patterns import PATTERN_ROWS
from benchmarks.suites.search import SEARCH_ROWS
from benchmarks.suites.shapes import BUILT_ROWS, FILE_ROWS, SHAPE_ROWS
from benchmarks.suites.start import START_ROWS

GROUPS = {
    "graphs": GRAPH_ROWS,
    "start": START_ROWS,
    "shapes": SHAPE_ROWS,
    "algorithms": ALGORITHM_ROWS,
    "patterns": PATTERN_ROWS,
    "clusters": CLUSTERING_ROWS,
    "features": FEATURE_ROWS,
    "backend": BACKEND_ROWS,
    "models": MODEL_ROWS,
    "containers": CONTAINER_ROWS,
    "disk": DISK_ROWS,
    "dataflow": DATAFLOW_ROWS,
    "spread": CLUSTER_ROWS,
    "mapreduce": MAPREDUCE_ROWS,
    "search": SEARCH_ROWS,
    "monitor": MONITOR_ROWS,
}
ROWS = tuple(row for rows in GROUPS.values() for row in rows)

# These groups overlap the others.
GROUPS["shapes"] += tuple(
    row for row in ROWS if row.name in ("pagerank-graphblas", "bfs-grid", "communities")
)
GROUPS["gap"] = tuple(row for row in BUILT_ROWS if row.needs_gap)
GROUPS["programs"] = tuple(row for row in BUILT_ROWS if not row.needs_gap)
GROUPS["ursa"] = tuple(row for row in FILE_ROWS if not row.serial_share)
GROUPS["threads"] = tuple(row for row in FILE_ROWS if row.serial_share)
GROUPS["in-memory"] = (
    *GRAPH_ROWS,
    *START_ROWS,
    *SHAPE_ROWS,
    *ALGORITHM_ROWS,
    *PATTERN_ROWS,
    *CLUSTERING_ROWS,
    *FEATURE_ROWS,
    *BACKEND_ROWS,
    *MODEL_ROWS,
    *CONTAINER_ROWS,
    *MONITOR_ROWS,
)
GROUPS["all-graphs"] = tuple(
    row for row in (*GROUPS["in-memory"], *DISK_ROWS, *CLUSTER_ROWS) if not row.large_work
)
