"""Branch and bound, on fixed trees and on published instances."""

import sys
from dataclasses import replace

from benchmarks.harness.commands import Command
from benchmarks.harness.row import Row
from benchmarks.jobs import solvers


def _search(name: str, system: str = "shoal", **environment: str) -> Command:
    arguments = sys.executable, "-m", "benchmarks.jobs.searches", system, "{input}", "{scratch}"
    return Command(name, arguments, environment=environment)


def _fixed_tree(name: str, where: str, size: str, shoal: Command, peer: Command, speedup: float) -> Row:
    work = f"A fixed tree, depth first, on {where}"
    return Row(
        f"search-{name}", work, f"{size}-tree", shoal, (peer,), speedup, one_thread=False, warms_up=False
    )


def _published(kind: str) -> Row:
    def solver(name: str, system: str, **environment: str) -> Command:
        arguments = sys.executable, "-m", "benchmarks.jobs.solvers", system, kind, "{input}", "{scratch}"
        return Command(name, arguments, environment=environment)

    peers = [solver("CP-SAT, 8 workers", "cp-sat", CP_SAT_WORKERS="8"), solver("CP-SAT", "cp-sat")]
    peers += [solver("HiGHS", "highs")] * (kind != "tsp")
    work, shoal = f"`shoal solve {kind}`", solver("Shoal", "shoal")
    return Row(f"solve-{kind}", work, f"published-{kind}", shoal, (*peers,), None, one_thread=False)


_ONE_THREAD = _search("Shoal on one thread", SHOAL_WORKERS="1")
SEARCH_ROWS = (
    _fixed_tree(
        "pybnb", "one thread", "small", replace(_ONE_THREAD, name="Shoal"), _search("pybnb", "pybnb"), 100
    ),
    _fixed_tree("threads", "two threads", "large", _search("Shoal", SHOAL_WORKERS="2"), _ONE_THREAD, 1.8),
    replace(
        _fixed_tree("ray", "two nodes", "large", _search("Shoal", "ray"), _ONE_THREAD, 1.6),
        on_ray=True,
        pinned=True,
    ),
    *map(_published, solvers.OPTIMA),
)
