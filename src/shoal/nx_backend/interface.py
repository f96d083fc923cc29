"""What NetworkX loads when a call is first sent to Shoal.

A function follows NetworkX's definition, errors and argument names. One that cannot honour an argument raises
NotImplementedError, which tells NetworkX to try its next backend.
"""

from collections.abc import Callable
from inspect import signature
from typing import Any

from shoal.nx_backend import components, cuts, cycles, link_prediction, paths, routes, scores, trees
from shoal.nx_backend.converted import Converted
from shoal.nx_backend.info import FUNCTIONS

#: NetworkX is done with a smaller graph before Shoal has loaded.
MIN_NODES = 1000
#: Shoal may try many long paths for each cycle that it finds, and NetworkX does not.
_LONGEST_CYCLE = 6
#: NetworkX may answer these from a small part of the graph. Its `shortest_path` and `shortest_path_length`
#: pass larger questions on to functions that Shoal does take.
_LOCAL = (
    *("ancestors", "descendants", "descendants_at_distance", "ego_graph", "has_path"),
    *("shortest_path", "shortest_path_length", "dijkstra_path", "dijkstra_path_length"),
    *("bidirectional_dijkstra", "bidirectional_shortest_path"),
)


def _on_current_graph(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(G: Converted, *arguments: Any, **keywords: Any) -> Any:
        return function(G.current(), *arguments, **keywords)

    return call


_DEFINED = {
    name: value
    for module in (components, cuts, cycles, link_prediction, paths, routes, scores, trees)
    for name, value in vars(module).items()
}
globals().update({name: _on_current_graph(_DEFINED[name]) for name in FUNCTIONS})


def should_run(name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
    """Asked only if the caller named no backend. Shoal visits every node, so a local query is NetworkX's."""
    given = dict(zip(signature(_DEFINED[name]).parameters, arguments, strict=False)) | keywords
    is_local = any(given.get(keyword) is not None for keyword in ("nodes", "nbunch", "ebunch", "cutoff"))
    is_local = name in _LOCAL or (is_local and not name.startswith("all_pairs"))
    is_long = name == "simple_cycles" and given.get("length_bound") not in range(_LONGEST_CYCLE + 1)
    return len(given["G"]) >= MIN_NODES and not is_local and not is_long


def convert_from_nx(graph: Any, **_: Any) -> Converted:
    return Converted(graph)


def convert_to_nx(value: Any, **_: Any) -> Any:
    return value.original if isinstance(value, Converted) else value
