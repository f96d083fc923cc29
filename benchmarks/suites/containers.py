"""Users' programs with dicts, sets, lists and strings: against the interpreter, a script and a built-in."""

from collections.abc import Iterator

from benchmarks.harness.answers import FEW_LABEL_ROUNDS, LABEL_ROUNDS
from benchmarks.harness.calls import Call
from benchmarks.harness.row import Row

#: Most interpreted runs would take minutes, and that of the triangles more memory than there is.
_INTERPRETED_SECONDS = 35
#: For each work: its title, and the forms of the graph for Shoal and for the script.
_WORKS = {
    "few_dict_labels": (
        f"Label propagation with a dict, {FEW_LABEL_ROUNDS} rounds",
        "undirected",
        "undirected",
    ),
    "set_triangles": ("Triangles with sets", "undirected", "undirected"),
    "carried_paths": ("Shortest paths that carry their path", "directed", "weighted"),
    "filtered_hops": ("BFS along the edges that a string column selects", "directed", "related"),
}


def _against_python(name: str, work: str, graph: str) -> Iterator[Row]:
    title, form, script_form = _WORKS[work]
    shoal, input = Call("Shoal", form, work), f"{graph}.parquet"
    script = Call("Python", script_form, work, "script")
    # Another form has another process, so cutting it off leaves the compiled side warm.
    interpreted = Call("Shoal", f"{form}_rows", f"interpreted_{work}", "interpreted")
    yield Row(f"{name}-script-{graph}", title, input, shoal, (script,), 5)
    yield Row(
        f"{name}-interpreted-{graph}",
        title,
        input,
        shoal,
        (interpreted,),
        30,
        one_thread=False,
        most_rounds=1,
        limit=_INTERPRETED_SECONDS,
    )


def _against_built_in(graph: str) -> Row:
    return Row(
        f"dict-labels-built-in-{graph}",
        f"Label propagation with a dict, {LABEL_ROUNDS} rounds",
        f"{graph}.parquet",
        Call("Shoal", "undirected", "dict_labels"),
        (Call("Shoal", "undirected", "label_propagation", "built-in"),),
        1 / 5,
    )


CONTAINER_ROWS = (
    _against_built_in("social"),
    *_against_python("dict-labels", "few_dict_labels", "social"),
    *_against_python("set-triangles", "set_triangles", "social"),
    *_against_python("carried-paths", "carried_paths", "social"),
    *_against_python("string-filter", "filtered_hops", "social"),
    _against_built_in("ring"),
    *_against_python("dict-labels", "few_dict_labels", "ring"),
    *_against_python("set-triangles", "set_triangles", "ring"),
)
