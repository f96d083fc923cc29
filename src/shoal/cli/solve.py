"""The `shoal solve` command."""

import json
from typing import Annotated, Literal

from shoal.cli.destination import standard_output
from shoal.cli.flags import Argument, Option
from shoal.runtime.monitor.watching import watched


def solve(
    problem: Annotated[
        Literal["tsp", "knapsack", "clique", "steiner"], Argument(help="The kind of problem.")
    ],
    file: Annotated[
        str, Argument(metavar="FILE", help="In the format of TSPLIB, Pisinger, DIMACS or SteinLib.")
    ],
    time_limit: Annotated[float | None, Option(metavar="SECONDS", help="Search no longer.")] = None,
    node_limit: Annotated[int | None, Option(metavar="N", help="Visit no more nodes.")] = None,
    gap: Annotated[float, Option(metavar="X", help="Stop within this share of the optimum, as 0.01.")] = 0.0,
    strategy: Annotated[
        Literal["dive", "depth", "best"], Option(help="Dive from the best bound; or depth or best first.")
    ] = "dive",
    save: Annotated[str | None, Option(metavar="FILE", help="Keep the search as it stops.")] = None,
    resume: Annotated[str | None, Option(metavar="FILE", help="Go on from a search that was saved.")] = None,
) -> None:
    """Find and prove an optimum; Ctrl-C gives the best so far. JSON: status, objective, bound, solution."""
    from shoal.formats.fs.apart import check_apart
    from shoal.search.saved import check_destination
    from shoal.solvers.catalogue import SOLVERS

    if save:
        check_apart(save, [file])
        check_destination(save)
    solver, limits = SOLVERS[problem], {"time_limit": time_limit, "node_limit": node_limit, "gap": gap}
    with watched():
        answer, result = solver.solve(solver.read(file), strategy=strategy, resume=resume, **limits)
    try:
        if save:
            result.save(save)
    finally:
        with standard_output():
            print(json.dumps(answer))
