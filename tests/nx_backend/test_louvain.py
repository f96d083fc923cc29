"""`louvain_communities` is answered by the Leiden method, where that keeps NetworkX's promises."""

import networkx as nx
import pytest

pytestmark = pytest.mark.filterwarnings("ignore:Note. conversions")
louvain = nx.community.louvain_communities


@pytest.mark.parametrize("options", [{}, {"weight": None}, {"resolution": 0.5}, {"resolution": 2}])
@pytest.mark.parametrize("kind", [nx.Graph, nx.MultiGraph])
def test_the_partition_repeats_and_is_as_good_as_networkx_own(kind, options):
    graph = kind(nx.les_miserables_graph())
    graph.add_edges_from([("Valjean", "Valjean"), ("Valjean", "Javert")], weight=9)
    graph.add_node("alone")
    ours, theirs = (louvain(graph, seed=1, backend=it, **options) for it in ("shoal", "networkx"))
    assert nx.community.is_partition(graph, ours)
    assert ours == louvain(graph, seed=1, backend="shoal", **options)
    measures = [nx.community.modularity(graph, it, **options) for it in (ours, theirs)]
    assert measures[0] > 0.99 * measures[1]


@pytest.mark.parametrize(
    ("kind", "options"), [(nx.DiGraph, {}), (nx.Graph, {"max_level": 1}), (nx.Graph, {"threshold": 0.1})]
)
def test_what_leiden_would_answer_differently_is_declined(kind, options):
    with pytest.raises(NotImplementedError):
        louvain(nx.path_graph(5, kind), backend="shoal", **options)
