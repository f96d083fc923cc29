"""An id, a list or a table names the starts of a search."""

import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from graphs import ON_DISK, Setup, copies_allowed, graph_of, under

import shoal
from shoal.graph.tuning import Tuning

PLACES = [Setup(1, Tuning()), ON_DISK, Setup(2, Tuning(first_index=2**40), workers=3)]
IDS = {
    "no gaps": pa.array(range(-128, 128), pa.int8()),
    "gaps": pa.array([7 * n - 900 for n in range(256)]),
    "unsigned": pa.array([2**63 - 300 + 3 * n for n in range(256)], pa.uint64()),
    "text": pa.array([f"{'aé😀'[n % 3]}{n}" for n in range(256)]),
    "bytes": pa.array([bytes([n, 0]) for n in range(256)]),
    "uuid": pa.array([uuid.UUID(int=n << 120) for n in range(256)], pa.uuid()),
    "parts": pa.array([{"file": f"f{n % 5}", "row": n // 5} for n in range(256)]),
}


def starts_in(result):
    return result.filter("hops = 0").select("id").to_arrow()["id"].to_pylist()


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("kind", IDS)
@pytest.mark.parametrize("step", [3, 41])
def test_known_ids_are_found_and_others_dropped(place, kind, step):
    ids = IDS[kind]
    known = ids if kind == "no gaps" else ids.take([n for n in range(2, 255) if n % 7])
    given = ids.take([*range(255, -1, -step), 9, 9, None])
    expected = [id for id in known.to_pylist() if id in given.to_pylist()]
    dropped = sum(id not in expected for id in given.to_pylist())
    with under(place):
        graph = shoal.Graph(pa.table({"source": known, "target": known}))
        for starts in (given, given.to_pylist(), shoal.table(pa.table({"why": given, "id": given}))):
            result = graph.bfs(starts, invalid="drop")
            rows = result.to_arrow().to_pylist()
            assert sorted(repr(row["id"]) for row in rows if row["hops"] == 0) == sorted(map(repr, expected))
            assert result.counters["dropped_starts"] == dropped
            with pytest.raises(shoal.InputError, match=r'not a vertex of this graph; .* invalid="drop"'):
                graph.shortest_paths(starts)


@pytest.mark.parametrize("place", PLACES)
def test_tables_of_ids(place, tmp_path):
    (tmp_path / "starts.csv").write_text("id,why\n007,x\n7,y\n")
    with under(place):
        graph = graph_of(("007", "7"), ("7", "a"), ("b", "a"))
        assert starts_in(graph.bfs(shoal.read(tmp_path / "starts.csv"))) == ["007", "7"]
        assert starts_in(graph.bfs(pd.DataFrame({"account": ["b"]}))) == ["b"]
        assert starts_in(graph.bfs(graph.degrees().filter("in_degree = 0"))) == ["007", "b"]
        with copies_allowed():
            walks = graph.random_walks(1, start=pa.table({"id": ["b"]}))
        assert walks.to_arrow()["id"].to_pylist() == ["b", "a"]
        with pytest.raises(shoal.InputError, match="has no column 'id'"):
            graph.bfs(shoal.table({"a": ["b"], "b": ["a"]}))


@pytest.mark.parametrize("place", PLACES)
def test_tables_of_ids_with_kinds(place):
    with under(place):
        graph = graph_of((7, 7), (8, 7), kinds=("account", "device"))
        expected = [{"kind": "device", "id": 7}]
        result = graph.bfs(shoal.table({"kind": ["device"], "id": [7]}))
        assert starts_in(result) == expected
        assert starts_in(graph.bfs(result.filter("hops = 0").flatten())) == expected
        with pytest.raises(shoal.InputError, match="of which kind"):
            graph.bfs(shoal.table({"id": [7]}), invalid="drop")


def test_what_dropping_does_not_hide():
    graph = graph_of((1, 2), (2, 5))
    assert graph.bfs([2**70, 3, 2**32 + 1], invalid="drop").to_arrow()["hops"].null_count == 3
    assert starts_in(graph.bfs(np.array([2**64 - 1, 5], np.uint64), invalid="drop")) == [5]
    for start in ("1", 1.0, True):
        with pytest.raises(shoal.InputError, match="ids are of type int64"):
            graph.bfs([start], invalid="drop")
    with pytest.raises(shoal.InputError, match="start is empty"):
        graph.bfs([], invalid="drop")
    with pytest.raises(shoal.InputError, match="invalid must be error or drop"):
        graph.bfs(1, invalid="skip")
