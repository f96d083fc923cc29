"""`personalized_pagerank`, against linear systems that are solved directly, and against NetworkX."""

import networkx as nx
import numpy as np
import pyarrow as pa
import pytest
from effort import examples
from graphs import ON_DISK, TINY, Sample, samples, setups, under
from hypothesis import given
from hypothesis import strategies as st

import shoal

pytestmark = pytest.mark.filterwarnings("ignore:.*cannot share out the edges")


def exact_ranks(sample, damping, weighted):
    """A row for each start. A walk that cannot go on restarts, which only scales the row."""
    place = {id: place for place, id in enumerate(sorted(sample.vertices))}
    steps = np.zeros((len(place), len(place)))
    for source, target, weight in sample.arcs():
        steps[place[source], place[target]] += weight if weighted else 1
    totals = steps.sum(1, keepdims=True)
    visits = np.linalg.inv(np.eye(len(place)) - damping * steps / np.where(totals, totals, 1))
    return visits / visits.sum(1, keepdims=True)


def found_ranks(sample, **options):
    place = {id: place for place, id in enumerate(sorted(sample.vertices))}
    table = sample.graph().personalized_pagerank(sample.vertices, top=len(place), **options).to_arrow()
    rows = [(place[row["start"]], -row["rank"], place[row["id"]]) for row in table.to_pylist()]
    assert rows == sorted(rows)
    ranks = np.zeros((len(place), len(place)))
    for start, rank, vertex in rows:
        ranks[start, vertex] = -rank
    return ranks


@examples(60)
@given(
    samples(),
    setups,
    st.sampled_from([0, 0.3, 0.85, 0.99]),
    st.sampled_from([0.1, 1e-3, 1e-12]),
    st.booleans(),
)
def test_tolerance_bounds_the_error_of_every_rank(sample, setup, damping, tolerance, weighted):
    with under(setup):
        found = found_ranks(sample, damping=damping, tolerance=tolerance, weighted=weighted)
    assert np.abs(found - exact_ranks(sample, damping, weighted)).max() <= tolerance


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("directed", [True, False])
def test_long_cycles_converge_in_either_order(step, directed):
    sample = Sample(list(range(150)), [(it, (it + step) % 150, 1.0) for it in range(150)], directed)
    assert np.abs(found_ranks(sample, damping=0.95) - exact_ranks(sample, 0.95, False)).max() <= 1e-6


def test_it_agrees_with_pagerank_and_networkx_on_named_weights_and_dead_ends():
    peer = nx.gnm_random_graph(60, 130, seed=2, directed=True)
    for source, target in peer.edges:
        peer.edges[source, target]["weight"] = (source + target) % 4
    graph = shoal.Graph(
        list(peer.edges(data="weight")), vertices=pa.table({"id": list(peer)}), weight="weight"
    )
    for start in (0, 7, 31):
        rows, found = graph.personalized_pagerank(start, tolerance=1e-10).to_arrow(), np.zeros(60)
        found[rows["id"].to_numpy()] = rows["rank"].to_numpy()
        theirs = nx.pagerank(peer, personalization={start: 1}, tol=1e-13, max_iter=1000)
        assert found == pytest.approx(list(theirs.values()), abs=1e-9)
        own = graph.pagerank(personalize=start, tolerance=1e-11).to_arrow()["rank"].to_numpy()
        assert found == pytest.approx(own, abs=1e-9)


def test_a_start_gets_the_same_floats_in_any_company_and_anywhere():
    edges = pa.table(
        list((9000 * np.random.default_rng(0).random((2, 20_000)) ** 3).astype(int)), ["source", "target"]
    )
    alone = pa.concat_tables(
        shoal.Graph(edges).personalized_pagerank(it, top=5).to_arrow() for it in range(11)
    )
    assert alone.num_rows == 55
    for setup in (TINY._replace(sizes=ON_DISK.sizes), ON_DISK, ON_DISK._replace(budget=None, workers=2)):
        with under(setup):
            assert shoal.Graph(edges).personalized_pagerank(range(11), top=5).to_arrow() == alone


def test_the_work_on_a_long_chain_stays_near_the_starts():
    """Visiting the whole chain from each start would take 10^11 steps."""
    ids = np.arange(1_000_000)
    graph = shoal.Graph(pa.table({"source": ids[:-1], "target": ids[1:]}), directed=False)
    rows = graph.personalized_pagerank(ids[100::300], top=1).to_arrow()
    assert rows["id"].to_pylist() == ids[100::300].tolist()
    assert rows["rank"].to_numpy() == pytest.approx(0.15 / np.sqrt(1 - 0.85**2), abs=1e-6)


def test_weights_of_any_size():
    for weight in (5e-324, 1.7e308):
        graph = shoal.Graph([(0, 1, weight), (0, 2, weight)], weight="weight")
        ranks = graph.personalized_pagerank(0, damping=0.5).to_arrow()["rank"].to_pylist()
        assert ranks == pytest.approx([2 / 3, 1 / 6, 1 / 6], abs=1e-6)


def test_unknown_starts_may_be_dropped():
    ranks = shoal.Graph([(1, 2)]).personalized_pagerank([8, 9], invalid="drop")
    assert (ranks.count(), ranks.counters["dropped_starts"]) == (0, 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"starts": 9}, "start is 9, which is not a vertex"),
        ({"starts": {1: 1.0, 2: 0.0}}, r"not a mapping.*pagerank\(personalize="),
        ({"top": 0}, "top must be a whole number of at least 1"),
        ({"damping": 1}, "damping must be at least 0 and below 1"),
        ({"tolerance": float("nan")}, "tolerance must be a number above 0"),
        ({"tolerance": 1e-15}, "tolerance must be at least 1e-12"),
        ({"weighted": True}, "has the weight -1"),
    ],
)
def test_wrong_arguments(options, message):
    with pytest.raises(shoal.InputError, match=message):
        shoal.Graph([(1, 2, -1.0)]).personalized_pagerank(**{"starts": 1} | options)


def test_a_mapping_may_be_one_id_of_several_parts():
    graph = shoal.Graph([(1, 2)], kinds=("user", "item"))
    start = graph.vertices.to_arrow()["id"][0].as_py()
    assert graph.personalized_pagerank(start).to_arrow()["start"].to_pylist() == [start]
    with pytest.raises(shoal.InputError, match="not a mapping"):
        graph.personalized_pagerank({("user", 1): 1.0})
