"""Reading and operators on shards give what one machine gives, for ids of every type, and the same errors."""

import uuid
import warnings
from operator import attrgetter

import numpy as np
import pyarrow as pa
import pytest
from effort import examples
from graphs import Setup, under
from hypothesis import given
from hypothesis import strategies as st

import shoal
from shoal.api.graph import counters_of, describe
from shoal.graph.distributed.waves import WaveNumbering
from shoal.graph.ids.directory import ShardedColumn
from shoal.graph.ids.merging import merge
from shoal.graph.primitives.sieve import Forest
from shoal.graph.tuning import Tuning
from shoal.runtime.group.communicator import in_process_workers

clusters = st.builds(
    Setup,
    st.integers(1, 3),
    st.builds(
        lambda grain, wave_bytes, block_size, first_index: Tuning(
            grain=grain, wave_bytes=wave_bytes, block_size=block_size, first_index=first_index
        ),
        st.sampled_from([1, 1 << 15]),
        st.sampled_from([1, 200, 1 << 26]),
        st.sampled_from([4, 1 << 20]),
        st.sampled_from([7, 2**32 - 3]),
    ),
    st.sampled_from([None, None, 64, 2000]),
    st.sampled_from([1, 2, 3, 7]),
    st.just("range"),
)
THREE = Setup(2, Tuning(grain=1, wave_bytes=1), workers=3)

texts = st.text("ab7é\0", max_size=3) | st.text("ab", max_size=3).map("a long shared prefix".__add__)
small = st.integers(0, 99)
#: The values of some ids, and the types of the columns of sources and of targets.
ID_TYPES = [
    (small, pa.int32(), pa.int32()),
    (small, pa.uint8(), pa.int64()),
    (st.integers(-128, 127), pa.int8(), pa.int8()),
    (st.integers(-(2**63), 2**63 - 1), pa.int64(), pa.int64()),
    (small | st.integers(2**63, 2**64 - 1), pa.uint64(), pa.uint64()),
    (small.map(float), pa.float64(), pa.float64()),
    (texts, pa.string(), pa.string()),
    (texts, pa.string(), pa.large_string()),
    (texts, pa.string_view(), pa.dictionary(pa.int32(), pa.string())),
    (st.binary(max_size=10), pa.binary(), pa.binary()),
    (st.binary(min_size=3, max_size=3), pa.binary(3), pa.binary(3)),
    (st.uuids().map(lambda id: id.bytes), pa.uuid(), pa.uuid()),
    (st.tuples(texts, st.integers(-3, 3)), *[pa.struct({"name": pa.string(), "number": pa.int16()})] * 2),
]


def outcome(job):
    """What a job gives, or its error; and its warnings."""
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        try:
            found = job()
        except shoal.InputError as error:
            found = str(error)
    return found, [str(warning.message) for warning in heard]


def agreed(setup, job):
    token = in_process_workers.set(0)
    try:
        expected = outcome(job)
    finally:
        in_process_workers.reset(token)
    with under(setup):
        assert outcome(job) == expected
    return expected


def contents(graph):
    tables = [table.to_arrow() for table in (graph.vertices, graph.triplets, graph.degrees())]
    return [(table.schema.types, table.to_pylist()) for table in tables], counters_of(graph)


def table(columns, types):
    """In short batches."""
    arrays = {name: pa.array(values, types.get(name, pa.int64())) for name, values in columns.items()}
    whole = pa.table(arrays)
    return pa.Table.from_batches(whole.to_batches(3), whole.schema)


@st.composite
def typed_tables(draw):
    """Edges, and a table of vertices that may lack some of their ends, add others, or repeat one."""
    values, source_type, target_type = draw(st.sampled_from(ID_TYPES))
    ids = st.sampled_from(draw(st.lists(values, min_size=1, max_size=30, unique=True)))
    pairs = draw(st.lists(st.tuples(ids, ids), max_size=40))
    listed = draw(st.lists(ids, max_size=30, unique=True) | st.lists(ids, max_size=6))
    columns = {"source": [a for a, _ in pairs], "target": [b for _, b in pairs], "weight": range(len(pairs))}
    return (
        table(columns, {"source": source_type, "target": target_type}),
        table({"id": listed, "size": range(len(listed))}, {"id": target_type}),
    )


@given(typed_tables(), clusters, st.booleans())
@examples(60)
def test_ids_of_every_type(tables, setup, has_kinds):
    kinds = ("user", "item") if has_kinds else None
    agreed(setup, lambda: contents(shoal.Graph(tables[0], kinds=kinds)))


@given(typed_tables(), clusters, st.sampled_from(["error", "drop", "drop"]))
@examples(60)
def test_listed_vertices(tables, setup, invalid):
    agreed(setup, lambda: contents(shoal.Graph(tables[0], vertices=tables[1], invalid=invalid)))


OPERATORS = [
    lambda graph, rows: contents(graph.with_vertices(rows)),
    lambda graph, rows: contents(graph.subgraph(vertices=rows).reverse()),
    lambda graph, rows: contents(graph.with_vertices(rows).subgraph("weight % 3 > 0", "size % 4 > 0")),
    lambda graph, rows: contents(graph.with_vertices(rows).subgraph(vertices="size > avg(size) OVER ()")),
    lambda graph, rows: contents(graph.subgraph("weight = max(weight) OVER (PARTITION BY source)")),
    lambda graph, rows: contents(graph.merge_edges()),
    lambda graph, rows: contents(graph.merge_edges(all="list(weight ORDER BY weight)", count="count(*)")),
    lambda graph, rows: contents(graph.subgraph("weight > 5").union(graph.with_vertices(rows).reverse())),
    lambda graph, rows: (describe(graph, 3), graph._repr_html_()),
    lambda graph, rows: graph.subgraph("weight > 2").to_scipy().toarray().tolist(),
]


@given(typed_tables(), clusters, st.sampled_from(OPERATORS), st.booleans())
@examples(100)
def test_operators(tables, setup, operator, directed):
    agreed(setup, lambda: operator(shoal.Graph(tables[0], directed=directed), tables[1]))


cells = st.sampled_from(
    ["1", "2", "10", "33", "-4"] * 3 + ["007", "x", "NA", str(2**63), str(2**64), "-0", ""]
)


def write_parts(folder, name, header, parts):
    folder.joinpath(name).mkdir()
    for number, rows in enumerate(parts):
        lines = [header, *(",".join(row) for row in rows)]
        folder.joinpath(name, f"{number}.csv").write_text("\n".join(lines) + "\n")
    return folder / name


@given(
    st.lists(st.lists(st.tuples(cells, cells), min_size=1, max_size=5), min_size=1, max_size=5),
    st.lists(st.lists(st.tuples(cells, st.just("0.50")), min_size=1, max_size=4), min_size=1, max_size=3),
    st.sampled_from(["ignored", "listed", "attached"]),
    st.sampled_from(["error", "drop"]),
    clusters,
)
@examples(80)
def test_text_in_which_some_parts_are_all_digits(tmp_path_factory, edges, vertices, use, invalid, setup):
    folder = tmp_path_factory.mktemp("text")
    edges = write_parts(folder, "edges", "source,target", edges)
    vertices = write_parts(folder, "vertices", "id,score", vertices)

    def job():
        graph = shoal.read_graph(edges, vertices=vertices if use == "listed" else None, invalid=invalid)
        return contents(graph.with_vertices(shoal.read(vertices)) if use == "attached" else graph)

    agreed(setup, job)


@pytest.mark.parametrize(
    ("last_edge", "last_vertex", "message"),
    [
        (("3", "99"), ("40", "x"), "2.csv, line 5: 99, in column 'target', is not among the vertices"),
        (("3", "4"), ("2", "x"), "2.csv, line 5: vertex 2 is listed a second time"),
        (("3", ""), ("40", "x"), "2.csv, line 5: column 'target' has no id"),
    ],
)
def test_errors_name_the_file_and_line(tmp_path, last_edge, last_vertex, message):
    edges = [[(str(3 * part + row), "0") for row in range(3)] for part in range(3)]
    vertices = [[(source, "x") for source, _ in rows] for rows in edges]
    edges[2].append(last_edge)
    vertices[2].append(last_vertex)
    paths = write_parts(tmp_path, "e", "source,target", edges), write_parts(tmp_path, "v", "id,a", vertices)
    assert message in agreed(THREE, lambda: shoal.read_graph(paths[0], vertices=paths[1]))[0]


@pytest.mark.parametrize("notes", [("1152921504606846977", "1", "0.5"), ("1.10", "1.1", "beta")])
def test_a_column_of_text_stays_text_where_one_file_has_only_decimals(tmp_path, notes):
    parts = [[(str(at), "9", note)] for at, note in enumerate(notes)]
    path = write_parts(tmp_path, "e", "source,target,note", parts)

    def merged():
        return shoal.read_graph(path).merge_edges(note="max(note)").edges.to_arrow()["note"].to_pylist()

    assert agreed(THREE, merged) == (list(notes), [])


@pytest.mark.parametrize("workers", [2, 5])
def test_codes_are_compared_as_numbers_though_a_worker_has_no_rows(tmp_path, workers):
    (path := tmp_path / "e.csv").write_text("source,target,code\n1,2,1.10\n2,3,1.1\n3,4,10\n4,5,9\n")

    def sources():
        graph = shoal.read_graph(path)
        chosen = graph.edges.filter("code > 2"), graph.union(graph.subgraph(edges="code > 9")).edges
        return [rows.sort("code", "source").to_arrow()["source"].to_pylist() for rows in chosen]

    assert agreed(THREE._replace(workers=workers), sources) == ([[4, 3], [1, 2, 4, 3, 3]], [])


class Halves(shoal.VertexProgram[int, int]):
    def initial(self, vertex):
        return 0

    def compute(self, vertex, messages):
        vertex.value = 100 // vertex.data.size
        vertex.vote_to_halt()


@pytest.mark.parametrize("bad", [0, None])
def test_a_program_fails_at_the_smallest_id_whoever_owns_it(bad):
    vertices = {"id": range(30), "size": [1] * 7 + [bad] * 23}
    for shift in range(3):
        with under(THREE), pytest.raises(shoal.ShoalError, match="failed at vertex 7 in superstep 0"):
            graph = shoal.Graph([(0, 1)], vertices=vertices, partitioning=lambda id, by=shift: (id + by) // 8)
            graph.run(Halves(), compile=False)
    with under(THREE), pytest.raises(shoal.ShoalError, match="failed at vertex 7 in superstep 0"):
        shoal.Graph([(0, 1)], vertices=vertices, partitioning="hash").run(Halves(), compile=False)


def test_ids_of_two_types_are_the_same_error():
    edges = pa.table({"source": [1, 2, 3], "target": [2, 3, 4]})
    error, _ = agreed(THREE, lambda: shoal.Graph(edges, vertices=pa.table({"id": [*"abcd"]})))
    assert "give them one type" in error
    huge = pa.table({"source": [-1, 2, 3], "target": pa.array([2, 3, 2**63], pa.uint64())})
    with under(THREE), pytest.raises(shoal.InputError, match="some ids are negative and some above"):
        shoal.Graph(huge)


def test_a_null_mark_is_warned_of_once(tmp_path):
    path = write_parts(tmp_path, "e", "source,target", [[("1", "2")], [("3", "NA")], [("4", "5")]])
    _, (warning,) = agreed(THREE, lambda: shoal.read_graph(path).vertex_count)
    assert "'NA' is one vertex" in warning


def test_uuids_are_found_by_their_text():
    ids = [uuid.UUID(int=number << 100) for number in range(30)]
    column = pa.array([id.bytes for id in ids], pa.uuid())
    edges, wanted = pa.table({"source": column[1:], "target": column[:-1]}), [*map(str, ids[5:25])]
    assert agreed(THREE, lambda: shoal.Graph(edges).subgraph(vertices=wanted).edge_count)[0] == 19


@pytest.fixture
def waves(monkeypatch):
    sent, send = [], WaveNumbering._send
    monkeypatch.setattr(WaveNumbering, "_send", lambda *given, **more: sent.append(send(*given, **more)))
    return sent


@pytest.mark.parametrize(("vertex_count", "has_waves"), [(20_000, True), (300, False)])
@pytest.mark.parametrize("as_id", [lambda number: f"record {number}", lambda number: number << 40])
def test_only_ids_that_rarely_repeat_go_in_waves(tmp_path, waves, vertex_count, has_waves, as_id):
    ends = np.random.default_rng(0).integers(vertex_count, size=(2, 12_000)).tolist()
    edges = pa.table([list(map(as_id, column)) for column in ends], ["source", "target"])
    edges = pa.Table.from_batches(edges.to_batches(500))
    setup = Setup(2, Tuning(grain=20, wave_bytes=1 << 16), workers=3)
    agreed(setup, lambda: contents(shoal.Graph(edges)))
    assert bool(waves) == has_waves


def test_the_first_bad_row_is_named_though_a_later_one_is_met_sooner(waves):
    sources = [None if row in (290, 330) else f"s{row}" for row in range(900)]
    edges = pa.table({"source": sources, "target": [f"t{row}" for row in range(900)]})
    edges = pa.Table.from_batches(edges.to_batches(20))
    assert "row 291" in agreed(THREE, lambda: shoal.Graph(edges))[0] and waves


@given(
    st.sampled_from(
        [st.binary(max_size=20), texts.map(str.encode), st.integers(-(2**63), 2**63 - 1)]
    ).flatmap(lambda ids: st.lists(st.sets(ids, min_size=1).map(sorted), min_size=1, max_size=9))
)
def test_merged_runs_are_their_sorted_union(runs):
    distinct, places = merge(list(map(pa.array, runs)))
    assert distinct.to_pylist() == sorted(set().union(*runs))
    assert [distinct.take(some).to_pylist() for some in places] == runs


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("roads.gr", "p sp 7 2\na 1 2 5\na 6 2 1\n"),
        ("weighted.graph", "3 1 10\n5 2\n6 1\n7\n"),
        ("lists.adj", "a b c\nd\ne a\n"),
    ],
)
def test_formats_that_list_their_vertices(tmp_path, name, text):
    (path := tmp_path / name).write_text(text)
    (tables, _), _ = agreed(THREE, lambda: contents(shoal.read_graph(path)))
    assert 0 in [row["degree"] for row in tables[2][1]]


def test_a_bad_value_of_a_vertex_is_placed_in_the_file_that_another_worker_read(tmp_path):
    parts = [
        [(str(9 - 3 * part - row), "" if part == row == 2 else "1") for row in range(3)] for part in range(3)
    ]
    vertices = write_parts(tmp_path, "v", "id,size", parts)

    class Sizes(shoal.VertexProgram[int, int]):
        def initial(self, vertex):
            return vertex.data.size

        def compute(self, vertex, messages):
            vertex.vote_to_halt()

    def job():
        return shoal.Graph([(1, 9)], vertices=shoal.read(vertices)).run(Sizes(), compile=True)

    assert "2.csv, line 4: column 'size' is null for vertex 1" in agreed(THREE, job)[0]


def test_a_column_of_a_few_ids_is_fetched_once_for_each(monkeypatch):
    asked, read = [], ShardedColumn._read

    def counted(column, rank, indexes):
        asked.append(len(indexes) * (rank != column._window.rank))
        return read(column, rank, indexes)

    with under(Setup(1, Tuning(), workers=3)):
        result = shoal.Graph([("hub", f"leaf {number}") for number in range(900)]).components()
        monkeypatch.setattr(ShardedColumn, "_read", counted)
        assert set(result.to_arrow()["component"].to_pylist()) == {"hub"}
    assert 0 < sum(asked) <= 2


def test_a_column_of_the_vertices_is_read_only_when_it_is_used(tmp_path):
    parts = [[(str(3 * part + row), str(row)) for row in range(3)] for part in range(3)]
    vertices = write_parts(tmp_path, "v", "id,size", parts)
    with under(THREE):
        graph = shoal.Graph([(1, 8)], vertices=shoal.read(vertices))
        (vertices / "2.csv").write_text("id,size\n")
        assert graph.degrees().to_arrow().num_rows == 9
        with pytest.raises(shoal.InputError, match=r"2\.csv.* changed"):
            graph.vertices.to_arrow()


def test_a_file_that_declares_its_edges_is_shared_out_and_still_checked(tmp_path):
    arcs = [f"a {number} {number + 1} {-1 if number == 8 else 1}\n" for number in range(1, 10)]
    (path := tmp_path / "roads.gr").write_text("".join(["p sp 10 9\n", *arcs]))
    assert "line 9" in agreed(THREE, lambda: shoal.read_graph(path).shortest_paths(1))[0]
    with under(THREE):
        assert shoal.read_graph(path)._handle.value(attrgetter("starts")) == (0, 3, 6, 9)
    path.write_text("".join(["p sp 10 8\n", *arcs]))
    assert "declares 8 edges but has 9" in agreed(THREE, lambda: shoal.read_graph(path))[0]


@pytest.mark.parametrize("vertex_count", [300, 20_000])
def test_a_sieve_changes_no_component(tmp_path, vertex_count):
    ends = np.random.default_rng(0).integers(vertex_count, size=(12_000, 2)).tolist()
    parts = [[(f"r{a}", f"r{b}") for a, b in ends[start : start + 1000]] for start in range(0, 12_000, 1000)]
    path = write_parts(tmp_path, "e", "source,target", parts)
    expected = shoal.read_graph(path).components().to_arrow()
    with under(Setup(2, Tuning(grain=20, wave_bytes=1 << 16), workers=3)):
        assert shoal.read_graph(path, _sieve=Forest()).components().to_arrow() == expected


@pytest.mark.parametrize("budget", [None, 30_000])
@pytest.mark.parametrize("name", ["out.parquet", "out.csv.gz", "out.arrow"])
def test_workers_write_one_file_in_order(tmp_path, monkeypatch, name, budget):
    """Under the budget, the rows that wait for the first worker go to disk."""
    monkeypatch.setattr("shoal.formats.write.parquet._ROW_GROUP_ROWS", 100)
    ends = np.random.default_rng(0).integers(0, 6000, (2, 2500)).astype(str)
    edges = pa.table({"source": ends[0], "target": ends[1]})
    shoal.Graph(edges).components().write(expected := tmp_path / f"one-{name}")
    with under(Setup(2, Tuning(grain=100, first_index=7), budget, workers=3)):
        shoal.Graph(edges).components().write(tmp_path / name)

    assert shoal.read(tmp_path / name).to_arrow() == shoal.read(expected).to_arrow()
