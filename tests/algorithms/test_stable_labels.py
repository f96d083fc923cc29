"""`components(previous=...)`, against a sequential reference and over many days."""

import random
import uuid
from collections import Counter, defaultdict

import networkx as nx
import pyarrow as pa
import pytest
from graphs import TINY, Setup, under

import shoal
from shoal.graph.tuning import Tuning

pytestmark = pytest.mark.filterwarnings("ignore:.*count as removed")

PLAIN = Setup(2, Tuning())
SETUPS = {
    "memory": PLAIN,
    "disk": TINY._replace(budget=2000),
    "cluster": Setup(1, Tuning(first_index=2**32 - 3), workers=3),
}
IDS = {
    "integer": lambda number: number - 5,
    "text": lambda number: f"record {number}",
    "code": lambda number: f"{number:03}" if number % 2 else str(number),
    "formula": lambda number: f"=f({number})",
    "compound": lambda number: {"file": "ab"[number % 2], "row": number // 2},
    "kinded": lambda number: {"kind": "ab"[number % 2], "id": f"{number // 2:02}"},
    "uuid": lambda number: uuid.UUID(int=number * 7**40),
    "bytes": lambda number: bytes([number, 255]),
}


def plain(value):
    return tuple(value.values()) if isinstance(value, dict) else value


def labels_of(table):
    return {plain(row["id"]): plain(row[table.columns[1]]) for row in table.to_arrow().to_pylist()}


def changes_of(result):
    return [tuple(map(plain, row.values())) for row in result.changes.to_arrow().to_pylist()]


def graph_of(vertices, edges, name):
    ids = pa.array([name(vertex) for vertex in vertices])
    ends = [pa.array([name(edge[end]) for edge in edges], ids.type) for end in range(2)]
    return shoal.Graph(pa.table(ends, ["source", "target"]), vertices=pa.table({"id": ids}))


def days(seed, count):
    """Each day's records and pairs."""
    chance, vertices, edges = random.Random(seed), set(range(10, 30)), []
    for _ in range(count):
        vertices = {vertex for vertex in vertices if chance.random() < 0.85} | {*chance.sample(range(40), 5)}
        edges = [edge for edge in edges if set(edge) <= vertices and chance.random() < 0.7]
        edges += [tuple(chance.sample(sorted(vertices), 2)) for _ in range(6)]
        yield sorted(vertices), edges


def clusters_of(vertices, edges, name):
    graph = nx.Graph(edges)
    graph.add_nodes_from(vertices)
    return sorted(sorted(plain(name(vertex)) for vertex in part) for part in nx.connected_components(graph))


def check(result, clusters, old, *, ids_are_labels=True):
    """Compare with the rule as the manual states it. An invented label need only be unused."""
    new, held = labels_of(result), set(old.values())
    votes = [Counter(old[id] for id in cluster if id in old) for cluster in clusters]
    kept, changes = set(), []
    for cluster, own in zip(clusters, votes, strict=True):
        (label,) = {new[id] for id in cluster}
        preferred = min(own, key=lambda label, own=own: (-own[label], label), default=None)
        if own and preferred not in kept and own[preferred] == max(other[preferred] for other in votes):
            assert label == preferred
            kept.add(label)
        elif free := [id for id in cluster if id not in held and ids_are_labels]:
            assert label == free[0]
        else:
            assert label not in {*held, *old, *new}
        changes += [(other, label, own[other]) for other in sorted(own) if other != label]
        if label not in held and len(cluster) > own.total():
            changes.append((None, label, len(cluster) - own.total()))
    left = Counter(label for id, label in old.items() if id not in new and label not in kept)
    assert changes_of(result) == changes + [(label, None, left[label]) for label in sorted(left)]
    assert len(set(new.values())) == len(clusters)
    before = defaultdict(list)
    for id in sorted(old):
        before[old[id]].append(id)
    assert all(new[ids[0]] == label for label, ids in before.items() if ids in clusters)
    return new


@pytest.mark.parametrize("ids", IDS)
def test_labels_follow_the_rule_day_after_day(ids):
    name, result, old = IDS[ids], {"id": [], "component": []}, {}
    for vertices, edges in days(ids, 15):
        result = graph_of(vertices, edges, name).components(previous=result)
        old = check(result, clusters_of(vertices, edges, name), old)


@pytest.mark.parametrize("setup", ["disk", "cluster"])
@pytest.mark.parametrize("ids", ["integer", "text", "compound"])
def test_the_answer_is_the_same_everywhere(ids, setup):
    def run(setup):
        result, answers = None, []
        with under(setup):
            for vertices, edges in days(1, 4):
                result = graph_of(vertices, edges, IDS[ids]).components(previous=result)
                answers.append((labels_of(result), result.changes and changes_of(result)))
        return answers

    assert run(SETUPS[setup]) == run(PLAIN)


@pytest.mark.filterwarnings("ignore:.*apostrophe")
@pytest.mark.parametrize("ids", IDS)
@pytest.mark.parametrize("form", ["csv", "jsonl", "flat.csv"])
def test_each_answer_can_replace_the_file_before_it(ids, form, tmp_path):
    path, old = tmp_path / f"clusters.{form}", None
    for vertices, edges in days(2, 4):
        result = graph_of(vertices, edges, IDS[ids]).components(previous=old and shoal.read(path))
        old = check(result, clusters_of(vertices, edges, IDS[ids]), old) if old else labels_of(result)
        (result.flatten() if form == "flat.csv" else result).write(path)


@pytest.mark.parametrize("setup", SETUPS)
@pytest.mark.parametrize("label", [int, "C-{}".format])
def test_the_users_own_labels_in_any_order_with_nulls_and_repeats(label, setup):
    chance, name = random.Random(3), IDS["text"]
    for vertices, edges in days(3, 3):
        old = {name(vertex): label(chance.randrange(9)) for vertex in chance.sample(range(40), 25)}
        rows = [*old.items(), *list(old.items())[:9], *((name(vertex), None) for vertex in range(0, 40, 3))]
        chance.shuffle(rows)
        with under(SETUPS[setup]):
            previous = [{"id": id, "component": label} for id, label in rows]
            result = graph_of(vertices, edges, name).components(previous=previous)
            check(result, clusters_of(vertices, edges, name), old, ids_are_labels=label is not int)


@pytest.mark.parametrize("ids", ["integer", "text"])
def test_a_table_that_is_partly_sorted_and_mostly_settled(ids):
    chance, name = random.Random(4), IDS[ids]
    for vertices, edges in days(4, 25):
        clusters = clusters_of(vertices, edges, name)
        old = {id: cluster[0] for cluster in clusters for id in cluster}
        old |= {name(chance.randrange(40)): name(chance.randrange(40)) for _ in range(3)}
        rows = sorted(old.items()) + chance.sample(sorted(old.items()), 3)
        rows.append(rows.pop(chance.randrange(len(rows))))
        batches = pa.table([*zip(*rows, strict=True)], ["id", "component"]).to_batches(9)
        result = graph_of(vertices, edges, name).components(previous=pa.Table.from_batches(batches))
        check(result, clusters, old)


def relabelled(edges, old, **options):
    previous = {"id": list(old), "component": list(old.values())}
    return shoal.Graph(edges).components(previous=previous, **options)


def test_a_label_is_retired_if_its_largest_part_joins_a_larger_cluster():
    old = dict(zip("abcxyz", "aaaxxx", strict=True))
    result = relabelled([("a", "a"), ("b", "c"), ("c", "x"), ("x", "y"), ("y", "z")], old)
    assert changes_of(result) == [("a", "a#2", 1), ("a", "x", 2)]


def test_an_invented_label_avoids_every_id_and_label():
    old = {"a": "a", "b": "a", "c": "a", "a#3": "a#4"}
    assert labels_of(relabelled([("a", "a"), ("b", "c"), ("a#2", "b")], old))["a"] == "a#5"
    assert labels_of(relabelled([(1, 1), (2, 3), (-1, 2)], {1: 1, 2: 1, 3: 1}))[1] == -2
    assert labels_of(relabelled([("a", "a"), ("b", "b")], {"a": 2**63 - 1}))["b"] == -(2**63)


def test_labels_of_another_type_than_the_ids():
    assert labels_of(relabelled([(1, 2), (3, 4), (5, 5)], {1: "3", 5: "x"})) == {
        1: "3",
        2: "3",
        3: "4",
        4: "4",
        5: "x",
    }
    assert labels_of(relabelled([("a", "b"), ("c", "d")], {"a": 4.0, "c": float("nan")})) == {
        "a": 4,
        "b": 4,
        "c": 5,
        "d": 5,
    }


@pytest.mark.parametrize(
    ("ids", "rows", "expected"),
    [
        ((1, 2, 3), "1,3\n2,\n,2", [3, -1, -2]),
        ("abc", f"a,{2**64 - 9}\n,3", [2**64 - 9, 2**64 - 8, 2**64 - 7]),
        ("abc", "a,a\nb,\n,b", ["a", "b#2", "c"]),
    ],
)
def test_gaps_and_numbers_in_csv(ids, rows, expected, tmp_path):
    (tmp_path / "old.csv").write_text(f"id,component\n{rows}\n")
    result = shoal.Graph([(id, id) for id in ids]).components(previous=shoal.read(tmp_path / "old.csv"))
    assert list(labels_of(result).values()) == expected


@pytest.mark.parametrize("setup", ["memory", "cluster"])
def test_a_column_of_nulls_gets_a_warning(setup):
    with under(SETUPS[setup]), pytest.warns(shoal.ShoalWarning, match="has only nulls"):
        assert labels_of(relabelled([("a", "b")], {"b": None})) == {"a": "a", "b": "a"}


def test_ids_may_turn_from_integers_to_text_and_back():
    monday = shoal.Graph([(7, 8), (9, 10)]).components()
    tuesday = shoal.Graph([("7", "8"), ("10", "9"), ("007", "11")]).components(previous=monday)
    assert labels_of(tuesday) == {"007": "007", "10": "9", "11": "007", "7": "7", "8": "7", "9": "9"}
    wednesday = shoal.Graph([(7, 8), (11, 12)]).components(previous=tuesday)
    assert labels_of(wednesday) == {7: "7", 8: "7", 11: "007", 12: "007"}


def test_it_combines_with_a_threshold_and_constraints():
    edges = [("a", "b", 0.99), ("b", "c", 0.95), ("c", "d", 0.5)]
    yesterday = shoal.Graph(edges[1:]).components(thresholds=0.8)
    result = shoal.Graph(edges).components(thresholds=0.9, apart=[("a", "c")], previous=yesterday)
    assert result.columns == ["id", "component_0_9"]
    assert labels_of(result) == {"a": "b", "b": "b", "c": "c", "d": "d"}


def test_an_empty_graph_retires_every_label():
    graph = shoal.Graph([("a", "b")])
    with pytest.warns(shoal.ShoalWarning, match="2 ids .* count as removed"):
        result = graph.subgraph(vertices="false").components(previous=graph.components())
    assert (labels_of(result), changes_of(result)) == ({}, [("a", None, 2)])


@pytest.mark.parametrize("setup", ["memory", "cluster"])
@pytest.mark.parametrize(
    ("previous", "message"),
    [
        (
            {"id": ["a", "b", "b"], "component": ["a", "a", "z"]},
            "id 'b' with the label 'a', and also with 'z'",
        ),
        ({"id": ["a", "q", "q"], "component": [1, 2, 3]}, "id 'q' with the label 2, and also with 3"),
        ({"id": [7], "component": [7]}, "its first id is '7', and the graph's is 'a'"),
        ({"id": [None], "component": ["a"]}, "its first id is None"),
        ({"id": ["a"], "name": ["Ann"]}, "needs a column component"),
        ({"id": ["a"], "component_0_5": ["a"], "component_0_9": ["a"]}, "needs a column component"),
        ({"key": ["a"], "component": ["a"]}, "needs a column id"),
        ({"id": ["a"], "component": [0.5]}, "not exact 64-bit integers"),
    ],
)
def test_a_table_that_cannot_be_meant_is_refused(previous, message, setup):
    with under(SETUPS[setup]), pytest.raises(shoal.InputError, match=message):
        shoal.Graph([("a", "b")]).components(previous=previous)


def test_several_thresholds_are_refused():
    with pytest.raises(shoal.InputError, match="one threshold"):
        relabelled([("a", "b", 1.0)], {"a": "a"}, thresholds=[0.5, 0.9])
