"""Components with constraints and with stable labels, their weak links, and hierarchies of communities."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from benchmarks.harness import linkage_references, references
from benchmarks.harness.answers import MAX_SIZE
from benchmarks.harness.calls import Call
from benchmarks.harness.commands import Command
from benchmarks.harness.row import Row
from benchmarks.inputs import linkage
from benchmarks.inputs.edges import Edges
from benchmarks.suites.shared import file_job, row_of_calls

_PLAIN = replace(file_job("components"), name="Shoal without the option")


def _with(companion: Callable[[Edges], Path], flag: str, *options: str) -> Command:
    return replace(file_job("components", flag, "{companion}", *options), companion=companion)


def _daily(option: str, reference: Callable[[Edges], pa.Table], shoal: Command) -> Row:
    return Row(
        f"components-{option}",
        f"`components --{option}`",
        "linkage.parquet",
        shoal,
        (_PLAIN,),
        1 / 1.5,
        reference=reference,
        peer_reference=references.components,
        one_thread=False,
    )


_UNIQUE = _daily(
    "unique",
    linkage_references.with_unique,
    _with(linkage.records, "--vertices", "--unique", "dataset", "--weight", "score"),
)
_DAILY_ROWS = (
    _daily("previous", linkage_references.with_previous, _with(linkage.yesterday, "--previous")),
    _daily("apart", linkage_references.with_apart, _with(linkage.apart, "--apart", "--weight", "score")),
    _UNIQUE,
    replace(
        _UNIQUE,
        name="components-unique-vertices",
        peers=(replace(_with(linkage.records, "--vertices"), name="Shoal with only `--vertices`"),),
        speedup=None,
        most_rounds=1,
    ),
)


def _cuts(work: str, shape: str) -> Row:
    peers = [Call(peer, "undirected", work) for peer in ("igraph", "rustworkx", "NetworKit")]
    name = f"{work.replace('_', '-')}-{shape}"
    return row_of_calls(name, f"`{work}`", shape, Call("Shoal", "unweighted", work), peers, 2)


def _hierarchy(size: str, input: str, **more: Any) -> Row:
    shoal, peer = (
        Call("Shoal", "unweighted", "hierarchy"),
        Call("graspologic-native", "undirected", "hierarchy"),
    )
    title = f"`communities(max_size={MAX_SIZE})`"
    return row_of_calls(f"hierarchy-{size}", title, input, shoal, [peer], 2, quality=0.99, **more)


CLUSTERING_ROWS = (
    *_DAILY_ROWS,
    *(_cuts(work, shape) for shape in ("roads", "social") for work in ("bridges", "articulation_points")),
    _hierarchy("large", "social", most_rounds=1),
    _hierarchy("small", "ring-slight"),
)
