import gzip
import random

import networkx as nx
import pytest
import scipy.io
from reading import chunks_of, loose_rows, opened, rows, saved, vertex_ids

from shoal.errors import InputError, ShoalWarning
from shoal.runtime.engine import Engine

BANNER = "%%MatrixMarket matrix coordinate"


@pytest.mark.parametrize(
    ("name", "directed", "vertices", "edges", "components", "triangles"),
    [
        ("wiki-Vote.txt", None, 7115, 103689, 24, 608389),
        ("ca-GrQc.txt", None, 5242, 28980, 355, 48260),
        ("facebook_combined.txt", None, 4039, 88234, 1, 1612010),
        ("karate.mtx", False, 34, 78, 1, 45),
        ("west0067.mtx", True, 67, 294, 1, 120),
        ("power.graph", False, 4941, 6594, 1, 651),
        ("rome99.gr", True, 3353, 8870, 1, 132),
        ("foodweb-baydry.konect", True, 128, 2137, 1, 8715),
    ],
)
def test_public_graphs_have_their_figures(
    shared_data, name, directed, vertices, edges, components, triangles
):
    with chunks_of(10_000):
        source = opened(shared_data / "graphs" / name)
        pairs = [row[:2] for row in loose_rows(source)]
    graph = nx.Graph(pairs)
    assert (source.reading.directed, len(graph), len(pairs)) == (directed, vertices, edges)
    assert nx.number_connected_components(graph) == components
    assert sum(nx.triangles(graph).values()) == 3 * triangles
    assert directed is None or vertex_ids(source) == sorted(graph)


def test_public_weights(shared_data):
    path = shared_data / "graphs" / "west0067.mtx"
    matrix = scipy.io.mmread(path, spmatrix=False)
    assert sorted(rows(opened(path))) == sorted(zip(matrix.row + 1, matrix.col + 1, matrix.data, strict=True))
    roads = nx.MultiDiGraph()
    roads.add_weighted_edges_from(rows(opened(shared_data / "graphs" / "rome99.gr")))
    assert nx.shortest_path_length(roads, 1, 3353, weight="weight") == 30305


def test_graphalytics_finds_its_vertices_and_direction(shared_data):
    paths = sorted((shared_data / "graphalytics").glob("*.e"))
    assert len(paths) == 14
    for path in paths:
        source = opened(path)
        assert source.reading.directed == ("undirected" not in path.name)
        assert source.names == ["source", "target", "weight"][: len(source.names)]
        assert rows(source) == [tuple(map(float, line.split())) for line in path.read_text().splitlines()]
        assert vertex_ids(source) == sorted(map(int, path.with_suffix(".v").read_text().split()))


def test_graphalytics_compressed_alone_and_cut_short(tmp_path):
    path = saved(tmp_path, "g.e.gz", gzip.compress(b"1 2\n"))
    assert (opened(path).vertices(), opened(path).reading.directed) == (None, None)
    saved(tmp_path, "g.v.gz", gzip.compress(b"1\n2\n9\n"))
    assert vertex_ids(opened(path)) == [1, 2, 9]
    saved(tmp_path, "g.properties", "graph.g.directed = false\r\ngraph.g.meta.edges = 2\r\n")
    with pytest.raises(InputError, match=r"g.e.gz has 1 edges, but .*g.properties declares 2"):
        loose_rows(opened(path))


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("name", "content", "directed", "vertices", "edges"),
    [
        ("a.mtx", f"{BANNER} pattern symmetric\n4 4 3\n2 1\n3 2\n3 3\n", False, 4, [(2, 1), (3, 2), (3, 3)]),
        ("a.txt", f"\ufeff{BANNER.upper()} Integer General\n% c\n\n 2 2 1\n1  2 -3", True, 2, [(1, 2, -3)]),
        ("a.mtx", f"{BANNER} real skew-symmetric\n2 2 1\n2 1 1.5e0\n", True, 2, [(2, 1, 1.5), (1, 2, -1.5)]),
        ("a.mtx", f"{BANNER} real general\n0 0 0\n", True, 0, []),
        ("a.graph", "5 2\n3\n\n1 4\n3\n\n", False, 5, [(1, 3), (3, 4)]),
        ("a.metis", "% c\n5 2\n3\n% c\n\n1 4\n3", False, 5, [(1, 3), (3, 4)]),
        ("a.graph", "2 2 001\n1 4 2 7\n1 7\n\n\n", False, 2, [(1, 1, 4), (1, 2, 7)]),
        (
            "a.gr",
            "c x\np sp 4 3\na 1 2 5\nc y\na 2 3 1\nc\na 1 2 6\n",
            True,
            4,
            [(1, 2, 5), (2, 3, 1), (1, 2, 6)],
        ),
        ("a", "c x\np edge 3 1\nn 1 9\ne 1 2\n", False, 3, [(1, 2)]),
        ("a.gr", "p tw 3 1\n1 2\n", False, 3, [(1, 2)]),
        ("out.a", "% sym unweighted\n% 1 3 3\n1 2 \n", False, 3, [(1, 2)]),
        (
            "a.konect",
            "% asym positive\n% 2 2 2\n1\t2 3 99\n2 1 1\n",
            True,
            2,
            [(1, 2, 3, 99), (2, 1, 1, None)],
        ),
        ("a.adjlist", "# c\n1 2 3\n2\n4\n3 1\n", None, 4, [(1, 2), (1, 3), (3, 1)]),
        ("a.adj", "1: 2 3\n4:\n", None, 4, [(1, 2), (1, 3)]),
        ("a.adj", "1 : 2 3\n4 :\n", None, 4, [(1, 2), (1, 3)]),
        ("a.adj", "1\n2\n", None, 2, []),
    ],
)
def test_small_graphs(tmp_path, name, content, directed, vertices, edges, line_end):
    with chunks_of(5 if line_end == "\r\n" else 1000):
        source = opened(saved(tmp_path, name, content.replace("\n", line_end)))
        assert (source.reading.directed, loose_rows(source), rows(source)) == (directed, edges, edges)
        assert vertex_ids(source) == list(range(1, vertices + 1))


@pytest.mark.parametrize("sizes", ["", "% 2 2 1\n"])
def test_the_sides_of_a_bipartite_graph_are_kept_apart(tmp_path, sizes):
    with pytest.warns(ShoalWarning, match="2 is added to each target"):
        source = opened(saved(tmp_path, "out.b", f"% bip unweighted\n{sizes}1 1\n2 1\n"))
    assert rows(source) == [(1, 3), (2, 3)]


def test_a_file_called_out_need_not_be_konect(tmp_path):
    assert opened(saved(tmp_path, "out.csv", "src,dst\n0,1\n")).reading.format == "csv"


def test_adjacency_lists_of_words_in_parts(tmp_path):
    saved(tmp_path, "part-0", "7,007,b\nc\n")
    saved(tmp_path, "part-1", "7,8,\n")
    source = opened(tmp_path, format="adjlist", delimiter=",")
    assert rows(source) == [(7, "007"), (7, "b"), (7, "8")]
    assert vertex_ids(source) == ["007", "7", "8", "b", "c"]
    assert source.locate(1).endswith("part-0, line 1")


@pytest.mark.parametrize("fmt", ["0", "1", "10", "11", "100", "101", "110 2", "111 3"])
def test_metis_with_every_flag(tmp_path, fmt):
    chance = random.Random(fmt)
    flags, _, ncon = fmt.partition(" ")
    sized, vertex_weighted, weighted = map(int, flags.zfill(3))
    graph = nx.relabel_nodes(nx.gnm_random_graph(30, 25, seed=1), lambda vertex: vertex + 1)
    edges = {edge: [chance.randint(1, 9)] * weighted for edge in map(frozenset, graph.edges)}
    values = {
        it: chance.choices(range(9), k=sized + vertex_weighted * int(ncon or 1)) for it in sorted(graph)
    }
    lines = [[*values[u], *(it for v in graph[u] for it in (v, *edges[frozenset((u, v))]))] for u in values]
    content = f"30 25 {fmt}\n" + "".join(" ".join(map(str, line)) + "\n" for line in lines)
    with chunks_of(16):
        source = opened(saved(tmp_path, "g.graph", content))
        found = rows(source)
        assert sorted(found) == sorted((*sorted(edge), *weight) for edge, weight in edges.items())
        assert rows(source.vertices()) == [(vertex, *own) for vertex, own in values.items()]
        assert source.locate(24).endswith(f"line {found[24][0] + 1}")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.mtx", f"{BANNER} pattern general\n3 3 2\n1 2\n", "declares 2 edges but has 1"),
        ("a.mtx", f"{BANNER} pattern general\n3 3 1\n1 2\n2 3\n", "declares 1 edges but has 2"),
        ("a.mtx", f"{BANNER} pattern general\n3 3 1\n0 2\n", "line 3: vertex 0 is not in the range 1 to 3"),
        ("a.mtx", f"{BANNER} real general\n3 3 1\n1 2\n", "line 3: expected `source target weight`"),
        ("a.mtx", f"{BANNER} real general\n3 3 1\n1 2 x\n", "line 3: 'x' in column 'weight'"),
        ("a.mtx", f"{BANNER} real general\n2 3 0\n", "2 by 3"),
        ("a.mtx", f"{BANNER} complex general\n2 2 0\n", "complex"),
        ("a.mtx", f"{BANNER} real general\n", "cut short"),
        ("a.mtx", "1 2\n", "--format edgelist"),
        ("a.graph", "3 2\n2\n1\n\n", "declares 2 edges but has 1"),
        ("a.graph", "3 1\n2\n\n1\n", "both its ends"),
        ("a.graph", "2 1 1\n2 5\n1 6\n", "with one weight"),
        ("a.graph", "2 1\n2\n1\n1\n", "line 4: there are more lines"),
        ("a.graph", "2 1 1\n2\n1 1\n", "line 2: the line lacks a weight"),
        ("a.graph", "2 0 10\n1\n", "declares 2 vertices but has 1"),
        ("a.graph", "2 1 2\n", "fmt"),
        ("a.gr", "p sp 4 2\na 1 2 1\n", "declares 2 edges but has 1"),
        ("a.gr", "p sp 4 1\na 1 5 1\n", "line 2: vertex 5"),
        ("a.gr", "p sp 4 1\na 1 2 1\ne 1 2 1\n", "line 3: expected a line that starts with `a`"),
        ("a.konect", "% sym unweighted\n% 2 2 2\n1 2\n", "declares 2 edges but has 1"),
        ("a.adj", "1 2,3\n", "--delimiter"),
        ("a.adj", "1:2 3\n2:3\n3:\n", "line 1: put a space after"),
        ("a.adj", "1: 2 3\n4\n", "line 2: expected a colon"),
        ("a.adj", "1 : 2 3\n4\n", "line 2: expected a colon"),
    ],
)
def test_a_graph_that_is_not_as_declared_is_refused(tmp_path, name, content, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        loose_rows(opened(saved(tmp_path, name, content)))


@pytest.mark.parametrize(
    ("vertices", "edges", "message"),
    [
        (2**32 - 1, 0, "limit of 4,294,967,294"),
        (10**30, 0, "limit"),
        (10**9, 0, "--memory"),
        (5, 10**15, "too many"),
    ],
)
@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("a.mtx", BANNER + " real general\n{0} {0} {1}\n"),
        ("a.graph", "{0} {1}\n"),
        ("a.gr", "p sp {0} {1}\n"),
        ("a.konect", "% sym unweighted\n% {1} {0} {0}\n"),
    ],
)
def test_an_absurd_size_is_refused_on_opening(tmp_path, name, header, vertices, edges, message):
    with Engine(memory="1GB"), pytest.raises(InputError, match=message):
        opened(saved(tmp_path, name, header.format(vertices, edges)))


def test_a_konect_history_with_a_removal_is_not_read_as_a_graph(tmp_path):
    added = "% sym dynamic\n1 2 +1 10\n2 3 +1 11\n"
    assert len(rows(opened(saved(tmp_path, "out.a", added)))) == 2
    path = saved(tmp_path, "out.b", added + "2 3 -1 12\n")
    with pytest.raises(InputError, match=r"line 4: .* removes an edge.*--format edgelist"):
        rows(opened(path))
    assert len(rows(opened(path, format="edgelist"))) == 3
    assert [row[2] for row in rows(opened(path, "table"))] == [1, 1, -1]


@pytest.mark.parametrize("declared", [3, 5])
def test_a_dimacs_edge_that_is_listed_both_ways_is_read_once(tmp_path, declared):
    path = saved(tmp_path, "a.col", f"p edge 3 {declared}\ne 1 2\ne 2 1\ne 2 3\ne 3 2\ne 3 3\n")
    assert rows(opened(path)) == [(1, 2), (2, 3), (3, 3)]
    assert opened(path).locate(1) == f"{path}, line 4"


def test_dimacs_keeps_every_line_unless_all_edges_are_listed_both_ways(tmp_path):
    assert len(rows(opened(saved(tmp_path, "a.col", "p edge 3 3\ne 1 2\ne 2 1\ne 3 2\n")))) == 3
    assert len(rows(opened(saved(tmp_path, "a.gr", "p sp 2 2\na 1 2 5\na 2 1 5\n")))) == 2
    with pytest.raises(InputError, match="declares 4 edges but has 2"):
        rows(opened(saved(tmp_path, "b.col", "p edge 3 4\ne 1 2\ne 2 1\n")))


def test_matrix_market_values_may_be_unsigned(tmp_path):
    content = f"%%MatrixMarket matrix coordinate unsigned-integer general\n2 2 1\n1 2 {2**63}\n"
    assert rows(opened(saved(tmp_path, "a.mtx", content))) == [(1, 2, 2**63)]
    with pytest.raises(InputError, match="cannot be unsigned"):
        opened(saved(tmp_path, "b.mtx", content.replace("general", "skew-symmetric")))
