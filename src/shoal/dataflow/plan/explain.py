"""Plans and finished runs, as text and as Graphviz."""

from collections import deque
from collections.abc import Iterable, Sequence

from shoal.dataflow.execution.job import QueryJob
from shoal.dataflow.execution.planner import is_one_query
from shoal.dataflow.execution.stages import StageRecord, tuning
from shoal.dataflow.plan.nodes import Node, postorder
from shoal.dataflow.plan.operators import Broadcast, Repartition
from shoal.dataflow.plan.relational import Distinct, Filter, Join, Limit, Select, Sort
from shoal.dataflow.plan.rewrite import expanded, optimised
from shoal.dataflow.sql.query import fused
from shoal.runtime.engine import current_engine


def explained(plan: Node, format: str) -> str:
    staged = current_engine().cluster is not None or tuning.always_staged
    is_single = is_one_query(plan, staged=staged)
    if all(node.known for node in postorder(plan)):
        plan = optimised(expanded(plan), staged=not is_single)

    def connector(node: Node) -> str:
        return "" if is_single else _connector(node, staged)

    if format == "dot":
        numbers = {node: number for number, node in enumerate(postorder(plan))}
        edges = [
            (numbers[child], numbers[node], connector(node)) for node in numbers for child in node.inputs
        ]
        return _dot([node.title for node in numbers], edges)
    outline = plan.outline(lambda node: (name := connector(node)) and f"[{name}] ")
    return f"{outline}\n\n{fused(plan)[0].sql}" if is_single else outline


def _connector(node: Node, staged: bool) -> str:
    """What ends the stage of an input, where it has several partitions; nothing if the two are fused."""
    match node:
        case Repartition():
            return node.how.connector + (", sorted merge" if node.how.sort_by else "")
        case Broadcast():
            return "broadcast"
        case Join() if any(isinstance(side, Broadcast) for side in node.inputs):
            return ""
        case Join():
            return "hash or broadcast, by size" if staged else "gather"
        case Select(groups=None) | Filter():
            return "gather" if node.known and not node.is_local else ""
        case Select(groups=0) | Limit() | Sort(limit=int()):
            return "gather"
        case Select() | Distinct():
            return "hash" if staged else "gather"
        case Sort():
            return "range" if staged else "gather"
    return ""


def explained_run(plan: Node, format: str) -> str:
    with QueryJob(plan) as job:
        job.collect(lambda batches: deque(batches, maxlen=0))
    records = job.stages.records
    numbers = {record: number for number, record in enumerate(records)}
    texts = ["\n  ".join(_lines(record, numbers)) for record in records]
    if format == "text":
        return "\n".join(texts)
    edges = [
        (numbers[earlier], numbers[record], earlier.connector)
        for record in records
        for earlier in record.inputs
        if earlier in numbers
    ]
    return _dot(texts, edges)


def _lines(record: StageRecord, numbers: dict[StageRecord, int]) -> list[str]:
    inputs = " and ".join(
        f"stage {numbers[earlier] + 1}" if earlier in numbers else "a cache" for earlier in record.inputs
    )
    tasks = f"{record.tasks} task{'s' * (record.tasks != 1)}"
    return [
        f"stage {numbers[record] + 1}: {tasks}{inputs and f', from {inputs}'}",
        *filter(None, record.steps),
        f"[{record.connector}] {record.rows:,} rows, {record.bytes / 1e6:,.1f} MB, {record.seconds:.2f} s",
        *(f"* {note}" for note in record.notes),
    ]


def _dot(labels: Sequence[str], edges: Iterable[tuple[int, int, str]]) -> str:
    lines = [f"  n{number} [label={_string(label)}];" for number, label in enumerate(labels)]
    lines += [
        f"  n{start} -> n{end}{label and f' [label={_string(label)}, style=bold]'};"
        for start, end, label in edges
    ]
    return "\n".join(["digraph plan {", "  node [shape=box];", *lines, "}"])


def _string(text: str) -> str:
    return (
        '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;").replace("\n", "\\n") + '"'
    )
