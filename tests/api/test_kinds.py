"""Kinds of vertex, unions, other weights and plain lists."""

import doctest
import random

import networkx as nx
import pytest
from graphs import answers

import shoal
from shoal.runtime.group.communicator import in_process_workers


@pytest.fixture(params=[0, 3], ids=["here", "on three workers"], autouse=True)
def _workers(request):
    token = in_process_workers.set(request.param or in_process_workers.get())
    with shoal.Engine():
        yield
    in_process_workers.reset(token)


def by_pair(result):
    return {tuple(row["id"].values()): list(row.values())[1] for row in result.to_arrow().to_pylist()}


def logins(devices=(7, 9)):
    table = {"account": [7, 8], "device": list(devices), "time": [1, 2]}
    return shoal.Graph(table, source="account", target="device", kinds=("account", "device"))


def payments():
    table = {"payer": [7], "payee": [8], "amount": [2.5]}
    return shoal.Graph(table, source="payer", target="payee", weight="amount", kinds=("account", "account"))


def test_account_7_and_device_7_are_two_vertices():
    assert by_pair(logins().bfs(("account", 7))) == {
        ("account", 7): 0,
        ("account", 8): None,
        ("device", 7): 1,
        ("device", 9): None,
    }


def test_a_union_keeps_the_edges_and_columns_of_both():
    graph = logins().union(payments())
    assert by_pair(graph.bfs(("account", 7)))["device", 9] == 2
    edges = graph.edges.to_arrow().to_pydict()
    assert (edges["time"], edges["amount"]) == ([1, 2, None], [None, None, 2.5])
    assert edges["target"][2] == {"kind": "account", "id": 8}
    assert graph.vertices.to_arrow()["kind"].to_pylist() == ["account", "account", "device", "device"]
    with pytest.raises(shoal.InputError, match="'amount' is null"):
        graph.with_weight("amount").shortest_paths(("account", 7))


def test_if_one_kind_has_text_ids_all_have():
    graph = logins(["7", "phone, old"]).union(payments())
    assert by_pair(graph.bfs(("account", 7))) == {
        ("account", "7"): 0,
        ("account", "8"): 1,
        ("device", "7"): 1,
        ("device", "phone, old"): 2,
    }
    assert graph.subgraph(vertices=[("account", 8), ("device", "phone, old")]).edge_count == 1
    assert graph.subgraph(vertices=[("account", 8), ("account", 7)]).edge_count == 1


def test_programs_and_conditions_read_the_kind():
    class IsDevice(shoal.VertexProgram[bool, bool]):
        def initial(self, vertex):
            return vertex.data.kind == "device"

        def compute(self, vertex, messages):
            vertex.vote_to_halt()

    assert list(by_pair(logins().run(IsDevice(), compile=False)).values()) == [False, False, True, True]
    assert logins().subgraph(vertices="kind = 'device'").vertex_count == 2
    assert logins().subgraph(edges="device = 9 AND source.kind = 'account'").edge_count == 1


def test_tables_of_vertices_name_their_kinds():
    risks = {"kind": ["device", "account", "device"], "id": [7, 7, 5], "risk": [0.5, 0.25, 1.0]}
    assert logins().with_vertices(risks).vertices.to_arrow()["risk"].to_pylist() == [0.25, None, 0.5, None]
    listed = shoal.Graph([(7, 7)], vertices=risks, kinds=("account", "device"))
    assert listed.vertices.to_arrow().to_pylist()[1] == {
        "id": {"kind": "device", "id": 5},
        "kind": "device",
        "risk": 1,
    }
    assert payments().with_vertices({"id": [8], "age": [3]}).vertices.to_arrow()["age"].to_pylist() == [
        None,
        3,
    ]
    assert listed.with_vertices(listed.degrees()).vertices.to_arrow()["degree"].to_pylist() == [1, 0, 1]
    with pytest.raises(shoal.InputError, match="add a column `kind`"):
        logins().with_vertices({"id": [7], "risk": [1.0]})


def test_kinds_from_a_file_through_the_command_and_a_save(tmp_path):
    from shoal.cli.main import main

    (tmp_path / "logins.csv").write_text('account,device\n7,7\n8,"a,b"\n')
    shoal.read_graph(tmp_path / "logins.csv", kinds=("account", "device")).save(tmp_path / "saved")
    assert by_pair(shoal.read_graph(tmp_path / "saved").bfs(("account", 8)))["device", "a,b"] == 1
    assert shoal.read_graph(tmp_path / "saved").subgraph(vertices="kind = 'account'").vertex_count == 2
    for command in (["bfs", "--start", "device,a,b", "--direction", "in"], ["components"]):
        arguments = [
            *command,
            str(tmp_path / "logins.csv"),
            "--kinds",
            "account,device",
            "-o",
            str(tmp_path / "o.pq"),
        ]
        with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as ended:
            patch.setattr("sys.argv", ["shoal", *arguments])
            main()
        assert not ended.value.code
        found = by_pair(shoal.read(tmp_path / "o.pq"))
        assert found["account", "8"] == (1 if command[0] == "bfs" else {"kind": "account", "id": "8"})


@pytest.mark.parametrize("seed", range(4))
def test_a_union_is_what_networkx_composes(seed):
    rng, parts, expected = random.Random(seed), [], nx.MultiGraph()
    for kinds in (("a", "b"), ("b", "c"), ("a", "a")):
        edges = [
            (rng.randrange(9), rng.randrange(9))
            for _ in range(rng.randrange(8) * (seed > 0 or kinds[1] == "c"))
        ]
        parts.append(shoal.Graph(edges, kinds=kinds, directed=False))
        expected.add_edges_from(tuple(zip(kinds, edge, strict=True)) for edge in edges)
    graph = parts[0].union(parts[1]).union(parts[2])
    labels = {vertex: tuple(label.values()) for vertex, label in by_pair(graph.components()).items()}
    assert labels == {vertex: min(part) for part in nx.connected_components(expected) for vertex in part}
    assert graph.edge_count == expected.number_of_edges()


def test_a_union_without_kinds_keeps_lone_vertices_and_agreeing_values():
    ours = shoal.Graph(
        {"from": [1], "to": [2], "source": ["web"]},
        source="from",
        target="to",
        vertices={"id": [1, 2, 3], "age": [5, None, 7]},
    )
    theirs = shoal.Graph(
        [(2, 4, 0.5)], vertices={"id": [2, 3, 4], "Age": [6, 7, None], "name": ["b", "c", "d"]}
    )
    graph = ours.union(theirs)
    assert graph.vertices.to_arrow().to_pydict() == {
        "id": [1, 2, 3, 4],
        "age": [5, 6, 7, None],
        "name": [None, "b", "c", "d"],
    }
    assert answers(graph.bfs(1)) == {1: 0, 2: 1, 3: None, 4: 2}
    assert answers(shoal.Graph([(7, 8)]).union(shoal.Graph([("7", "007")])).bfs("7")) == {
        "007": 1,
        "7": 0,
        "8": 1,
    }
    with pytest.raises(shoal.ShoalError, match="give vertex 1 two values of age"):
        ours.union(shoal.Graph([(1, 1)], vertices={"id": [1], "age": [6]})).vertices.to_arrow()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: logins().union(shoal.Graph([(7, 8)])), "only one of the graphs has kinds"),
        (lambda: shoal.Graph([(7, 8)], directed=False).union(shoal.Graph([(7, 8)])), "same `directed`"),
        (lambda: logins().union([(7, 8)]), "another Graph"),
        (lambda: shoal.Graph([(7, 8)], kinds="account"), "kinds is a pair of names"),
        (lambda: shoal.Graph([(1, 2), (1, 2, 3)]), r"item 1 of the list of edges is \(1, 2, 3\)"),
        (lambda: shoal.Graph(["ab", "cd"]), "item 0"),
        (lambda: shoal.Graph([(1, 2), ("a", 2)]), "sources are of several types"),
        (lambda: shoal.Graph([(1, 2), (None, 2)]), "row 2: column 'source' has no id"),
        (lambda: logins().with_weight("cost"), "no column 'cost'; they have time"),
        (lambda: logins().bfs(7), r"named by kind and id, as in \('account', 7\)"),
        (
            lambda: payments().with_vertices({"id": [8], "kind": ["savings"]}),
            "has 'savings', but the graph's",
        ),
        (lambda: logins().with_vertices({"id": [8, 7], "kind": ["Account", "device"]}), "has 'Account'"),
        (lambda: shoal.Graph([(1, 2, {"weight": 2})]), "pass a table or a NetworkX graph"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(shoal.InputError, match=message):
        make()


def test_plain_lists():
    graph = shoal.Graph([(3, 30, 1.5), (30, 2**63, 2), (3, 4, 9)])
    assert answers(graph.shortest_paths(3)) == {3: 0, 4: 9, 30: 1.5, 2**63: 3.5}
    assert answers(graph.subgraph(vertices=[3, 30]).bfs(3)) == {3: 0, 30: 1}
    assert graph.subgraph(vertices=[]).vertex_count == 0
    assert shoal.Graph([["a", "b"]], vertices={"a", "b", "c"}).vertex_count == 3
    assert answers(shoal.Graph([], vertices=range(2)).components()) == {0: 0, 1: 1}


@pytest.mark.parametrize("is_saved", [False, True])
def test_another_weight_is_used_whatever_was_built_before(tmp_path, is_saved):
    table = {"source": [0, 0, 1], "target": [1, 2, 2], "weight": [1.0, 9.0, 1.0], "amount": [4, 1, 4]}
    graph = shoal.Graph(table)
    if is_saved:
        graph.save(tmp_path / "saved")
        graph = shoal.read_graph(tmp_path / "saved")
    runs = [
        lambda it: it.shortest_paths(0),
        lambda it: it.shortest_paths(2, direction="in"),
        lambda it: it.pagerank(weighted=True),
    ]
    before = [answers(run(graph)) for run in runs]
    rebuilt = shoal.Graph(table, weight="amount")
    assert (
        [answers(run(graph.with_weight("amount"))) for run in runs]
        == [answers(run(rebuilt)) for run in runs]
        != before
    )
    assert answers(graph.with_weight("amount").pagerank()) == answers(rebuilt.pagerank())
    assert answers(graph.with_weight(False).shortest_paths(0)) == {0: 0, 1: 1, 2: 1}
    assert [answers(run(graph)) for run in runs] == before


@pytest.mark.parametrize("method", [shoal.Graph.union, shoal.Graph.with_weight])
def test_the_docstrings_examples_run(method):
    (test,) = doctest.DocTestFinder().find(method, globs={"shoal": shoal})
    assert doctest.DocTestRunner().run(test) == (0, len(test.examples))


@pytest.mark.parametrize(
    ("make", "distance"),
    [
        (lambda: shoal.Graph([(1, 2)]), 1),
        (lambda: shoal.Graph([(1, 2, 5)]), 5),
        (lambda: shoal.Graph([(1, 2, 5)], weight=False), 1),
        (lambda: shoal.Graph({"source": [1], "target": [2], "weight": [100], "km": [3.5]}, weight="km"), 3.5),
    ],
)
def test_in_a_union_each_edge_keeps_its_weight(make, distance):
    other = shoal.Graph([(2, 3, 7)])
    for graph in (make().union(other), other.union(make())):
        assert answers(graph.shortest_paths(1)) == {1: 0, 2: distance, 3: distance + 7}


def test_a_union_uses_weights_if_either_graph_named_them():
    plain, named = shoal.Graph([(1, 2, 1)]), shoal.Graph([(1, 3, 9)], weight="weight")
    expected = nx.pagerank(nx.DiGraph([(1, 2, {"weight": 1}), (1, 3, {"weight": 9})]), tol=1e-12)
    for graph in (plain.union(named), named.union(plain)):
        assert answers(graph.pagerank()) == pytest.approx(expected, abs=1e-5)


def test_ends_keep_their_kinds_beside_a_column_called_source():
    rows = {"payer": [1], "payee": [2], "source": ["web"]}
    graph = shoal.Graph(rows, source="payer", target="payee", kinds=("a", "b"))
    assert graph.edges.to_arrow()["payer"].to_pylist() == [{"kind": "a", "id": 1}]
    assert logins().subgraph(vertices=[]).vertex_count == 0
    assert shoal.Graph(logins().edges).subgraph(vertices="kind = 'device'").vertex_count == 2


def test_views_iterators_records_and_series():
    import pandas as pd

    multi = nx.MultiDiGraph([(1, 2), (2, 3)])
    records = [{"source": 1, "target": 2}, {"source": 2, "target": 3, "note": "x"}]
    for edges in (
        nx.DiGraph(multi).edges,
        multi.edges,
        multi.edges(),
        zip([1, 2], [2, 3], strict=True),
        records,
    ):
        graph = shoal.Graph(edges, vertices=multi.nodes, weight=False if edges is records else None)
        assert answers(graph.shortest_paths(1)) == {1: 0, 2: 1, 3: 2}
    assert graph.subgraph(vertices=pd.Series([2, 3], [5, 9], name="who")).edge_count == 1


def test_networkx_gets_the_weight_and_the_column_that_it_displaces():
    graph = shoal.Graph({"source": [1], "target": [2], "weight": [5], "km": [3]}).with_weight("km")
    assert graph.to_networkx()[1][2] == {"weight": 3, "km": 3, "weight_": 5}
