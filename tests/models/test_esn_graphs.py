import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mgrc_hw.models.esn import clustered_graph, composite_graph, random_graph


def degrees(graph):
    return np.array([degree for _, degree in graph.degree])


def tail_exponent(graph, least=6):
    """The maximum-likelihood exponent of a power law, after Clauset, Shalizi and Newman."""
    tail = degrees(graph)[degrees(graph) >= least]
    return 1 + len(tail) / np.log(tail / (least - 0.5)).sum()


def test_a_random_graph_has_poisson_degrees_and_no_clusters(rng):
    graph = random_graph(1000, 6, rng)
    fed = np.array([degree for _, degree in graph.in_degree])
    assert (fed.mean(), fed.var()) == pytest.approx((6, 6), rel=0.15)
    assert nx.average_clustering(graph) < 0.02


def test_the_composite_graph_has_groups_of_both_kinds_joined_by_one_clique(rng):
    graph = composite_graph(803, 6, groups=2, scale_free_groups=1, rng=rng)
    scale_free, small_world = graph.subgraph(range(401)), graph.subgraph(range(401, 803))
    assert tail_exponent(scale_free) == pytest.approx(3, abs=0.5)
    # A ring of degree 6 has 0.6, and each triangle survives three chances of rewiring.
    assert nx.average_clustering(small_world) == pytest.approx(0.6 * 0.9**3, abs=0.04)
    assert degrees(small_world).max() <= 10
    assert nx.average_shortest_path_length(small_world) < 6  # The ring's is 34.
    five = composite_graph(100, 6, groups=5, scale_free_groups=2, rng=rng)
    bridges = [edge for edge in five.edges if edge[0] // 20 != edge[1] // 20]
    assert (len(bridges), len(np.unique(bridges))) == (10, 5)


@pytest.mark.parametrize(
    "grow",
    [lambda rng: composite_graph(400, 6, 4, 2, rng), lambda rng: clustered_graph(400, 6, rng)],
    ids=["CESN", "SHESN"],
)
def test_grown_graphs_are_small_worlds_with_hubs(grow, rng):
    graph = grow(rng)
    assert nx.average_clustering(graph) > 15 * 6 / 400
    assert nx.average_shortest_path_length(graph) < 2.2 * np.log(400) / np.log(6)
    assert degrees(graph).max() > 4 * degrees(graph).mean()


def test_the_clustered_graph_is_scale_free(rng):
    assert 2 < tail_exponent(clustered_graph(600, 6, rng)) < 3.2


@given(st.integers(8, 40), st.floats(0, 40), st.integers(0, 4))
def test_grown_graphs_hold_every_neuron_at_any_density(nodes, degree, scale_free):
    rng = np.random.default_rng(nodes)
    for graph in (
        composite_graph(nodes, degree, 4, scale_free, rng),
        clustered_graph(nodes, degree, rng),
    ):
        assert sorted(graph) == list(range(nodes))
        assert degrees(graph).min() > 0
