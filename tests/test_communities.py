"""Communities of large graphs, the top of their tree, and graphs of points."""

import pickle

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster import hierarchy
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs, make_moons

import mmfcli
from mmfcli import Kernel, OptionError, cluster, gallery, knn_graph
from mmfcli.clustering.hierarchy import Rule, merge_greedily
from mmfcli.clustering.local import moves
from mmfcli.clustering.local.graph import ClusterGraph
from mmfcli.matrices.kernels.nearest import nearest_others
from mmfcli.matrices.kernels.neighbour_graphs import sampled_kernel
from tests.support import KARATE


def modularity(a, labels, resolution=1):
    groups = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    return nx.community.modularity(nx.from_scipy_sparse_array(a), groups, resolution=resolution)


def planted(rng, n, size, inside, outside):
    """Groups of `size`; each node starts so many edges within its group, and so many to anywhere."""
    starts = np.repeat(np.arange(n), inside + outside).reshape(n, -1)
    ends = rng.integers(n, size=starts.shape)
    ends[:, :inside] = starts[:, :inside] // size * size + ends[:, :inside] % size
    a = sp.csr_array(((starts != ends).ravel() * 1.0, (starts.ravel(), ends.ravel())), (n, n))
    return sp.csr_array(a + a.T), np.arange(n) // size


@pytest.fixture
def batches(monkeypatch):
    monkeypatch.setattr(moves, "PARALLEL_EDGES", 2000)
    monkeypatch.setattr("mmfcli.runtime.threads.GRAIN", 500)


def test_mixed_communities_are_found_at_any_thread_count(rng, batches):
    a, truth = planted(rng, 6000, 200, inside=6, outside=7)
    alone, together = (cluster(a, truth=truth, threads=threads) for threads in (1, 3))
    np.testing.assert_equal(alone.labels, together.labels)
    assert alone.has_structure
    assert alone.modularity >= 0.995 * modularity(a, truth)
    assert alone.agreement.ami > 0.95
    assert alone.modularity == pytest.approx(modularity(a, alone.labels))
    assert cluster(a, 30, truth=truth).agreement.ami > 0.95


@pytest.mark.parametrize("resolution", [0.3, 1, 4])
def test_connected_communities_as_good_as_louvains(batches, resolution):
    a = gallery.hubs(3000, degree=4)
    labels = cluster(a, resolution=resolution).labels
    graph = nx.from_scipy_sparse_array(a)
    rival = nx.community.louvain_communities(graph, resolution=resolution, seed=0)
    assert modularity(a, labels, resolution) >= nx.community.modularity(graph, rival, resolution=resolution)
    assert all(connected_components(a[labels == c][:, labels == c])[0] == 1 for c in range(labels.max() + 1))


def test_the_resolution_goes_from_one_cluster_to_single_nodes(cli):
    cli("factorize", KARATE, "--objective", "smooth", "-o", "f.h5")
    for file in (KARATE, "f.h5"):
        counts = [cli("cluster", file, "--resolution", resolution)["clusters"] for resolution in (0.01, 1, 3, 1000)]
        assert 1 == counts[0] < counts[1] < counts[2] < counts[3] == 34
    assert "--resolution" in cli.refusal("cluster", KARATE, "--resolution", 2, "--clusters", 3, status=2)
    with pytest.raises(OptionError, match="positive"):
        cluster(np.ones((3, 3)), resolution=np.nan)


@given(st.integers(0, 10**6), st.integers(2, 14), st.sampled_from([Rule(2, 0.05), Rule(1, 0.0)]))
def test_the_strongest_pair_of_clusters_merges_first(seed, n, rule):
    rng = np.random.default_rng(seed)
    ties = np.triu(rng.random((n, n)) * (rng.random((n, n)) < 0.3), 1)
    graph = ClusterGraph.of(sp.csr_array(ties + ties.T))._replace(volumes=rng.random(n))
    ties, volumes, left = graph.as_matrix().toarray(), graph.volumes.copy(), list(range(n))
    for (leaving, staying), tie in zip(*merge_greedily(graph, rule), strict=True):
        products = np.outer(volumes, volumes)
        strengths = (ties + rule.background * products) / products**rule.balance
        assert strengths[leaving, staying] == pytest.approx(max(strengths[i, j] for i in left for j in left if i != j))
        assert tie == pytest.approx(ties[leaving, staying])
        ties[staying] += ties[leaving]
        ties[:, staying] += ties[:, leaving]
        volumes[staying] += volumes[leaving]
        left.remove(leaving)


@pytest.mark.parametrize("count", [2, 4, 8])
def test_crumbs_do_not_take_the_top_of_the_tree(count):
    a = sp.block_diag([gallery.hierarchical(2048, depth=4)[0], *[1 - np.eye(3)] * 40, np.zeros((9, 9))], "csr")
    a = sp.csr_array(a)
    found = cluster(a)
    cut = hierarchy.fcluster(found.linkage, count, "maxclust")
    assert modularity(a, cut) >= 0.95 * cluster(a, count).modularity
    assert len(set(zip(cut, hierarchy.fcluster(found.outline, count, "maxclust"), strict=True))) == count


def test_the_tree_is_built_on_demand_from_the_graph_as_it_was(monkeypatch):
    a = gallery.hierarchical(256)[0]
    expected = cluster(a).linkage
    with monkeypatch.context() as patch:
        patch.delattr("mmfcli.clustering.result.tree_around")
        found = cluster(a)
    a.data[:] = a.indices[:] = 0
    np.testing.assert_equal(pickle.loads(pickle.dumps(found)).linkage, expected)


@pytest.mark.parametrize("options", [[], ["--clusters", 3]])
@pytest.mark.parametrize(
    ("n", "degree", "weighted"), [(60, 3, False), (2000, 2, False), (8000, 5, False), (900, 8, True)]
)
def test_a_random_graph_has_no_structure(cli, rng, options, n, degree, weighted):
    a = planted(rng, n, n, 0, degree)[0]
    if weighted:
        a.data = rng.exponential(size=a.nnz) ** 2
        a += a.T
    sp.save_npz("a.npz", a)
    report = cli("cluster", "a.npz", *options)
    assert report["has_structure"] is False
    assert report["chance_modularity"] == pytest.approx(report["modularity"], rel=0.25)
    assert "No structure" in report["notes"][0]
    assert cli("cluster", KARATE, *options)["has_structure"] is True


@pytest.mark.parametrize(("dimensions", "spread"), [(2, 1), (40, 1), (40, 1e-4), (40, 1e-9)])
def test_nearest_others_however_tight_the_clouds(rng, dimensions, spread):
    x = spread * rng.standard_normal((1500, dimensions)) + rng.integers(3, size=(1500, 1))
    distances = cdist(x, x) + np.diag(np.full(1500, np.inf))
    np.testing.assert_allclose(np.sort(nearest_others(x, 7)[1]) ** 0.5, np.sort(distances)[:, :7], rtol=1e-3)


def test_the_graph_of_nearest_neighbours(rng):
    x = rng.standard_normal((200, 3))
    distances = cdist(x, x) + np.diag(np.full(200, np.inf))
    nearest = np.sort(distances)[:, :6]
    one_way = np.exp(-((distances / nearest.mean(axis=1, keepdims=True)) ** 2)) * (distances <= nearest[:, -1:])
    for scale in (1, 1e200):
        np.testing.assert_allclose(knn_graph(scale * x, 6).toarray(), one_way + one_way.T)
    twins = knn_graph(np.repeat(x[:4], 50, axis=0))
    assert not twins.diagonal().any()
    assert cluster(twins, 4, truth=np.arange(200) // 50).agreement.ami == 1


@pytest.mark.parametrize(
    ("save", "words"),
    [
        (lambda x: np.save("x.npy", x) or "x.npy", []),
        (lambda x: np.savetxt("x.txt", x) or "x.txt", []),
        (lambda x: pd.DataFrame(x, columns=["a", "b"]).to_csv("x.csv") or "x.csv", []),
        (lambda x: pd.DataFrame(x, columns=["a", "b"]).assign(c="d").to_csv("x.csv") or "x.csv", ["--use", "a,b"]),
        (lambda x: np.savetxt("x.csv", np.tile(x * 99, 4), "%d", ",") or "x.csv", []),
    ],
)
def test_a_table_of_points_is_clustered_by_its_neighbours(cli, save, words):
    x, truth = make_moons(400, noise=0.05, random_state=0)
    np.save("truth.npy", truth)
    report = cli("cluster", save(x), *words, "--clusters", 2, "--truth", "truth.npy")
    assert (report["agreement"]["ami"], report["input"]["as"]) == (1, "knn")
    assert "taken as points" in report["notes"][0]
    assert cluster(x, 2, truth=truth).agreement.ami == 1


@pytest.mark.parametrize("content", ["1 2 0.5 9\n2 3 0.1 8\n3 1 0.2 7\n", "0 0.5\n0.5 0\n"])
def test_doubtful_edges_are_not_taken_for_points(cli, tmp_path, content):
    (tmp_path / "a.txt").write_text(content)
    assert "not clearly an edge list" in cli.refusal("cluster", "a.txt")


def test_the_graph_of_points_serves_other_commands(cli, rng):
    np.save("x.npy", x := rng.random((120, 2)))
    for words, expected in (("knn", knn_graph(x, 5)), ("laplacian", mmfcli.laplacian(knn_graph(x, 5)))):
        cli("factorize", "x.npy", "--as", words, "--neighbors", 5, "-o", "f.h5")
        assert mmfcli.verify(mmfcli.load("f.h5"), expected).same_matrix
        assert cli("reconstruct", "f.h5", "--against", "x.npy")["same_matrix"]
    assert "--neighbors" in cli.refusal("cluster", "x.npy", "--as", "rbf", "--neighbors", 5, status=2)
    assert "--neighbors" in cli.refusal("cluster", "x.npy", "--neighbors", 120)


@pytest.mark.parametrize("bandwidth", [0.01, 0.1, 1.0])
def test_a_sample_of_a_kernel_keeps_its_cuts(rng, bandwidth):
    x = rng.random((3000, 2))
    kernel = Kernel(x, "rbf", bandwidth)
    exact, sample = kernel.toarray() - np.eye(3000), sampled_kernel(kernel, rng).matrix
    left = x[:, 0] < 0.4
    assert sample.nnz < 100 * 3000
    assert sample.sum() == pytest.approx(exact.sum(), rel=0.03)
    assert left @ sample @ ~left == pytest.approx(left @ exact @ ~left, rel=0.1)


@pytest.mark.parametrize(("bandwidth", "count"), [(None, None), (None, 3), (0.1, 3)])
def test_a_large_kernel_is_clustered_without_being_formed(monkeypatch, bandwidth, count):
    x, truth = make_blobs(5200, centers=[[0, 0], [10, 0], [0, 10]], random_state=0)
    kernel = Kernel(x, "rbf", bandwidth)
    weights = kernel.toarray() - np.eye(5200)
    monkeypatch.setattr(kernel, "require_memory", pytest.fail)
    found = cluster(kernel, count, truth=truth, memberships=True)
    members = np.eye(len(found.sizes))[found.labels]
    between = members.T @ weights @ members / weights.sum()
    assert found.estimated and found.has_structure
    assert found.agreement.ari > 0.98
    assert found.modularity == pytest.approx(between.trace() - np.square(between.sum(axis=1)).sum(), abs=0.01)
    assert hierarchy.is_valid_linkage(found.linkage)
    assert np.mean(found.memberships.argmax(axis=1) == found.labels) > 0.99
    assert mmfcli.plot(found, kernel).axes


@pytest.mark.parametrize("seed", range(4))
def test_chance_is_that_of_simple_graphs(seed):
    assert 0.28 < cluster(mmfcli.read(KARATE), seed=seed).chance_modularity < 0.37
    assert cluster(nx.star_graph(30), seed=seed).chance_modularity == pytest.approx(0)
    assert cluster(1 + np.kron(np.eye(3), np.full((20, 20), 0.2)), seed=seed).has_structure


def test_named_columns_of_integers_are_said_to_be_edges(cli, rng):
    pd.DataFrame(rng.integers(99, size=(600, 2)), columns=["age", "score"]).to_csv("t.csv", index=False)
    assert "--as knn" in cli("cluster", "t.csv")["notes"][0]


def test_the_samples_of_a_kernel_are_no_communities(rng):
    x = rng.random((20_000, 1))
    labels = cluster(Kernel(x, "rbf", 0.001)).labels
    assert np.count_nonzero(np.diff(labels[np.argsort(x[:, 0])])) < 0.02 * len(x)


def test_the_plot_numbers_its_clusters_and_keeps_neighbours_apart():
    a = gallery.hierarchical(1024, depth=5)[0]
    found = cluster(a, 25)
    picture = mmfcli.plot(found, a).axes[1]
    colours = [line.get_color() for line in picture.lines]
    assert all(len(set(colours[first : first + 5])) == 5 for first in range(20))
    numbers = {label.get_text() for label in picture.child_axes[0].get_yticklabels()}
    assert numbers == {str(label) for label, size in enumerate(found.sizes) if size >= 1024 / 60}
