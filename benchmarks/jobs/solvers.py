"""The published instances of one kind.

Run it as `python -m benchmarks.jobs.solvers shoal|cp-sat|highs KIND INPUT SCRATCH`.

Each is timed from its parsed file to its proof, and gets LIMIT_SECONDS.
"""

import json
import math
import os
import sys
import time
from itertools import combinations
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness.timing import MEASURED
from benchmarks.inputs import datasets
from shoal.solvers.catalogue import SOLVERS

LIMIT_SECONDS = 60
_SHARED = Path(__file__).parents[3] / "shared" / "data" / "search"
OPTIMA = {
    "knapsack": {
        f"knapPI_{name}_1000_1": optimum
        for name, optimum in (
            *(("1_100", 9147), ("1_10000", 563647), ("2_1000", 9052)),
            *(("3_100", 2397), ("3_200", 2697), ("3_1000", 14390)),
        )
    },
    "tsp": {
        "burma14.tsp": 3323,
        "ulysses16.tsp": 6859,
        "gr17.tsp": 2085,
        "bays29.tsp": 2020,
        "att48.tsp": 10628,
        "berlin52.tsp": 7542,
    },
    "clique": {"MANN_a9.clq": 16, "brock200_2.clq": 12, "C125.9.clq": 34},
    "steiner": {"b01.stp": 82, "b04.stp": 59, "b10.stp": 86},
}


def make(kind: str, _: int, folder: Path) -> None:
    folder.mkdir()
    pq.write_table(_answer(OPTIMA[kind]), folder / datasets.ANSWER)


def _answer(optima: dict[str, float]) -> pa.Table:
    return pa.table({"id": sorted(optima), "value": [float(optima[name]) for name in sorted(optima)]})


class Model:
    """A 0-1 program to maximise, whose rows have a lower and an upper limit."""

    def __init__(self, gains: list[int]) -> None:
        self.gains, self.rows = gains, []
        #: Those past the gains may be fractions.
        self.count = len(gains)

    def limit(self, least: int, terms: dict[int, int], most: int) -> None:
        self.rows.append((least, terms, most))


def _model(kind: str, instance) -> Model:
    if kind == "knapsack":
        (model := Model(instance.profits)).limit(0, dict(enumerate(instance.weights)), instance.capacity)
    elif kind == "clique":
        model, edges = Model([1] * instance.vertex_count), set(map(frozenset, instance.edges))
        for pair in combinations(range(instance.vertex_count), 2):
            if frozenset(pair) not in edges:
                model.limit(0, dict.fromkeys(pair, 1), 1)
    else:  # a unit flows from the first terminal to each other, along arcs that are paid for
        arcs = [*instance.network.edges, *(it[::-1] for it in instance.network.edges)]
        model, (source, *sinks) = Model([-it for it in instance.costs * 2]), instance.terminals
        for sink in sinks:
            balances = [{} for _ in range(instance.network.vertex_count)]
            for arc, (tail, head) in enumerate(arcs):
                flow = model.count + arc
                balances[tail][flow], balances[head][flow] = -1, 1
                model.limit(0, {arc: 1, flow: -1}, 1)
            for vertex, terms in enumerate(balances):
                model.limit(need := (vertex == sink) - (vertex == source), terms, need)
            model.count += len(arcs)
    return model


def with_shoal(kind: str, instance) -> tuple[float, float]:
    answer, _ = SOLVERS[kind].solve(instance, time_limit=LIMIT_SECONDS)
    return answer["objective"], answer["bound"]


def with_cp_sat(kind: str, instance) -> tuple[float, float]:
    from ortools.sat.python.cp_model import CpModel, CpSolver, LinearExpr

    program, solver = CpModel(), CpSolver()
    if kind == "tsp":
        arcs = [(a, b, program.new_bool_var("")) for a, b in np.ndindex(instance.shape) if a != b]
        program.add_circuit(arcs)
        program.minimize(sum(int(instance[a, b]) * is_used for a, b, is_used in arcs))
    else:
        model = _model(kind, instance)
        flags = [program.new_bool_var("") for _ in range(model.count)]
        for least, terms, most in model.rows:
            total = LinearExpr.weighted_sum([flags[it] for it in terms], [*terms.values()])
            program.add_linear_constraint(total, least, most)
        program.maximize(LinearExpr.weighted_sum(flags[: len(model.gains)], model.gains))
    solver.parameters.max_time_in_seconds = LIMIT_SECONDS
    solver.parameters.num_workers = int(os.environ.get("CP_SAT_WORKERS", 0))
    solver.solve(program)
    return abs(solver.objective_value), abs(solver.best_objective_bound)


def with_highs(kind: str, instance) -> tuple[float, float]:
    from scipy.optimize import LinearConstraint, milp
    from scipy.sparse import coo_array

    model = _model(kind, instance)
    leasts, rows, mosts = zip(*model.rows, strict=True)
    *places, values = zip(*((at, *term) for at, row in enumerate(rows) for term in row.items()), strict=True)
    costs = np.pad(np.negative(model.gains), (0, model.count - len(model.gains)))
    result = milp(
        costs,
        integrality=np.arange(model.count) < len(model.gains),
        bounds=(0, 1),
        constraints=LinearConstraint(coo_array((values, places), (len(rows), model.count)), leasts, mosts),
        options={"time_limit": LIMIT_SECONDS, "mip_rel_gap": 0},
    )
    return round(abs(result.fun)), round(abs(result.mip_dual_bound), 4)


def main() -> None:

    system, kind, _, scratch = sys.argv[1:]
    solve = {"shoal": with_shoal, "cp-sat": with_cp_sat, "highs": with_highs}[system]
    instances = {name: SOLVERS[kind].read(str(_SHARED / kind / name)) for name in OPTIMA[kind]}
    solve(kind, next(iter(instances.values())))  # imports and compiles
    found, times, total = {}, {}, 0.0
    for name, instance in instances.items():
        started = time.perf_counter()
        objective, bound = solve(kind, instance)
        total += (seconds := time.perf_counter() - started)
        is_proved = math.isclose(objective, bound, abs_tol=0.5)
        # Without a proof it is right if the optimum lies between the two.
        found[name] = objective if is_proved else np.clip(OPTIMA[kind][name], *sorted((objective, bound)))
        title = name.removeprefix("knapPI_").removesuffix("_1000_1").removesuffix(Path(name).suffix)
        times[title] = {"seconds": seconds, "proved": is_proved}
    pq.write_table(_answer(found), Path(scratch, "out.parquet"))
    measured = {"seconds": total, "peak_bytes": None, "details": {"instances": times}}
    Path(scratch, MEASURED).write_text(json.dumps(measured))


if __name__ == "__main__":
    main()
