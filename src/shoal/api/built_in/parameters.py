"""The parameters that several algorithms take."""

from collections.abc import Iterator, KeysView, ValuesView
from typing import TYPE_CHECKING, Annotated, Any, Literal

from shoal.api.built_in.declaration import Flag

if TYPE_CHECKING:
    from shoal.api.handle import GraphHandle

SEED_HELP = "The same seed gives the same random numbers."
Seed = Annotated[int, SEED_HELP]
Rounds = Annotated[int, "The number of rounds to run."]
MaxIterations = Annotated[int, "Stop after this many rounds, with a warning."]
Weighted = Annotated[
    bool | None,
    "Whether to use the weights. By default they are used if `weight=` named their column.",
    Flag("Whether to use the weights. Default: if --weight names them.", name="--weighted/--unweighted"),
]
Registers = Annotated[
    int, "The bytes in a sketch. The standard error is about 1.04 / sqrt(registers) of the value."
]
Exact = Annotated[bool, "Search from every vertex instead of estimating."]
Start = Annotated[
    Any,
    "An id, or a list or a Table of ids, of which the nearest counts.",
    Flag("The vertex to start from. May be repeated.", repeats="id"),
]
Starts = Annotated[
    Any,
    "An id, a list of ids, or a Table of them.",
    Flag("A vertex to start from. May be repeated.", name="--start", repeats="id"),
]
InvalidIds = Annotated[
    Literal["error", "drop"],
    'Whether an id that is not a vertex is an `"error"`, or is left out and counted (`"drop"`).',
]
SearchDirection = Annotated[
    Literal["out", "in", "both", "all"],
    '`"out"` goes along the edges, `"in"` against them, and `"both"` either way.',
    Flag("Along the edges, against them, or either way.", type=Literal["out", "in", "both"]),
]
Predecessor = Annotated[bool, "Add the column `predecessor`: the vertex before each on its path."]


def sendable(values: Any) -> Any:
    """An iterator or a view of a dict cannot be sent to a cluster, so it becomes a list."""
    return list(values) if isinstance(values, Iterator | KeysView | ValuesView) else values


def ids_argument(handle: "GraphHandle", given: Any) -> Any:
    """An id, a list of ids or a table of them, as an argument that `find_vertices` will get."""
    if not hasattr(type(given), "columns"):  # as the tables of every library have
        return sendable(given)
    from shoal.api.loading import rows_of

    return handle.table_argument(rows_of(given))
