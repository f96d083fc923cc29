"""Grouping across partitions. Aggregates whose states can be merged are combined before the shuffle."""

from collections.abc import Sequence
from dataclasses import dataclass

from shoal.dataflow.execution.flow import Distribution, Flow
from shoal.dataflow.execution.stages import Stage, Stages, tuning
from shoal.dataflow.plan.nodes import Node, SqlStep
from shoal.dataflow.plan.relational import Distinct, Select
from shoal.dataflow.shuffle.connectors import coalesced, gather, reading, received, shuffled, whole
from shoal.dataflow.shuffle.routing import ByHash, types_of
from shoal.dataflow.sql.catalog import Tree, describe, imported_types, parsed, stand_in, unparsed
from shoal.dataflow.sql.common_type import is_number
from shoal.dataflow.sql.expressions import aggregates, arguments_of, is_key, names_in, parts_of
from shoal.dataflow.sql.syntax import quoted
from shoal.errors import InputError
from shoal.formats.source import even_runs

#: Applied to their own partial results, they give the whole result.
_REPEATABLE = frozenset(("min", "max", "any_value", "bool_and", "bool_or", "bit_and", "bit_or", "bit_xor"))
_COUNTS = frozenset(("count", "count_star", "count_if", "approx_count_distinct"))
#: Their states are small and do not grow with the group, so that combining them early pays.
MERGEABLE = frozenset(
    """sum fsum kahan_sum sumkahan avg mean favg product stddev stddev_samp stddev_pop variance var_samp
    var_pop sem covar_pop covar_samp corr skewness kurtosis kurtosis_pop arg_min arg_max min_by
    max_by""".split()  # noqa: SIM905
).union(_REPEATABLE, _COUNTS)


@dataclass(frozen=True)
class Phases:
    """A grouping in three steps, of which the middle one can be repeated or left out."""

    partial: Node
    merge: Node
    final: Node
    keys: Sequence[str]


def grouped(stages: Stages, node: Select | Distinct, flow: Flow) -> Flow:
    (rows,) = node.inputs
    keys = list(map(quoted, rows.columns)) if isinstance(node, Distinct) else _key_expressions(node)
    if keys is None or (flow.count == 1 and stages.staged):
        return whole(stages, flow).then(node)
    if (
        flow.layout.keys
        and set(map(quoted, flow.layout.keys)) <= set(keys)
        and (stages.staged or flow.work.own)
    ):
        kept = isinstance(node, Distinct) or set(flow.layout.keys) <= node.passed_on.keys()
        return flow.then(node, layout=Distribution(keys=flow.layout.keys if kept else ()))

    layout = Distribution(keys=tuple(node.columns[: len(keys)]))
    # On one machine, combining early only pays inside the tasks that run a user's code.
    phases = _phases(node, keys) if stages.staged or flow.work.own else None
    if phases is None:
        if not stages.staged or not keys:
            return whole(stages, flow).then(node)
        stage = stages.store(flow, "hash of the keys", ByHash.of(flow, keys))
        return shuffled(stages, stage, Distribution()).then(node, layout=layout)

    flow = flow.then(phases.partial, layout=Distribution())
    if not stages.staged or not keys:
        return _through_tree(stages, stages.store(flow, "gather"), phases).then(phases.final)
    stage = stages.store(flow, "hash of the keys", ByHash.of(flow, phases.keys))
    if len(coalesced(stages, stage.bytes_by_bucket())) == 1:
        return _through_tree(stages, stage, phases).then(phases.final)
    return shuffled(stages, stage, Distribution()).then(phases.final, layout=layout)


def _through_tree(stages: Stages, stage: Stage, phases: Phases) -> Flow:
    """One partition, by levels where one task would have to fetch from too many."""
    while stages.staged and (count := len(stage.bundles)) > tuning.fan_in:
        runs = even_runs(range(count), [1] * count, -(-count // tuning.fan_in))
        stage.note(f"aggregation tree: {count} outputs are merged into {len(runs)}")
        level = received(stage, [reading(stage, run) for run in runs], "level")
        stage = stages.store(level.then(phases.merge), "gather")
    return gather(stage)


def _key_expressions(node: Select) -> list[str] | None:
    """None where the groups cannot be found a partition at a time."""
    items = node.select_list()[: node.groups]
    if not node.is_local or not all(map(is_key, items)):
        return None
    columns = node.inputs[0].columns
    keys = [
        item if text in columns else f"({unparsed(parsed(item)['select_list'][0])})"
        for item, text in zip(items, node.items, strict=True)
    ]
    try:
        describe(f"SELECT {', '.join([*keys, '1'])} FROM {node.stand_ins()[0]}")
    except InputError:
        return None  # one key names another
    return keys


def _phases(node: Select | Distinct, keys: Sequence[str]) -> Phases | None:
    if isinstance(node, Distinct):
        return Phases(node, node, node, keys)
    try:
        return _split(node, keys)
    except InputError:
        return None  # what is left once the mergeable aggregates are taken out needs the rows themselves


def _split(node: Select, keys: Sequence[str]) -> Phases | None:
    (rows,) = node.inputs
    calls: dict[str, str] = {}
    repeated: dict[str, str] = {}

    def take_out(part: Tree) -> Tree:
        function = part["function_name"].lower() if part.get("class") == "FUNCTION" else None
        if (
            function not in MERGEABLE
            or part["distinct"]
            or part["order_bys"]["orders"]
            or part["export_state"]
        ):
            return part
        arguments = arguments_of(part)
        if function in _REPEATABLE and len(arguments) == 1:
            name = calls.setdefault(unparsed(part), f"partial:{len(calls)}")
            repeated[quoted(name)] = function
        elif function in _COUNTS or all(map(_has_portable_state, types_of(rows, arguments))):
            name = calls.setdefault(unparsed({**part, "export_state": True}), f"state:{len(calls)}")
        else:
            return part
        reference: Tree = parsed(quoted(name))["select_list"][0]
        return reference

    rest = [unparsed(parsed(item, take_out)["select_list"][0]) for item in node.select_list()[len(keys) :]]
    # In `k + 1 AS k`, the name means another value once the groups are made.
    if names_in(parts_of(rest)) & {name.lower() for name in rows.columns if name not in node.passed_on}:
        return None
    names = list(map(quoted, node.columns))
    key_names, states = names[: len(keys)], [quoted(name) for name in calls.values()]
    group_by = f" GROUP BY {', '.join(str(at + 1) for at in range(len(keys))) or '()'}"

    def listing(values: Sequence[str], labels: Sequence[str]) -> str:
        return ", ".join(f"{value} AS {label}" for value, label in zip(values, labels, strict=True))

    def merging(call: str, state: str) -> str:
        if state in repeated:
            return f"{repeated[state]}({state})"
        # A state crosses Arrow as a plain value, and gets its type back from a state of no rows.
        return f"combine_aggr(cast_to_type({state}, (SELECT {call} FROM {stand_in(rows.types)})))"

    merged = list(map(merging, calls, states))
    ends = [
        merge if state in repeated else f"finalize({merge})"
        for merge, state in zip(merged, states, strict=True)
    ]
    first = f"SELECT {listing([*keys, *calls], [*key_names, *states])} FROM "
    middle = f"SELECT {listing([*key_names, *merged], [*key_names, *states])} FROM "
    values = f"SELECT {listing([*key_names, *ends], [*key_names, *states])} FROM "
    last = listing([*key_names, *rest], names)

    partial = _States(rows, "combine early", (first, group_by))
    finished = SqlStep(partial, "", (values, group_by))
    final = SqlStep(partial, node.title, (f"SELECT {last} FROM ({values}", f"{group_by})"))
    if final.types != node.types or aggregates([last], stand_in(finished.types)):
        return None
    return Phases(partial, _States(partial, "merge states", (middle, group_by)), final, key_names)


def _has_portable_state(kind: str) -> bool:
    """DuckDB cannot take back the state of an aggregate of dates, say."""
    return is_number(kind) or kind in ("BOOLEAN", "VARCHAR")


class _States(SqlStep):
    def _types(self) -> dict[str, str]:
        plain = imported_types(self.schema)
        return {name: plain[name] if name.startswith("state:") else kind for name, kind in self.described()}
