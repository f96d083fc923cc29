"""The GAP suite's C++ kernels, from a folder of its binaries.

They time their own trials and print only a summary of the answer, which is checked here against SciPy's.
"""

import os
import re
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.harness import references
from benchmarks.harness.answers import PAGERANK_ROUNDS, PAGERANK_TOLERANCE, Disagreement
from benchmarks.harness.timing import Timing
from benchmarks.inputs.catalog import Inputs
from benchmarks.inputs.edges import Edges
from shoal.runtime.machine import usable_cores

BINARIES = ("converter", "pr_spmv", "pr", "cc", "bfs", "sssp", "tc")
# Its scores are float32, and a hub's is the sum of up to 100,000 of them.
_SCORE_TOLERANCE = 1e-3
_MOST_ROUNDS = 1000


@dataclass(frozen=True)
class Gap:
    kernel: str
    directed: bool
    # The width of a bucket in `sssp`.
    delta: int = 1
    input = None

    @property
    def name(self) -> str:
        return f"GAP `{self.kernel}`"

    def time(self, inputs: Inputs, name: str, *, workers: int | None, limit: float | None) -> Timing:
        """The second of two trials."""
        check, details = _prepared(self, inputs, name)
        printed = self.run(inputs, name, "-n", 2, "-a")
        check(printed)
        return Timing(float(re.findall(r"Trial Time: +(\S+)", printed)[-1]), None, details=details)

    def run(self, inputs: Inputs, name: str, *options: object) -> str:
        start = inputs.edges(name).start
        settings = {
            "pr_spmv": ("-i", PAGERANK_ROUNDS, "-t", 0),
            "pr": ("-i", _MOST_ROUNDS, "-t", PAGERANK_TOLERANCE),
            "bfs": ("-r", start),
            "sssp": ("-r", start, "-d", self.delta),
        }
        graph = _serialized(inputs, name, directed=self.directed, weighted=self.kernel == "sssp")
        return _run(inputs, self.kernel, "-f", graph, *settings.get(self.kernel, ()), *options)


@cache
def _prepared(gap: Gap, inputs: Inputs, name: str) -> tuple[Callable[[str], None], dict[str, int]]:
    """Runs the slow verifier once. Returns the check of a summary, and figures for the record."""
    edges, details = inputs.edges(name), {}
    if gap.kernel == "pr":
        rounds = len(re.findall(r"^ *\d+ +[\d.]+$", gap.run(inputs, name, "-n", 1, "-l"), re.MULTILINE))
        if not 0 < rounds < _MOST_ROUNDS:
            raise Disagreement(f"{gap.name} did not converge: it logged {rounds} rounds")
        details["iterations"] = rounds
    if gap.kernel in ("pr", "pr_spmv"):
        # Their verifier wants a residual below the tolerance, which fixed rounds or float32 may not give.
        rounds = PAGERANK_ROUNDS if gap.kernel == "pr_spmv" else None
        ranks = references.pagerank(edges, directed=gap.directed, rounds=rounds, drops_sinks=True)
        return lambda printed: check_top_scores(printed, ranks["value"].to_numpy()), details
    check_line(gap.run(inputs, name, "-n", 1, "-v"), r"Verification: +PASS")
    summary = _summary(gap, edges)
    return lambda printed: check_line(printed, summary), details


def _summary(gap: Gap, edges: Edges) -> str:
    if gap.kernel == "cc":
        return f"There are {len(references.components(edges)['value'].unique())} components"
    if gap.kernel == "tc":
        return f"{references.triangles(edges)['value'].to_numpy().sum() // 3} triangles"
    distances = references.distances(edges, directed=gap.directed, weighted=gap.kernel == "sssp")
    return rf"\w+ Tree \w+ {np.isfinite(distances['value'].to_numpy()).sum()} nodes.*"


def check_line(printed: str, pattern: str) -> None:
    if not re.search(f"^{pattern}$", printed, re.MULTILINE):
        raise Disagreement(f"GAP printed no line like {pattern!r}:\n{printed}")


def check_top_scores(printed: str, ranks: np.ndarray) -> None:
    """Each score must be its vertex's, and they must be the five highest, however ties were broken."""
    found = re.findall(r"^(\d+):(\S+)$", printed, re.MULTILINE)
    scores, highest = [float(score) for _, score in found], np.sort(ranks)[:-6:-1]
    for wanted in highest, ranks[[int(vertex) for vertex, _ in found]]:
        if len(scores) != len(wanted) or not np.allclose(scores, wanted, rtol=_SCORE_TOLERANCE, atol=0):
            raise Disagreement(f"GAP's top scores are {scores}, not {wanted.tolist()}")


def _serialized(inputs: Inputs, name: str, *, directed: bool, weighted: bool) -> Path:
    """The graph as GAP's converter builds it, from dense ids."""

    def convert(path: Path) -> None:
        pairs = inputs.edges(name).matrix(directed=True, weighted=weighted).tocoo()
        columns = {"source": pairs.row, "target": pairs.col}
        if weighted:
            columns["weight"] = pairs.data.astype(np.int32)
        text = path.with_suffix(".wel" if weighted else ".el")
        pyarrow.csv.write_csv(
            pa.table(columns), text, pyarrow.csv.WriteOptions(include_header=False, delimiter=" ")
        )
        _run(inputs, "converter", "-f", text, "-b", path, *["-w"] * weighted, *["-s"] * (not directed))

    suffix = "-undirected" * (not directed) + (".wsg" if weighted else ".sg")
    return inputs.path(Path(name).stem + suffix, convert)


def _run(inputs: Inputs, program: str, *arguments: object) -> str:
    assert inputs.gap is not None
    command = [str(inputs.gap / program), *map(str, arguments)]
    environment = os.environ | {"OMP_NUM_THREADS": str(usable_cores())}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise ChildProcessError(f"{' '.join(command)} failed:\n{done.stdout}{done.stderr}")
    return done.stdout
