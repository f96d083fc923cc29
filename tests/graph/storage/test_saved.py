"""Saved graphs open whole, or are refused by name."""

import json
import shutil
import uuid
from collections import Counter
from contextlib import nullcontext
from datetime import datetime
from decimal import Decimal
from itertools import count
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from effort import examples
from graphs import Setup, Tuning, answers, graph_of, samples, setups, under
from hypothesis import given
from processes import until

import shoal
from shoal.formats.fs import s3
from shoal.formats.fs.commit import place_at
from shoal.formats.fs.s3_drafts import DRAFT
from shoal.graph.storage import checksums, saved, store
from shoal.graph.storage.saved_folder import SavedFolder
from shoal.runtime.group.communicator import communicator
from shoal.runtime.group.driver import MOST_LOSSES
from shoal.runtime.scheduler.calls import Lost

FIXTURES = Path(__file__).parents[2] / "data"


#: The same graph. Three workers saved the second.
VERSIONS = ["version-1.shoal", "version-2.shoal"]


def on(workers):
    return under(Setup(1, Tuning(), workers=workers))


@pytest.fixture
def folder(tmp_path, request):
    return shutil.copytree(FIXTURES / getattr(request, "param", VERSIONS[0]), tmp_path / "towns.shoal")


@pytest.fixture(params=["tmp_path", pytest.param("bucket", marks=pytest.mark.xdist_group("s3"))])
def root(request):
    return str(request.getfixturevalue(request.param))


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(checksums, "_LEAST_BLOCK_BYTES", 64)


@pytest.mark.parametrize("is_saved_again", [False, True])
def test_what_one_machine_saved_opens_with_its_rows(folder, monkeypatch, is_saved_again):
    if is_saved_again:
        shoal.read_graph(folder).save(folder)
    monkeypatch.delattr(store, "group")
    monkeypatch.delattr(store, "lay_out")
    check_towns(shoal.read_graph(folder))


@pytest.mark.parametrize("workers", [0, 2, 3, 7])
@pytest.mark.parametrize("version", VERSIONS)
def test_every_version_opens_whole_on_any_number_of_workers(version, workers):
    with on(workers):
        check_towns(shoal.read_graph(FIXTURES / version))


def check_towns(graph):
    assert answers(graph.shortest_paths("ash")) == {"ash": 0, "elm": 2.5, "fir": None, "oak": 1, "yew": 6.5}
    assert answers(graph.label_propagation(1)) == {
        "ash": "elm",
        "elm": "ash",
        "fir": "fir",
        "oak": "ash",
        "yew": "elm",
    }
    assert answers(graph.vertices) == {"ash": 10, "elm": 20, "fir": None, "oak": 40, "yew": 50}
    assert sorted(
        (source, target, road) for source, target, _, road in map(dict.values, tables_of(graph)[0])
    ) == [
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
    monkeypatch.setattr(checksums, "_LEAST_BLOCK_BYTES", 20)
    graph.save(tmp_path / "g")
    assert shoal.read_graph(tmp_path / "g").edge_count == 4


@pytest.mark.parametrize("workers", [0, 3])
def test_unusual_ids_and_columns_survive(tmp_path, workers):
    with on(workers):
        ids = pa.array([uuid.UUID(int=number).bytes for number in (9, 4)], pa.uuid())
        tags = pa.chunked_array([pa.array([tag]).dictionary_encode() for tag in "xy"])
        edges = pa.table(
            {"a": ids, "b": [1, 2], "c": ids[::-1], "d": [2, 1], "tag": tags, "weight": [None, 1.0]}
        )
        graph = shoal.Graph(edges, source=("a", "b"), target=("c", "d"))
        graph.save(tmp_path / "g")
        opened = shoal.read_graph(tmp_path / "g")
        assert saved.open_saved(tmp_path / "g").ids.values.to_pylist() == [
            {"a": uuid.UUID(int=4), "b": 2},
            {"a": uuid.UUID(int=9), "b": 1},
        ]
        assert opened.components().to_arrow() == graph.components().to_arrow()
        assert opened.subgraph("tag = 'y' AND b = 2").edge_count == 1
        with pytest.raises(shoal.InputError, match="'weight' is null"):
            opened.shortest_paths((uuid.UUID(int=9), 1))
        shoal.Graph(edges[:0], source="a", target="c").save(tmp_path / "g")
        assert shoal.read_graph(tmp_path / "g").components().to_arrow().schema.types == [pa.uuid()] * 2


@pytest.mark.parametrize(
    ("folder", "name", "workers"),
    [
        (version, path.name, workers)
        for version, workers in [(VERSIONS[0], 0), (VERSIONS[1], 0), (VERSIONS[1], 2)]
        for path in sorted((FIXTURES / version).iterdir())
        if path.stat().st_size
    ],
    indirect=["folder"],
)
@pytest.mark.parametrize("damage", ["flip", "cut", "remove"])
def test_damage_to_any_file_is_refused_by_name(folder, name, workers, damage):
    content = bytearray((folder / name).read_bytes())
    content[len(content) // 2] ^= 1
    (folder / name).write_bytes(content if damage == "flip" else content[:-1])
    if damage == "remove":
        (folder / name).unlink()
    with on(workers), pytest.raises(shoal.InputError, match=f"towns.shoal is damaged: {name}"):
        shoal.read_graph(folder)


def of_many_types(count):
    """Edges in several batches, and their vertices."""
    numbers, ids = range(count), [f"vertex {number:05}" for number in range(count)]

    def column(value, kind=None):
        return pa.array([None if number % 7 == 3 else value(number) for number in numbers], kind)

    edges = {
        "source": ids,
        "target": [ids[number * 31 % count] for number in numbers],
        "flag": column(lambda number: number % 3 == 0),
        "price": column(Decimal, pa.decimal128(9, 2)),
        "key": column(lambda number: number.to_bytes(16), pa.uuid()),
        "words": column(lambda number: [str(number)] * (number % 3)),
        "pair": column(lambda number: [number, -number], pa.list_(pa.int16(), 2)),
        "record": column(
            lambda number: {"bytes": b"x" * (number % 5), "time": datetime(2000, 1, 1 + number % 9)}
        ),
        "map": column(lambda number: [(str(number), 0.5)], pa.map_(pa.string(), pa.float32())),
        "nothing": pa.nulls(count),
    }
    batches = pa.table(edges).to_batches(count // 4 - 1)
    return pa.Table.from_batches(batches), pa.table({"id": ids, "age": column(int)})


def tables_of(graph):
    return [rows.to_arrow().to_pylist() for rows in (graph.edges, graph.vertices)]


@pytest.mark.parametrize(("saving", "opening"), [(0, 3), (3, 2), (2, 5), (3, 0)])
def test_columns_of_any_type_are_read_by_ranges(root, small_blocks, saving, opening):
    edges, vertices = of_many_types(300)
    with on(saving):
        shoal.Graph(edges, vertices=vertices).save(f"{root}/g")
    with on(opening):
        assert tables_of(shoal.read_graph(f"{root}/g")) == [edges.to_pylist(), vertices.to_pylist()]


def test_a_column_with_no_ranges_is_read_whole(root, small_blocks):
    tags = pa.ListArray.from_arrays(range(301), pa.array(map(str, range(300))).dictionary_encode())
    edges = pa.table({"source": range(300), "target": range(300), "tags": tags})
    shoal.Graph(edges).save(f"{root}/g")
    with on(3):
        assert shoal.read_graph(f"{root}/g").edges.to_arrow().to_pylist() == edges.to_pylist()


@pytest.mark.xdist_group("s3")
@pytest.mark.parametrize("saving", [0, 3])
def test_a_worker_downloads_only_its_share(bucket, monkeypatch, saving):
    def counting(file, span):
        downloaded[communicator().rank] += span.stop - span.start
        return read(file, span)

    monkeypatch.setattr(checksums, "_LEAST_BLOCK_BYTES", 2048)
    edges, vertices = of_many_types(8000)
    with on(saving):
        shoal.Graph(edges, vertices=vertices).save(bucket)
    parts = SavedFolder(place_at(bucket)).parts
    size = sum(file["bytes"] for part in parts for file in part["files"].values())
    read, downloaded = s3._read, Counter()
    monkeypatch.setattr(s3, "_read", counting)
    with on(4):
        assert shoal.read_graph(bucket).edge_count == 8000
    assert len(downloaded) == 4 and max(downloaded.values()) < 0.42 * size


def test_no_damaged_byte_changes_what_workers_read(tmp_path, small_blocks):
    edges = pa.table({"source": range(30), "target": range(30), "name": [*map(str, range(30))]})
    shoal.Graph(pa.Table.from_batches(edges.to_batches(8))).save(tmp_path / "g")
    sound, refused = (file := tmp_path / "g" / "edges.arrow").read_bytes(), 0
    for place in range(0, len(sound), 8):
        file.write_bytes(sound[:place] + bytes([sound[place] ^ 1]) + sound[place + 1 :])
        try:
            with on(3):
                assert shoal.read_graph(tmp_path / "g").edges.to_arrow().to_pylist() == edges.to_pylist()
        except shoal.InputError as error:
            assert "damaged: edges.arrow" in str(error)
            refused += 8
    assert refused > 0.8 * len(sound)


@pytest.mark.parametrize("opening", [0, 2])
def test_indexes_of_64_bits(tmp_path, monkeypatch, opening):
    monkeypatch.setattr(saved, "_MOST_NARROW_VERTICES", 4)
    with on(3):
        shoal.read_graph(FIXTURES / VERSIONS[0]).save(tmp_path / "g")
    sources = [np.fromfile(path, "<i8") for path in sorted(tmp_path.glob("g/*.sources.i8"))]
    assert (
        np.concatenate(sources).tolist() == np.fromfile(FIXTURES / VERSIONS[0] / "sources.u4", "<u4").tolist()
    )
    with on(opening):
        check_towns(shoal.read_graph(tmp_path / "g"))


@pytest.mark.parametrize("folder", VERSIONS[1:], indirect=True)
def test_one_machine_refuses_more_vertices_than_it_can_hold(folder, monkeypatch):
    monkeypatch.setattr(saved, "MAX_VERTICES", 4)
    with pytest.raises(shoal.InputError, match=r"has 5 vertices, .* open it on a cluster"):
        saved.open_saved(folder)


def test_workers_keep_even_shares_of_vertices_plus_edges(tmp_path):
    def kept(shard):
        return shard.communicator.all_gather(len(shard.ids.own))

    ends = [number % 10 for number in range(500)]
    shoal.Graph({"source": ends, "target": ends}, vertices={"id": range(1010)}).save(tmp_path / "g")
    with on(2):
        assert shoal.read_graph(tmp_path / "g")._handle.value(kept) == [10, 1000]


def test_an_error_names_the_row_of_the_whole_graph(tmp_path):
    graph_of((1, 2, 1.0), (2, 3, 1.0), (3, 4, None)).save(tmp_path / "g")
    with on(3), pytest.raises(shoal.InputError, match="row 3: column 'weight' is null"):
        shoal.read_graph(tmp_path / "g").shortest_paths(1)


@pytest.mark.parametrize("losses", [1, MOST_LOSSES])
def test_a_worker_that_is_lost_during_a_save_leaves_a_whole_graph(root, monkeypatch, losses):
    def losing(staging, name, *rest):
        if name.startswith("part-00001") and name.endswith("ids.arrow") and next(attempts) < losses:
            raise Lost("a machine was lost")
        return write(staging, name, *rest)

    write, attempts, path = saved._write, count(), f"{root}/g"
    with on(3):
        graph_of((1, 2)).save(path)
        monkeypatch.setattr(saved, "_write", losing)
        with pytest.raises(shoal.ShoalError, match="failed 4 times") if losses > 1 else nullcontext():
            graph_of((1, 2), (2, 3), (3, 4)).save(path)
    assert shoal.read_graph(path).edge_count == (1 if losses > 1 else 3)
    # A worker that was still uploading when the save gave up removes its own draft afterwards. In a bucket,
    # that leaves an empty folder.
    place = place_at(path)
    names = place.names()
    late = [name for name in names if losses > 1 and name.startswith(DRAFT)]
    until(lambda: not any((place / name).names() for name in late))
    assert len(names) - len(late) == 3 * 5 + 2


def test_a_newer_version_is_refused(folder):
    (folder / "shoal-graph.json").write_text(json.dumps({"version": 3}))
    with pytest.raises(
        shoal.InputError, match=r"towns.shoal was saved by a newer Shoal, in format version 3"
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
