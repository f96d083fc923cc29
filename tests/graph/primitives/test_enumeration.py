"""The mechanism for enumerated answers, with a search that lists each vertex's out-edges."""

import threading
from itertools import count

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given

import shoal
from shoal.dataflow.table import as_source
from shoal.graph.primitives.enumeration import Enumeration
from shoal.graph.primitives.enumeration_columns import Fetchers, Lists, list_of, plain
from shoal.graph.primitives.random_access import whole_graph
from shoal.runtime.events import listening
from tests.support.graphs import TINY, graph_of, samples, setups, under


def out_edges(store):
    graph = whole_graph(store, None)
    fetchers, sources = Fetchers(store, graph), graph.edges.column("sources")

    def search(_, roots, room):
        for root in range(roots.start, roots.stop):
            positions, index = np.flatnonzero(sources == root), np.array([root], np.uint32)
            yield None
            yield {"id": index, "vertex": index, "edges": Lists(np.array([0, len(positions)]), positions)}

    columns = {"id": fetchers.ids, "vertex": fetchers.vertices, "edges": list_of(fetchers.edges)}
    return Enumeration("out_edges", graph.vertex_count, columns, search)


def endless(store, fails=False):
    def search(_, roots, room):
        for start in count(0, room):
            if fails and start:
                raise shoal.InputError("no more")
            yield {"number": np.arange(start, start + room)}

    return Enumeration("endless", 5, {"number": plain(np.int64)}, search)


@given(samples(), setups)
def test_rows_come_in_order_of_root_with_their_ids_and_columns(sample, setup):
    edges = [dict(zip(("source", "target", "weight"), edge, strict=True)) for edge in sample.edges]
    expected = [
        {"id": id, "vertex": {"id": id}, "edges": [edge for edge in edges if edge["source"] == id]}
        for id in sorted(sample.vertices)
    ]
    with under(setup):
        table = sample.graph()._handle.enumerated(out_edges)
        assert table.to_arrow().to_pylist() == expected
        assert table.head(2).to_arrow().to_pylist() == expected[:2]
        assert table.count() == len(expected)
        assert table.filter("len(edges) > 0").count() == len({edge[0] for edge in sample.edges})


@pytest.mark.parametrize("workers", [0, 3])
@pytest.mark.parametrize("name", ["rows.parquet", "rows/"])
def test_rows_are_written_and_make_a_graph(tmp_path, workers, name):
    edges = pa.table({"source": range(3000), "target": [7] * 3000})
    people = pa.table({"id": range(3000), "name": map(str, range(3000))})
    with under(TINY._replace(workers=workers)):
        table = shoal.Graph(edges, vertices=people)._handle.enumerated(out_edges)
        table.write(f"{tmp_path}/{name}")
        assert shoal.Graph(edges[:1], vertices=table).vertex_count == 3000
    assert shoal.read(f"{tmp_path}/{name}").to_arrow()["vertex"].to_pylist() == people.to_pylist()


@pytest.mark.parametrize("workers", [0, 2])
def test_an_endless_answer_streams_and_stops_with_its_reader(workers):
    heard = []
    with under(TINY._replace(workers=workers)), listening(heard.append):
        table = graph_of((1, 2))._handle.enumerated(endless)
        before = set(threading.enumerate())
        batches = as_source(table).batches()
        numbers = np.concatenate([next(batches)["number"] for _ in range(5)])
        batches.close()
        assert set(threading.enumerate()) <= before
        assert table.head(3).to_arrow()["number"].to_pylist() == [0, 1, 2]
        assert table.limit(3).to_arrow()["number"].to_pylist() == [0, 1, 2]
    assert len(numbers) and (numbers == np.arange(len(numbers))).all()
    assert "searching" in {progress.stage for progress in heard}


@pytest.mark.parametrize("workers", [0, 2])
def test_an_error_in_the_search_reaches_the_reader(workers):
    with under(TINY._replace(workers=workers)), pytest.raises(shoal.InputError, match="no more"):
        graph_of((1, 2))._handle.enumerated(endless, True).count()
