"""Components, forests and triangles on shards: their answers, their rounds, and what each worker gets."""

import networkx as nx
import numpy as np
import pytest
from graphs import Setup, answers, under

import shoal
from shoal.graph.primitives import intersect, random_access, sharded_forest
from shoal.graph.tuning import Tuning
from shoal.runtime.group.communicator import Communicator

#: The budget keeps it off the disk, where a shuffle takes more rounds.
FIVE = Setup(1, Tuning(small_graph_edges=0), 10**9, workers=5)


def chain(count, *, scatters_ids):
    """Its edges come in any order, so every worker has short pieces of it."""
    draw = np.random.default_rng(0)
    ids, order = draw.permutation(count) if scatters_ids else np.arange(count), draw.permutation(count - 1)
    return {"source": ids[order], "target": ids[order + 1]}


def recorded(monkeypatch, owner, name, measure):
    """A list that gets `measure(result, *arguments)` for each call."""
    found, function = [], getattr(owner, name)

    def recording(*arguments):
        found.append(measure(result := function(*arguments), *arguments))
        return result

    monkeypatch.setattr(owner, name, recording)
    return found


@pytest.mark.parametrize("scatters_ids", [False, True])
@pytest.mark.parametrize("count", [200, 50_000])
def test_the_collectives_for_a_chain_grow_with_its_logarithm(count, scatters_ids, monkeypatch):
    with under(FIVE):
        graph = shoal.Graph(chain(count, scatters_ids=scatters_ids))
        ranks = recorded(monkeypatch, Communicator, "all_to_all", lambda _, group, __: group.rank)
        assert set(answers(graph.components()).values()) == {0}
    assert ranks.count(0) <= 6 * np.log2(count)


@pytest.mark.parametrize("shape", ["hub first", "hub last", "path"])
def test_workers_merge_only_the_trees_that_meet(shape, monkeypatch):
    others = np.arange(1, 20_000)
    ends = {"hub first": 0 * others, "hub last": 0 * others + 20_000, "path": others - 1}[shape]
    links = recorded(monkeypatch, sharded_forest, "roots_of", lambda _, __, ends: len(ends) // 2)
    with under(FIVE):
        labels = answers(shoal.Graph({"source": ends, "target": others}).components())
    assert set(labels.values()) == {min(labels)} and sum(links) == (0 if shape == "hub first" else 4)


@pytest.mark.parametrize("first_index", [0, 2**32 - 1000])
def test_scattered_clusters_agree_with_networkx(first_index, monkeypatch):
    monkeypatch.setattr(sharded_forest, "_MOST_ROWS", 300)
    draw = np.random.default_rng(1)
    edges = np.c_[draw.integers(0, 3000, (2500, 2)), draw.permutation(2500)].tolist()
    (peer := nx.MultiGraph()).add_weighted_edges_from(edges)
    sharded = FIVE._replace(sizes=FIVE.sizes._replace(first_index=first_index))
    with under(sharded):
        graph = shoal.Graph(dict(zip(["source", "target", "weight"], np.transpose(edges), strict=True)))
        labels, forest = answers(graph.components()), graph.minimum_spanning_forest().edges.to_arrow()
    assert labels == {vertex: min(part) for part in nx.connected_components(peer) for vertex in part}
    expected = [data["weight"] for *_, data in nx.minimum_spanning_edges(peer)]
    assert sorted(forest["weight"].to_pylist()) == sorted(expected)


def test_triangles_see_the_rows_of_other_workers_in_batches(monkeypatch):
    peer = nx.gnm_random_graph(200, 4000, seed=0)
    batches = recorded(monkeypatch, intersect._OthersRows, "fetch", lambda rows, *_: len(rows.neighbors))
    with under(FIVE._replace(sizes=Tuning(block_size=100))):
        graph = shoal.Graph(dict(zip(["source", "target"], np.transpose(peer.edges), strict=True)))
        assert answers(graph.triangles()) == nx.triangles(peer)
    assert 0 < max(batches) < 4000 / 5


def test_the_search_for_strong_components_holds_only_the_vertices_that_are_left(monkeypatch):
    held = recorded(monkeypatch, random_access, "localise", lambda found, _: len(found[1]))
    with under(FIVE._replace(sizes=Tuning())):
        graph = shoal.Graph({"source": [7, 900, 5], "target": [900, 7, 7]}, vertices={"id": range(1000)})
        assert answers(graph.strong_components()) == {id: id for id in range(1000)} | {900: 7}
    assert held == [3] * 5


def test_a_graph_with_too_many_vertices_for_one_machine_is_not_copied(monkeypatch):
    monkeypatch.setattr(random_access, "MAX_VERTICES", 9)
    with under(FIVE), pytest.raises(shoal.InputError, match=r"communities needs the whole graph.*has 10\b"):
        shoal.Graph(chain(10, scatters_ids=False)).communities()
