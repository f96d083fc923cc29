"""Which columns are the ends, the weight and the direction, in files as other tools write them."""

import random
import re
import shlex

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from graphs import Setup, under

import shoal
from shoal import InputError, ShoalWarning
from shoal.formats.source import MemorySource
from shoal.graph.ingest.choose_columns import edge_columns
from shoal.graph.tuning import Tuning


@pytest.fixture
def cases(shared_data):
    return shared_data.parent / "cases" / "files"


@pytest.fixture
def read(tmp_path):
    def read(text, name="edges.csv", **options):
        (tmp_path / name).write_text(text)
        return shoal.read_graph(tmp_path / name, **options)

    return read


def plain(id):
    return tuple(id.values()) if isinstance(id, dict) else id


def edges(graph):
    return [(plain(row["source"]), plain(row["target"])) for row in graph.edges.to_arrow().to_pylist()]


def answers(result):
    return {plain(id): value for id, value, *_ in map(dict.values, result.to_arrow().to_pylist())}


def advised(error):
    return offered(error)[0]


def offered(error):
    """The keywords of each reading that an error shows, which must agree with its flags."""
    found = re.findall(r"(?:as in|\) or) (.*?) \(source='(.*?)', target='(.*?)' in", str(error))
    assert all(
        shlex.split(flags) == ["--source", source, "--target", target] for flags, source, target in found
    )
    return [{"source": source, "target": target} for _, source, target in found]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("splink_predict.csv", [(1, 2), (2, 3), (4, 5)]),
        ("splink_predict.parquet", [(1, 2), (2, 3), (4, 5)]),
        ("edge_id_first.csv", [(10, 20), (20, 30), (40, 50)]),
        ("kgx_edges.tsv", [("X:1", "X:2"), ("X:2", "X:3"), ("X:4", "X:5")]),
        ("subject_object.tsv", [("X:1", "X:2"), ("X:2", "X:3")]),
        ("count_line_weighted.txt", [(1, 2), (2, 3), (3, 4)]),
        ("r_write_table.txt", [("a", "b"), ("b", "c"), ("c", "d")]),
        ("networkx_plain.edgelist", [(0, 1), (1, 2)]),
        (
            "neo4j_idspace.csv",
            [(("Person", f"p{n}"), ("Firm", firm)) for n, firm in ((1, "601"), (2, "602"), (3, "602"))],
        ),
    ],
)
def test_exports_give_their_edges(cases, name, expected):
    assert edges(shoal.read_graph(cases / name)) == expected


@pytest.mark.parametrize(
    ("name", "reason", "expected"),
    [
        ("routes.dat", "cannot tell", [("AAA", "BBB"), ("BBB", "CCC"), ("CCC", "AAA")]),
    ],
)
def test_unclear_exports_are_refused_with_options_that_work(cases, name, reason, expected):
    with pytest.raises(InputError, match=reason) as refusal:
        shoal.read_graph(cases / name)
    assert edges(shoal.read_graph(cases / name, **advised(refusal.value))) == expected


def test_three_columns_of_text_are_refused(cases):
    with (
        pytest.warns(ShoalWarning, match="--header"),
        pytest.raises(InputError, match="'column2' may be an end"),
    ):
        shoal.read_graph(cases / "triples.txt")
    graph = shoal.read_graph(cases / "triples.txt", source="column0", target="column2", header=False)
    assert edges(graph) == [("/e/1", "/e/2"), ("/e/3", "/e/4")]


@pytest.mark.parametrize(
    ("name", "options", "start", "distances"),
    [
        ("thousands_whole.csv", {"decimal": "."}, "a", [0, 25, 1225, 4225]),
        ("thousands_mixed.csv", {}, "a", [0, 2.5, 1203, 4203]),
        ("networkx_weights.edgelist", {}, 0, [0, 4, 9]),
        ("count_line_weighted.txt", {}, 1, [0, 5, 11, 18]),
        ("r_write_table.txt", {}, "a", [0, 2, 5, 6]),
        ("gephi_undirected.csv", {}, "birch", [2, 0, 3, 3]),
    ],
)
def test_exports_give_their_weights(cases, name, options, start, distances):
    assert (
        list(answers(shoal.read_graph(cases / name, **options).shortest_paths(start)).values()) == distances
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("txn,payer,payee,amount\n1,7,8,20\n2,8,9,30\n", [(7, 8), (8, 9)]),
        ("block,to_address,from_address\n1,b,a\n1,c,b\n", [("a", "b"), ("b", "c")]),
        ("from_url,to_url,from_date,to_date\na,b,2020-01-01,2020-01-02\n", [("a", "b")]),
        ("user,item,from,to\n1,7,2020-01-01,2020-01-02\n", [(1, 7)]),
        ("user,item,score_a,score_b\n1,7,3,4\n1,8,4,3\n", [(1, 7), (1, 8)]),
        ("start_station_name,start_station_id,end_station_name,end_station_id\nQuay,1,Mill,2\n", [(1, 2)]),
        ("user_id,movie_id,rating,timestamp\n1,7,4,964982703\n2,8,5,964982931\n", [(1, 7), (2, 8)]),
        ("user_id,movie_id,tag\n1,7,funny\n1,8,dark\n", [(1, 7), (1, 8)]),
        ("source,whom,relation\nann,bob,likes\nbob,cy,knows\n", [("ann", "bob"), ("bob", "cy")]),
        ("1 2 5 1700000000\n2 3 1 1700000005\n3 4 2 1700000009\n", [(1, 2), (2, 3), (3, 4)]),
        ("10.0.0.1 10.0.0.2 3\n10.0.0.3 10.0.0.4 1\n", [("10.0.0.1", "10.0.0.2"), ("10.0.0.3", "10.0.0.4")]),
        # Spark, STRING, Neo4j's two exports, Magellan, recordlinkage, and pandas and R with row names
        ("_c0,src,dst,relationship\n0,a,b,friend\n", [("a", "b")]),
        ("protein1 protein2 combined_score\n9606.A 9606.B 490\n", [("9606.A", "9606.B")]),
        (
            "#node1\tnode2\tnode1_string_id\tnode2_string_id\tcombined_score\nA\tB\t9.A\t9.B\t0.9\n",
            [("A", "B")],
        ),
        (":TYPE,:END_ID(P),:START_ID(P)\nKNOWS,2,1\n", [(1, 2)]),
        ('"_start","_end","_type"\n"1","2","KNOWS"\n', [(1, 2)]),
        ("_id,ltable_id,rtable_id,ltable_name,rtable_name\n0,a1,b4,ann,anne\n", [("a1", "b4")]),
        ("rec_id_1,rec_id_2,0,1\nrec-1-org,rec-1-dup,1,0.5\n", [("rec-1-org", "rec-1-dup")]),
        (",,name,city\n3,1,1,0\n4,2,1,1\n", [(3, 1), (4, 2)]),
        ('"","V1","V2"\n"1","a","b"\n"2","b","c"\n', [("a", "b"), ("b", "c")]),
        ('"V1" "V2"\n"1" "a" "b"\n"2" "b" "c"\n', [("a", "b"), ("b", "c")]),
        ("from to weight\n1 a b 2\n2 b c 3\n", [("a", "b"), ("b", "c")]),
        (",,source,target\nx,0,7,8\n", [(7, 8)]),
        (",Unnamed: 0,who,whom\n0,0,5,6\n1,1,6,7\n", [(5, 6), (6, 7)]),
        (",0,1\n0,5,6\n1,6,7\n", [(5, 6), (6, 7)]),
        ("sep;id_r;id_l\nx;b;a\n", [("a", "b")]),
        (
            "source_dataset_l,source_dataset_r,unique_id_l,unique_id_r,city_l,city_r\nx,y,1,1,Oslo,Oslo\n",
            [(("x", 1), ("y", 1))],
        ),
    ],
)
def test_the_only_plausible_reading_is_taken(read, text, expected):
    assert edges(read(text)) == expected


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("txn,buyer,vendor,amount\n1,7,8,20\n2,8,9,30\n", "'vendor' may be an end.*--source buyer"),
        ("txn,buyer,vendor\n1,1,2\n2,2,3\n3,3,1\n", "'vendor' may be an end"),
        ("order_id,user_id,item_id\n1,7,50\n1,7,60\n", "'item_id' may be an end"),
        ("year,exporter,importer\n2020,NO,SE\n2020,SE,DK\n", "'year' does not seem to hold ids"),
        ("gene,disease,source\ng1,d1,omim\n", "'source' may be an end"),
        ("buyer,vendor,city_a,city_b\n1,2,Oslo,Rome\n", "or 'buyer' and 'vendor'"),
        ("name_l,name_r,city_l,city_r,score\nann,anne,Oslo,Oslo,1\n", "or 'city_l' and 'city_r'"),
        ("from_account,to_account,from_bank_id,to_bank_id\n1,2,3,4\n", "or 'from_account' and 'to_account'"),
        (",,buyer,vendor\nx,0,7,8\nx,1,8,9\n", "or 'buyer' and 'vendor'"),
        ("03964744 _hyponym 04371774\n00260881 _hypernym 00260622\n", "'column2' may be an end"),
        ("who,rel,whom\n1,likes,2\n1,likes,3\n3,knows,1\n", "'whom' may be an end"),
        ("from,to,who,whom\n2020-01-01,2020-01-02,a,b\n", "--source who --target whom"),
        ("id,name,age\n1,ann,30\n2,bob,40\n", "a table of vertices"),
        ("1 10 20\n2 20 30\n3 40 50\n", "'column2' may be an end"),
        ("31220 1558 1567\n31220 1560 1570\n31240 1567 1574\n", "'column2' may be an end"),
        ("0 1 1 0\n1 0 0 1\n1 0 0 1\n0 1 1 0\n", "matrix"),
        ("SUID,name,interaction\n70,A (pp) B,pp\n", "SIF or GraphML"),
        ("z_minScore,z_maxScore,z_cluster,id,name\n0.5,0.9,1,7,ann\n", "--kinds"),
        ("Cluster ID,confidence_score,Id,name\n0,0.9,7,ann\n", "--kinds"),
    ],
)
def test_several_plausible_readings_are_refused(read, text, reason):
    with pytest.raises(InputError, match=reason) as refusal:
        read(text)
    readings = offered(refusal.value)
    assert bool(readings) != (reason in ("a table of vertices", "matrix", "SIF or GraphML"))
    assert all(read(text, **ends).edge_count >= text.count("\n") - 1 for ends in readings)


def test_one_named_end_finds_the_other(read):
    assert edges(read("n,id_l,note,id_r\n5,1,x,2\n", source="id_r")) == [(2, 1)]
    assert edges(read("paper,year,author\n1,2020,7\n", source="author")) == [(7, 1)]
    assert edges(read("1,2,5\n", target="column0")) == [(2, 1)]
    with pytest.raises(InputError, match="the other end may be 'txn' or 'vendor'"):
        read("txn,buyer,vendor\n1,7,8\n", source="buyer")


PAIRS = [
    ("unique_id_l", "unique_id_r"),
    ("x_1", "x_2"),
    ("a", "b"),
    ("from_account", "to_account"),
    ("left", "right"),
    ("subject", "object"),
    ("payer", "payee"),
    (":START_ID", ":END_ID"),
    ("FromNodeId", "ToNodeId"),
    ("buyer", "vendor"),
]
PADDING = {
    "txn": lambda rng, row: row,
    "edge_id": lambda rng, row: f"e{row}",
    "label": lambda rng, row: rng.choice(["owns", "pays"]),
    "amount": lambda rng, row: rng.randrange(100),
    "similar": lambda rng, row: rng.random(),
    "from_date": lambda rng, row: "2024-01-02",
    "to_date": lambda rng, row: "2024-03-04",
    "score_1": lambda rng, row: rng.random(),
    "score_2": lambda rng, row: rng.random(),
}


@pytest.mark.parametrize("ends", PAIRS)
def test_shuffled_and_padded_columns_give_the_pair_or_a_refusal(tmp_path, ends):
    rng, found = random.Random(PAIRS.index(ends)), 0
    for _ in range(60):
        id = rng.choice([int, "v{}".format])
        columns = {name: [id(rng.randrange(30)) for _ in range(50)] for name in ends}
        for name in rng.sample(list(PADDING), rng.randrange(5)):
            columns[name] = [PADDING[name](rng, row) for row in range(50)]
        names = rng.sample(list(columns), len(columns))
        try:
            chosen = edge_columns(
                MemorySource(pa.table(columns).select(names)), None, None, None, lambda it: [it]
            )
        except InputError as refusal:
            assert set(advised(refusal).values()) <= set(names)
            continue
        # These two names show no direction.
        expected = tuple(sorted(ends, key=names.index)) if "buyer" in ends else ends
        assert (*chosen.source, *chosen.target) == expected, names
        found += 1
    assert found >= (10 if "buyer" in ends else 45)


def test_shards_agree_on_the_columns_and_the_direction():
    """Each has one row or none, which alone would show too little."""
    with under(Setup(1, Tuning(), workers=3)):
        assert edges(shoal.Graph({"note": ["x"], "city_a": [7], "city_b": [8]})) == [(7, 8)]
        assert not shoal.Graph({"Source": [1], "Target": [2], "Type": ["Undirected"]}).directed
        with pytest.raises(InputError, match="'vendor' may be an end"):
            shoal.Graph({"txn": [1, 2, 3], "buyer": [7, 8, 9], "vendor": [8, 9, 7]})
        with pytest.raises(InputError, match="both 'directed' and 'undirected'"):
            shoal.Graph({"Source": [1, 2], "Target": [2, 3], "Type": ["Undirected", "Directed"]})


def test_the_sample_spans_the_parts_of_a_folder(tmp_path):
    for row in (1, 2, 3):
        (tmp_path / f"part-{row}.csv").write_text(f"txn,buyer,vendor\n{row},7,8\n")
    with pytest.raises(InputError, match="'vendor' may be an end"):
        shoal.read_graph(tmp_path)


def test_data_frames_are_judged_as_files_are():
    frame = pd.DataFrame(
        {"txn": [1, 2], "payer": [7, 8], "payee": [8, 9], "amount": [2.5, 3.0]}, index=[5, 9]
    )
    assert edges(shoal.Graph(frame)) == [(7, 8), (8, 9)]
    with pytest.raises(InputError, match="source='"):
        shoal.Graph(frame.rename(columns={"payer": "buyer", "payee": "vendor"}))
    features = pd.DataFrame({"name": [1, 0], "city": [1, 1]}, pd.MultiIndex.from_tuples([(3, 1), (4, 2)]))
    assert edges(shoal.Graph(features)) == [(3, 1), (4, 2)]
    with pytest.raises(InputError, match="matrix"):
        shoal.Graph(nx.to_pandas_adjacency(nx.path_graph("abcd")))


def test_an_id_in_two_spaces_is_two_vertices(read):
    graph = read(":START_ID(Person),:END_ID(Firm),weight:float\n1,1,0.5\n")
    assert answers(graph.shortest_paths(("Person", 1))) == {("Firm", 1): 0.5, ("Person", 1): 0}


def test_gephi_says_whether_edges_are_directed(read):
    rows = "Source,Target,Type\n" + "a,b,Undirected\n" * 300
    assert not read(rows).directed
    assert read(rows.replace("Und", "D")).directed
    assert read(rows.replace("Undirected", "friend")).directed
    assert read(rows, directed=True).directed
    with pytest.raises(InputError, match=r"both 'directed' and 'undirected'.*--undirected"):
        read(rows + "b,c,Directed\n")
    assert not read(rows + "b,c,Directed\n", directed=False).directed


def test_a_line_of_counts_that_may_be_an_edge_is_refused(cases):
    with pytest.raises(InputError, match=r"line 1: `9 4` may be an edge.*--skip-rows 1"):
        shoal.read_graph(cases / "count_line.txt")
    assert edges(shoal.read_graph(cases / "count_line.txt", skip_rows=1)) == [(1, 2), (2, 3), (5, 6), (8, 9)]
    assert shoal.read_graph(cases / "count_line.txt", header=False).edge_count == 5


@pytest.mark.parametrize(
    ("first", "count"),
    [("301 300", 300), ("301 301 300", 300), ("300", 300), ("301 299", 301), ("7 300", 301)],
)
def test_a_line_of_counts_is_skipped_only_if_it_is_true(read, first, count):
    assert read(first + "".join(f"\n{n} {n + 1}" for n in range(1, 301)), "e.txt").edge_count == count


def test_text_that_comes_again_as_an_id_is_no_header(read):
    with pytest.warns(ShoalWarning, match="is read as an edge"):
        assert edges(read("root A\n1 2\n2 3\n3 A\n", "e.txt"))[0] == ("root", "A")


@pytest.mark.parametrize(
    "text", ["a,b\nb,c\n", "left,right\nright,up\n", "id_1,id_2\nid_2,id_3\n", "x1,x2\ny1,y2\n"]
)
def test_ids_that_look_like_a_pair_of_names_are_no_header(read, text):
    with pytest.warns(ShoalWarning, match="is read as an edge"):
        assert read(text).edge_count == 2


def test_numbered_rows_below_a_short_header_are_refused(read):
    text = "from to\n1 7 8\n2 8 9\n3 9 7\n"
    with pytest.raises(InputError, match="--skip-rows 1 and name every column, as in --names row,from,to"):
        read(text, "e.txt")
    assert edges(read(text, "e.txt", skip_rows=1, names=["row", "from", "to"])) == [(7, 8), (8, 9), (9, 7)]


@pytest.mark.parametrize("delimiter", [" ", ",", "\t"])
def test_networkx_attributes_become_columns(tmp_path, delimiter):
    graph = nx.DiGraph([("007", 7, {"weight": np.float64(0.5)}), (7, 8, {"weight": 2, "note": "a, b: {c}"})])
    nx.write_edgelist(graph, tmp_path / "g.txt", delimiter=delimiter)
    assert shoal.read(tmp_path / "g.txt").to_arrow().to_pydict() == {
        "source": ["007", "7"],
        "target": [7, 8],
        "weight": [0.5, 2],
        "note": [None, "a, b: {c}"],
    }
    assert answers(shoal.read_graph(tmp_path / "g.txt").shortest_paths("007")) == {
        "007": 0,
        "7": 0.5,
        "8": 2.5,
    }


@pytest.mark.parametrize("line", ["a b c {}", "1", "1 2 {'a': f()}", "1 2 [3]", "1 2 {'a': b'x'}"])
def test_a_bad_line_of_a_networkx_list_is_named(read, line):
    with pytest.raises(InputError, match="line 2: expected two ids"):
        read(f"0 1 {{}}\n{line}\n", "g.txt")


def test_shortest_paths_never_count_hops_beside_a_column_of_distances(read):
    text = "from,to,id,distance\na,b,1,5\nb,c,2,7\n"
    with pytest.raises(InputError, match=r"one of distance, name it, as in --weight distance"):
        read(text).shortest_paths("a")
    assert answers(read(text, weight="distance").shortest_paths("a"))["c"] == 12
    assert answers(read(text, weight=False).shortest_paths("a"))["c"] == 2
    assert answers(read("from,to,id,label\na,b,1,x\n").shortest_paths("a"))["b"] == 1


def test_vertex_files_of_splink_and_neo4j_need_no_id(read, tmp_path):
    pairs = "source_dataset_l,unique_id_l,source_dataset_r,unique_id_r\nx,1,y,1\n"
    records = {"unique_id": [1, 1, 2], "source_dataset": ["x", "y", "y"]}
    assert read(pairs, vertices=records).vertex_count == 3
    (tmp_path / "nodes.csv").write_text("name,personId:ID,:LABEL\nAnn,a,P\nBob,b,P\nCy,c,P\n")
    assert read(":START_ID,:END_ID\na,b\n", vertices=tmp_path / "nodes.csv").vertex_count == 3


def test_a_matrix_is_offered_no_ends(cases):
    with pytest.raises(InputError, match=r"incidence matrix.*--source and --target") as refusal:
        shoal.read_graph(cases / "incidence.csv")
    assert not offered(refusal.value)


FRIENDS = [tuple(random.Random(seed).sample(range(1, 25), 2)) for seed in range(40)]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("id,user_id,friend_id", lambda at, a, b: (at + 1, a, b)),
        ("tenant_id,user_id,friend_id", lambda at, a, b: (900 + at // 20, a, b)),
        ("id,name,manager_id", None),
        ("person,company,from,to", lambda at, a, b: (a, b, 2000 + at % 9, 2010 + at % 7)),
        ("user,peer,start,end", lambda at, a, b: (a, b, 1700000000 + at, 1700000030 + at)),
        ("id(n),id(r),id(m)", lambda at, a, b: (a, 100 + at, b)),
        ("", lambda at, a, b: (at, a, b)),
        ("", lambda at, a, b: (31220 + at // 2 * 20, a, b)),
        ("", lambda at, a, b: (a, at % 4, b)),
    ],
)
def test_the_right_reading_is_among_those_offered(read, header, row):
    expected = FRIENDS if row else [(at + 100, b) for at, (_, b) in enumerate(FRIENDS)]
    rows = [row(at, a, b) if row else (a, f"n{a}", b) for at, (a, b) in enumerate(expected)]
    text = header + "\n" + "".join(",".join(map(str, it)) + "\n" for it in rows)
    with pytest.raises(InputError, match="cannot tell") as refusal:
        read(text)
    assert expected in [edges(read(text, **ends)) for ends in offered(refusal.value)]


@pytest.mark.parametrize("seed", range(30))
def test_weights_that_are_like_the_ids_by_chance_are_weights(read, seed):
    rng = random.Random(seed)
    size = rng.choice([12, 30, 100])
    graph = [nx.path_graph(size), nx.gnm_random_graph(size, 3 * size, seed), nx.star_graph(size)][seed % 3]
    rows = [(a, b, rng.randint(1, rng.choice([10, 100]))) for a, b in graph.edges]
    assert edges(read("".join(f"{a} {b} {w}\n" for a, b, w in rows))) == list(graph.edges)


def test_made_up_names_that_count_from_zero_are_no_pair():
    rows = [(10, 20, 5), (20, 30, 7), (30, 10, 5)]
    for names in ([0, 1, 2], ["_c0", "_c1", "_c2"], ["f0", "f1", "f2"]):
        assert edges(shoal.Graph(pd.DataFrame(rows, columns=names))) == [row[:2] for row in rows]
    assert edges(shoal.Graph(pd.MultiIndex.from_tuples([(5, 3), (6, 3)]))) == [(5, 3), (6, 3)]


@pytest.mark.parametrize("missing", ["NA", "NULL", "\\N"])
def test_a_mark_for_null_among_integers_is_an_id_with_a_warning(read, missing):
    with pytest.warns(ShoalWarning, match="is one vertex, but all other ids are integers"):
        assert read(f"from,to\n1,2\n3,{missing}\n4,{missing}\n").vertex_count == 5
    assert read(f"from,to\nEU,AS\n3,{missing}\n").vertex_count == 4


def test_positions_above_text_are_the_header_that_pandas_writes(read):
    expected = [(f"u{a}", f"u{b}") for a, b in FRIENDS]
    assert edges(read("0,1\n" + "".join(f"{a},{b}\n" for a, b in expected))) == expected


def test_a_stored_index_stands_first_as_in_its_frame(tmp_path):
    frame = pd.DataFrame(FRIENDS, columns=["user", "friend"])
    for stored in (
        frame.set_index("user"),
        frame.assign(n=5).set_index(["user", "friend"]),
        frame[::-1][::-1],
    ):
        stored.to_parquet(tmp_path / "pairs.parquet", index=True)
        assert edges(shoal.read_graph(tmp_path / "pairs.parquet")) == FRIENDS


def test_the_header_of_splinks_records_is_no_vertex(tmp_path):
    (tmp_path / "pairs.csv").write_text("match_probability,unique_id_l,unique_id_r\n0.9,r1,r2\n")
    (tmp_path / "records.csv").write_text("unique_id,name\nr1,Ash\nr2,Birch\nr3,Cedar\n")
    graph = shoal.read_graph(tmp_path / "pairs.csv", vertices=tmp_path / "records.csv")
    assert graph.vertices.to_arrow().to_pydict() == {
        "id": ["r1", "r2", "r3"],
        "name": ["Ash", "Birch", "Cedar"],
    }
