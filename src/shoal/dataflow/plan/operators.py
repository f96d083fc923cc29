"""The operators that are not SQL: users' code, connectors that users ask for, and kept results."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from shoal.dataflow.plan.nodes import LeafNode, Node, Pruned
from shoal.dataflow.plan.relational import operand, read_by
from shoal.errors import InputError
from shoal.runtime.lazy import cached_property
from shoal.runtime.scheduler.futures import Future

if TYPE_CHECKING:
    from shoal.dataflow.sql.expressions import Bound

CHANNELS = ("memory", "network", "files")
MAX_PARTITIONS = 10_000


def name_of(function: object) -> str:
    return f"{getattr(function, '__name__', type(function).__name__)}()"


class Operator(LeafNode):
    """Rows that a user's code makes. Without a schema, its columns are known only once it has run."""

    relational = False
    keeps_values = False

    def __init__(self, title: str, inputs: Sequence[Node], schema: pa.Schema | None) -> None:
        super().__init__(title, *inputs)
        self.declared = schema
        self.known = schema is not None

    @cached_property
    def schema(self) -> pa.Schema:
        return self.declared


@dataclass(frozen=True)
class Resources:
    """What one call of a user's code takes up."""

    cpus: int = 1
    memory: int | None = None


class MapPartitions(Operator):
    def __init__(
        self,
        inputs: Sequence[Node],
        function: Callable[..., Any],
        schema: pa.Schema | None,
        stream: bool,
        needs: Resources,
    ) -> None:
        super().__init__(f"map partitions with {name_of(function)}", inputs, schema)
        self.function, self.stream, self.needs = function, stream, needs

    def over(self, *inputs: Node) -> Node:
        return MapPartitions(inputs, self.function, self.declared, self.stream, self.needs)


class Pipe(Operator):
    def __init__(self, rows: Node, command: Sequence[str], success: Sequence[int], needs: Resources) -> None:
        super().__init__(f"pipe through {' '.join(command)}", [rows], pa.schema([("line", pa.string())]))
        self.command, self.success, self.needs = command, success, needs

    def settings(self) -> tuple[Any, ...]:
        return self.command, self.success, self.needs


class Futures(Operator):
    def __init__(self, futures: Sequence[Future[Any]]) -> None:
        super().__init__(f"the results of {len(futures)} tasks", [], None)
        self.futures = futures


class Connector(Node):
    """The same rows, somewhere else."""

    relational = False

    @cached_property
    def schema(self) -> pa.Schema:
        rows: Node = self
        while isinstance(rows, Connector):
            rows = rows.inputs[0]
        return rows.schema


@dataclass(frozen=True)
class Partitioning:
    """The arguments of `Table.repartition`."""

    count: int | None
    by: Sequence[str]
    ranges: bool
    partitioner: Callable[..., Any] | None
    sort_by: Sequence[str]
    descending: Sequence[bool]
    channel: str | None

    def __post_init__(self) -> None:
        problems = {
            f"there can be at most {MAX_PARTITIONS:,} partitions": (self.count or 0) > MAX_PARTITIONS,
            f"channel must be one of {', '.join(CHANNELS)}": self.channel not in (None, *CHANNELS),
            "ranges needs `by`": self.ranges and not self.by,
            "a partitioner is a function, which needs `n` and takes the place of `by`": (
                self.partitioner is not None and (not callable(self.partitioner) or self.by or not self.count)
            ),
            "a sorted merge into several partitions needs `by` or a partitioner": (
                self.sort_by and (self.count or 1) > 1 and not (self.by or self.partitioner)
            ),
            "give `n`, `by`, `sort_by` or `channel`": not (
                self.count or self.by or self.sort_by or self.channel
            ),
        }
        for problem, applies in problems.items():
            if applies:
                raise InputError(f"cannot repartition: {problem}")

    @property
    def connector(self) -> str:
        if self.partitioner:
            return f"partitioner {name_of(self.partitioner)}"
        if self.by:
            return f"{'range' if self.ranges else 'hash'} of {', '.join(self.by)}"
        return {None: "one-to-one", 1: "gather"}.get(self.count, "even split")


class Repartition(Connector):
    def __init__(self, rows: Node, how: Partitioning) -> None:
        title = "repartition" + (f" into {how.count}" if how.count else "") + f" by {how.connector}"
        title += f", sorted merge on {', '.join(how.sort_by)}" if how.sort_by else ""
        super().__init__(title + (f", over {how.channel}" if how.channel else ""), rows)
        self.how = how

    def settings(self) -> tuple[Any, ...]:
        return (self.how,)

    def pruned(self, wanted: Collection[str]) -> Pruned:
        if self.how.partitioner:
            return super().pruned(wanted)
        (rows,) = self.inputs
        keys = [operand(key, rows) for key in (*self.how.by, *self.how.sort_by)]
        return self.over, [{*wanted, *read_by(keys, rows)}]

    def handed_down(self, bound: Bound) -> list[tuple[int, Bound]]:
        return [(0, bound)] if self.how.by and not self.how.ranges else []


class Broadcast(Connector):
    def __init__(self, rows: Node) -> None:
        super().__init__("broadcast", rows)

    def pruned(self, wanted: Collection[str]) -> Pruned:
        return self.over, [wanted]

    def handed_down(self, bound: Bound) -> list[tuple[int, Bound]]:
        return [(0, bound)]


class Cache(Connector):
    def __init__(self, rows: Node) -> None:
        super().__init__("cache", rows)
        self.lock = threading.Lock()
        #: What holds the rows, once they are computed.
        self.kept: Node | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process gets the rows if this one holds them, and otherwise computes its own."""
        return Cache, (self.kept if self.kept and self.kept.relational else self.inputs[0],)
