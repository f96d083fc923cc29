"""One time for a whole job. Each of its queries would otherwise read the clock for itself."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING

from shoal.dataflow.plan.nodes import Node, rebuilt

if TYPE_CHECKING:
    from shoal.dataflow.sql.catalog import Tree

#: What gives the time, with the type in which it does.
_READINGS = {
    **dict.fromkeys(
        ["now", "current_timestamp", "get_current_timestamp", "transaction_timestamp"], "TIMESTAMPTZ"
    ),
    **dict.fromkeys(["localtimestamp", "current_localtimestamp"], "TIMESTAMP"),
    **dict.fromkeys(["today", "current_date"], "DATE"),
    **dict.fromkeys(["current_time", "get_current_time"], "TIMETZ"),
    **dict.fromkeys(["localtime", "current_localtime"], "TIME"),
}
#: These need no brackets.
_KEYWORDS = ("current_timestamp", "localtimestamp", "current_date", "current_time", "localtime")
_MAY_READ = re.compile(rf"(?i)\b({'|'.join(_READINGS)}|ago|age)\b")
_stopped_at: ContextVar[datetime | None] = ContextVar("stopped_at", default=None)


def now() -> datetime:
    return _stopped_at.get() or datetime.now(UTC)


@contextmanager
def stopped_at(time: datetime) -> Iterator[None]:
    """Give this time to the jobs that start in the block, as parts of a larger one."""
    token = _stopped_at.set(time)
    try:
        yield
    finally:
        _stopped_at.reset(token)


def at_time(plan: Node, time: datetime) -> Node:
    """The plan with `time` in the place of each reading of the clock."""

    def build(node: Node, inputs: list[Node]) -> Node:
        node = node.over(*inputs)
        if not any(map(_MAY_READ.search, node.expressions())):
            return node
        return node.with_expressions(partial(fixed, time, inputs[0].columns))

    return rebuilt(plan, build)


def fixed(time: datetime, columns: Iterable[str], sql: str, keep_names: bool = False) -> str:
    """Expressions over these columns, with `time` in the place of each reading of the clock."""
    from shoal.dataflow.sql.expressions import edited

    edit = partial(_at_time, f"TIMESTAMPTZ '{time.isoformat()}'", [name.lower() for name in columns])
    return edited(sql, edit, keep_names=keep_names)


def _at_time(time: str, columns: list[str], part: Tree) -> Tree:
    from shoal.dataflow.sql.expressions import arguments_of, tree_of

    if part["class"] == "FUNCTION":
        name, count = part["function_name"].lower(), len(part["arguments"])
    elif (name := ".".join(part.get("column_names", ())).lower()) in _KEYWORDS and name not in columns:
        count = 0
    else:
        return part
    match name, count:
        case _, 0 if name in _READINGS:
            zoned = time if _READINGS[name].endswith("TZ") else f"CAST({time} AS TIMESTAMP)"
            sql = f"CAST({zoned} AS {_READINGS[name]})"
        case "ago", 1:
            sql = f"{time} - CAST({arguments_of(part)[0]} AS INTERVAL)"
        case "age", 1:
            sql = f"age(CAST(CAST({time} AS DATE) AS TIMESTAMP), {arguments_of(part)[0]})"
        case _:
            return part
    return tree_of(sql) | {"alias": part["alias"]}
