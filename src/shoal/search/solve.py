"""`shoal.solve`: from a problem and limits to where the search runs."""

import math
import os
import sys
import time
from dataclasses import replace
from numbers import Real
from reprlib import repr as brief
from typing import Any, Literal

from shoal.dataflow.arguments import whole_number
from shoal.errors import InputError, ProgramError, warn
from shoal.jit.shared_code import CacheEntries, sharing
from shoal.runtime.blame import user_code
from shoal.runtime.engine import current_engine
from shoal.runtime.events import note
from shoal.runtime.monitor.watching import watched
from shoal.runtime.serialize.pickling import pack
from shoal.search import saved
from shoal.search.declaration import ProblemDeclaration, declared
from shoal.search.kernels import STRATEGIES
from shoal.search.nodes import Nodes, State
from shoal.search.plan import SearchPlan, tuning
from shoal.search.problem import Node, SearchProblem
from shoal.search.result import SearchResult, stopped_of
from shoal.search.rounds import TaskWorkers, in_rounds
from shoal.search.searcher import Searcher
from shoal.search.threads import ThreadedSearch

# Slots grow by half, beside their old selves, and are copied twice into the result.
_COPIES = 4


@watched()
def solve(
    problem: SearchProblem[Node],
    incumbent: Node | float | None = None,
    time_limit: float | None = None,
    node_limit: int | None = None,
    gap: float = 0.0,
    resume: str | os.PathLike[str] | SearchResult[Node] | None = None,
    *,
    strategy: Literal["dive", "depth", "best"] = "dive",
    compile: bool | None = None,
) -> SearchResult[Node]:
    """Find the best solution of a problem by branch and bound, on all cores or on the cluster.

    The search ends when it has proved its answer, or at a limit. Ctrl-C stops it as a limit does.

    Parameters
    ----------
    problem
        An instance of a subclass of `SearchProblem`.
    incumbent
        A solution to start from. Unless nodes are numbers themselves, its objective alone will do.
    time_limit
        The seconds that the search may take, after any compiling.
    node_limit
        The number of nodes that this call may visit.
    gap
        Stop when the bound is within this share of the objective.
    resume
        An earlier result for the same problem, or the file that it was saved to.
    strategy
        "dive" goes from the best bound down to a dead end, again and again. "depth" searches depth
        first, and "best" always takes the node with the best bound.
    compile
        True insists on native code, and False interprets. By default, a problem that does not compile
        is interpreted after a warning.

    Returns
    -------
    SearchResult
        The best solution, and the bound that was proved.

    Raises
    ------
    InputError
        If a limit or the strategy is not valid, `incumbent` is no solution, or `resume` is of another
        problem.
    ProgramError
        If the problem is declared wrongly, or one of its methods raises an exception.
    CompileError
        If `compile` is True and the problem does not compile.

    Examples
    --------
    What is the most that coins of 5 and 7 can pay, up to 23?

    >>> class Pay(shoal.SearchProblem[int]):
    ...     sense = "max"
    ...     def root(self):
    ...         return 0
    ...     def branch(self, total):
    ...         yield from (total + coin for coin in (7, 5) if total + coin <= 23)
    ...     def bound(self, total):
    ...         return 23
    ...     def objective(self, total):
    ...         return total
    >>> result = shoal.solve(Pay(), compile=False)
    >>> result.status, result.objective
    ('optimal', 22.0)
    """
    plan = _plan(strategy, time_limit, node_limit, gap)
    declaration, root = declared(problem)
    label = saved.label_of(problem, declaration)
    state = State(Nodes.of(declaration.kind, root))
    if resume is not None:
        state = _resumed(problem, declaration, label, resume)
    parts = [state]
    if incumbent is not None:
        parts.append(_warm_start(problem, declaration, incumbent, state.open[:0]))
    given = [nodes for part in parts for nodes in (part.open, part.best) if nodes]
    code: CacheEntries = {}
    # Optimising later would use up some of a time limit, and a cluster's workers take the code as it is now.
    is_quick = compile is None and time_limit is None and not current_engine().cluster
    with sharing(code):
        searcher = Searcher.of(problem, declaration, compile, given, quickly=is_quick)
        parts = [part.converted(searcher.adopted) for part in parts]
        state = _search(problem, searcher, State.joined(parts) if len(parts) > 1 else parts[0], plan, code)
    if state.bound_violation:
        cost, bound = (declaration.sign * value for value in state.bound_violation)
        warn(
            f"{declaration.name}.bound() gave {bound:g} for a node that leads to a solution of {cost:g}, "
            f'so better ones may have been cut off; check it, and that the sense is "{problem.sense}"'
        )
    note("searched", incumbent=declaration.sign * state.cost, bound=declaration.sign * state.bound)
    return SearchResult(declaration, saved.Stopped(saved.label_of(problem, declaration, label), state))


def _plan(strategy: Any, time_limit: Any, node_limit: Any, gap: Any) -> SearchPlan:
    if not isinstance(strategy, str) or strategy not in STRATEGIES:
        raise InputError(f"strategy must be one of {', '.join(STRATEGIES)}, not {strategy!r}")
    seconds = math.inf if time_limit is None else time_limit
    for name, value in (("time_limit", seconds), ("gap", gap)):
        if not isinstance(value, Real) or isinstance(value, bool) or not float(value) >= 0:
            raise InputError(f"{name} must be a number of at least 0, not {value!r}")
    plan = SearchPlan(
        STRATEGIES[strategy], current_engine().memory // _COPIES, float(seconds), gap=min(gap, 1e300)
    )
    if node_limit is None:
        return plan
    return plan._replace(nodes=min(plan.nodes, whole_number(node_limit, "node_limit", 0, math.inf)))


def _resumed(problem: Any, declaration: ProblemDeclaration, label: saved.Label, resume: Any) -> State:
    if isinstance(resume, SearchResult):
        what, stopped = "the result", stopped_of(resume)
        saved.check_alike(stopped.label, label, what)
        state = stopped.state
    elif isinstance(resume, str | os.PathLike):
        what, state = os.fsdecode(resume), saved.load(resume, label)
    else:
        raise InputError(f"resume must be a result or the path of a saved search, not {resume!r}")
    # This can show a change in data that is not among the problem's attributes.
    if state.best:
        cost = _cost(problem, declaration, state.best.value(declaration.kind))
        if not math.isclose(cost, state.cost, rel_tol=1e-6, abs_tol=1e-9):
            raise InputError(f"cannot resume {what}: its best solution now has another objective")
    return state


def _warm_start(problem: Any, declaration: ProblemDeclaration, incumbent: Any, none: Nodes) -> State:
    kind = declaration.kind
    if isinstance(incumbent, Real) and (kind.record or kind.leaves[0].cls not in (int, float, bool)):
        if not -sys.float_info.max <= incumbent <= sys.float_info.max:  # type: ignore[operator]
            raise InputError(f"incumbent must be finite, not {brief(incumbent)}")
        return State(none, cost=declaration.sign * float(incumbent))
    try:
        node = kind.conform(incumbent)
    except (TypeError, OverflowError) as error:
        raise InputError(f"incumbent must be a node or a number: {error}") from None
    with user_code(f"{declaration.name}.bound() for the incumbent"):
        is_dropped = declaration.sign * float(problem.bound(node)) == math.inf
    if is_dropped or not math.isfinite(cost := _cost(problem, declaration, node)):
        raise InputError(f"incumbent is not a solution: {declaration.name} gives it no objective")
    return State(none, Nodes.of(kind, node), cost)


def _cost(problem: Any, declaration: ProblemDeclaration, node: Any) -> float:
    with user_code(f"{declaration.name}.objective() for the incumbent"):
        objective = problem.objective(node)
        return math.inf if objective is None else declaration.sign * float(objective)


def _search(problem: Any, searcher: Searcher, state: State, plan: SearchPlan, code: CacheEntries) -> State:
    engine = current_engine()
    if not engine.cluster and (searcher.is_native or engine.workers == 1):
        return ThreadedSearch(searcher, state, plan, engine.workers).run()
    # A small search is over before workers would start, and a large one gains nodes to deal out.
    started, visited = time.monotonic(), state.visited
    search = ThreadedSearch(
        searcher, state, plan._replace(seconds=min(plan.seconds, tuning.get().alone_seconds)), 1
    )
    state = search.run()
    plan = plan._replace(
        seconds=plan.seconds - (time.monotonic() - started), nodes=plan.nodes - (state.visited - visited)
    )
    if search.was_interrupted or state.bound >= plan.goal(state.cost) or plan.seconds <= 0 or not plan.nodes:
        return state
    if not engine.cluster:
        try:
            pack((problem, replace(state, open=state.open[:1])), searcher.declaration.name)
        except ProgramError as error:
            warn(f"the search uses one core: {error}")
            return ThreadedSearch(searcher, state, plan, 1).run()
    return in_rounds(searcher, state, plan, TaskWorkers(problem, searcher, code))
