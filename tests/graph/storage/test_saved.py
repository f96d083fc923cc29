"""Saved graphs open whole, or are refused by name."""

import json
import shutil
import uuid
from pathlib import Path

import pyarrow as pa
import pytest
from effort import examples
from graphs import answers, graph_of, samples, setups, under
from hypothesis import given

import shoal
from shoal.graph.storage import checksums, store

FIXTURES = Path(__file__).parents[2] / "data"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(FIXTURES / "version-1.shoal", tmp_path / "towns.shoal")


def test_a_graph_saved_in_version_1_opens_whole_and_unbuilt(folder, monkeypatch):
    monkeypatch.delattr(store, "group")
    monkeypatch.delattr(store, "lay_out")
    graph = shoal.read_graph(folder)
    assert answers(graph.shortest_paths("ash")) == {"ash": 0, "elm": 2.5, "fir": None, "oak": 1, "yew": 6.5}
    assert answers(graph.label_propagation(1)) == {
        "ash": "elm",
        "elm": "ash",
        "fir": "fir",
        "oak": "ash",
        "yew": "elm",
    }
    peer = graph.to_networkx()
    assert dict(peer.nodes(data="people")) == {"ash": 10, "elm": 20, "fir": None, "oak": 40, "yew": 50}
    assert sorted(peer.edges(data="road")) == [
        ("ash", "elm", "A1"),
        ("ash", "oak", "A2"),
        ("elm", "yew", "A4"),
        ("oak", "elm", "A3"),
    ]


@examples(12)
@given(samples(), setups, setups)
def test_any_graph_gives_the_same_answers_after_saving(tmp_path_factory, sample, saving, opening):
    path, start = tmp_path_factory.mktemp("graph") / "g.shoal", sample.vertices[0]
    with under(saving):
        graph = sample.graph()
        graph.save(path)
    with under(opening):
        opened = shoal.read_graph(path)
        for method, arguments in (("shortest_paths", [start]), ("clustering", []), ("label_propagation", [])):
            assert answers(getattr(opened, method)(*arguments)) == answers(getattr(graph, method)(*arguments))
        assert answers(opened.pagerank(iterations=3)) == pytest.approx(answers(graph.pagerank(iterations=3)))
        assert opened.subgraph("weight > 2").edge_count == sum(edge[2] > 2 for edge in sample.edges)


def test_checksums_do_not_depend_on_the_sizes_of_writes(folder, tmp_path, monkeypatch):
    graph = shoal.read_graph(folder)
    monkeypatch.setattr(checksums, "_PIECE", 20)
    graph.save(tmp_path / "g")
    assert shoal.read_graph(tmp_path / "g").edge_count == 4


def test_unusual_ids_and_columns_survive(tmp_path):
    ids = pa.array([uuid.UUID(int=number).bytes for number in (9, 4)], pa.uuid())
    tags = pa.chunked_array([pa.array([tag]).dictionary_encode() for tag in "xy"])
    edges = pa.table({"a": ids, "b": [1, 2], "c": ids[::-1], "d": [2, 1], "tag": tags, "weight": [None, 1.0]})
    graph = shoal.Graph(edges, source=("a", "b"), target=("c", "d"))
    graph.save(tmp_path / "g")
    opened = shoal.read_graph(tmp_path / "g")
    assert opened.components().to_arrow() == graph.components().to_arrow()
    assert opened.subgraph("tag = 'y' AND b = 2").edge_count == 1
    with pytest.raises(shoal.InputError, match="'weight' is null"):
        opened.shortest_paths((uuid.UUID(int=9), 1))
    shoal.Graph(edges[:0], source="a", target="c").save(tmp_path / "g")
    assert shoal.read_graph(tmp_path / "g").components().to_arrow().schema.types == [pa.uuid()] * 2


@pytest.mark.parametrize("name", sorted(path.name for path in (FIXTURES / "version-1.shoal").iterdir()))
@pytest.mark.parametrize("damage", ["flip", "cut", "remove"])
def test_damage_to_any_file_is_refused_by_name(folder, name, damage):
    content = bytearray((folder / name).read_bytes())
    content[len(content) // 2] ^= 1
    (folder / name).write_bytes(content if damage == "flip" else content[:-1])
    if damage == "remove":
        (folder / name).unlink()
    with pytest.raises(shoal.InputError, match=f"towns.shoal is damaged: {name}"):
        shoal.read_graph(folder)


def test_a_newer_version_is_refused(folder):
    (folder / "shoal-graph.json").write_text(json.dumps({"version": 2}))
    with pytest.raises(
        shoal.InputError, match=r"towns.shoal was saved by a newer Shoal, in format version 2"
    ):
        shoal.read_graph(folder)


def test_options_that_would_be_ignored_are_refused(folder):
    for options in ({"directed": False}, {"source": "to"}, {"header": True}, {"vertices": {"id": ["ash"]}}):
        with pytest.raises(shoal.InputError, match="is a saved graph"):
            shoal.read_graph(folder, **options)
    assert answers(shoal.read_graph(folder, weight=False).shortest_paths("ash"))["yew"] == 2


def test_saving_replaces_only_a_saved_graph_and_only_on_success(folder, tmp_path, monkeypatch):
    opened = shoal.read_graph(folder)
    opened.subgraph("road <> 'A4'").save(folder)
    assert (shoal.read_graph(folder).edge_count, answers(opened.bfs("ash"))["yew"]) == (3, 2)
    with pytest.raises(shoal.InputError, match="overwrite=True"):
        graph_of((1, 2)).save(tmp_path)

    def full_disk(*arguments):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(checksums.SummingWriter, "write", full_disk)
    with pytest.raises(shoal.ShoalError, match="No space left"):
        graph_of((1, 2)).save(folder)
    assert (shoal.read_graph(folder).edge_count, list(tmp_path.iterdir())) == (3, [folder])
