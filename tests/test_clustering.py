"""Communities and hierarchies."""

import re
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist
from sklearn import metrics

import mmfcli
from mmfcli import Kernel, MMFError, cluster, factorize, gallery
from mmfcli.clustering.linkage import newick
from mmfcli.clustering.metrics import agreement
from mmfcli.matrices.graphs import without_diagonal
from tests.support import KARATE, cliques, dense, matrices, operator_of, path, random_symmetric, star

PLANTED, TRUTH = gallery.hierarchical(400, depth=2, mixing=0.25)


def same(found, known):
    return metrics.adjusted_rand_score(known, found)


@pytest.mark.parametrize("from_factors", [False, True])
@given(a=matrices, count=st.none() | st.integers(1, 45))
@settings(max_examples=60)
def test_any_graph_gets_a_valid_result(from_factors, a, count):
    w, n = dense(without_diagonal(abs(a))), a.shape[0]
    count = count and min(count, n)
    found = cluster(factorize(w, objective="smooth", kind="graph") if from_factors else w, count, kind="graph")
    assert found.sizes.tolist() == sorted(np.bincount(found.labels), reverse=True)
    assert found.sizes.min() > 0
    assert count in (None, len(found.sizes))
    if n > 1:
        assert hierarchy.is_valid_linkage(found.linkage)
        assert hierarchy.is_monotonic(found.linkage)
        assert np.isfinite(found.linkage).all()
    if n > 1 and not from_factors:
        assert same(hierarchy.cut_tree(found.linkage, len(found.sizes)).ravel(), found.labels) == 1
    if found.estimated:
        assert from_factors
        return
    indicators = np.eye(len(found.sizes))[found.labels]
    between = indicators.T @ w @ indicators / (w.sum() or 1)
    volumes = between.sum(axis=1)
    assert found.modularity == pytest.approx(between.trace() - volumes @ volumes, abs=1e-12)
    smaller = np.minimum(volumes, 1 - volumes)
    np.testing.assert_allclose(np.nan_to_num(found.conductances) * smaller, volumes - between.diagonal(), atol=1e-12)


@pytest.mark.parametrize("kind", ["adjacency", "laplacian", "normalized-laplacian", "diffusion"])
def test_planted_communities_are_found_from_any_operator(kind):
    a = PLANTED if kind == "adjacency" else operator_of(PLANTED, kind)
    assert same(cluster(a).labels, TRUTH) == 1
    assert same(cluster(a, 2).labels, TRUTH // 2) == 1


def test_a_normalized_laplacian_gives_its_graphs_modularity():
    found = cluster(operator_of(PLANTED, "normalized-laplacian"))
    assert found.taken_as == "a normalized Laplacian"
    assert found.modularity == pytest.approx(cluster(PLANTED).modularity)


@pytest.mark.parametrize("kind", ["rbf", "linear"])
@pytest.mark.parametrize("count", [2, 4])
def test_clouds_of_points(kind, count):
    x, truth = gallery.points(300, dimensions=12, clusters=count)
    assert same(cluster(Kernel(x - x.mean(axis=0), kind).toarray(), count).labels, truth) == 1


@pytest.mark.parametrize("from_factors", [False, True])
@pytest.mark.parametrize("count", [4, 5])
def test_scraps_do_not_eat_the_clusters(count, from_factors):
    a = sp.lil_array(sp.block_diag([PLANTED, path(6), cliques(2, 3, 2), sp.csr_array((30, 30))]))
    a[0, 400] = a[400, 0] = 1  # the path dangles from the graph
    found = cluster(factorize(a, objective="smooth") if from_factors else a, count)
    assert found.sizes.min() > 10
    assert found.unattached == 37
    assert same(found.labels[:400], TRUTH) > 0.8


def test_components_are_the_clusters_when_the_count_fits():
    assert same(cluster(cliques(8, 12, 6), 3).labels, np.repeat([0, 1, 2], [8, 12, 6])) == 1


def test_memberships_are_soft_at_the_border():
    a = mmfcli.read(KARATE).matrix
    found = cluster(a, 2, order=4)
    np.testing.assert_allclose(found.memberships.sum(axis=1), 1)
    assert found.memberships.min() >= 0
    assert (found.memberships.argmax(axis=1) == found.labels).mean() > 0.9
    own, border = found.memberships.max(axis=1), (a @ np.eye(2)[found.labels]).min(axis=1) > 0
    assert own[border].mean() < own[~border].mean()


def test_factors_of_least_error_are_refused():
    with pytest.raises(MMFError, match="objective='smooth'"):
        cluster(factorize(PLANTED))


def test_newick_quotes_names_and_has_no_recursion_limit():
    names = np.array(["it's", "a b", "x:(y)", "under_score"], object)
    text = newick(cluster(path(4)).linkage, names)
    assert set(re.findall(r"'((?:[^']|'')*)'", text)) == {"it''s", "a b", "x:(y)", "under_score"}
    n = 5000
    caterpillar = np.column_stack([np.r_[0, n : 2 * n - 2], np.arange(1, n), np.arange(1, n), np.arange(2, n + 1)])
    assert newick(caterpillar.astype(float), np.arange(n)).startswith("(" * (n - 1) + "0:1,1:1):1,2:2)")


@given(st.integers(2, 200), st.integers(1, 9), st.integers(0, 999))
def test_agreement_against_scikit_learn(n, count, seed):
    found, known = np.random.default_rng(seed).integers(count, size=(2, n))
    expected = (metrics.adjusted_mutual_info_score, metrics.normalized_mutual_info_score, metrics.adjusted_rand_score)
    if len(set(found)) < n:
        np.testing.assert_allclose(agreement(found, known)[:3], [f(found, known) for f in expected], atol=1e-9)


def test_the_command_carries_ids_into_every_output(cli):
    Path("edges.csv").write_text("source,target\nann,bob\nbob,=cy\n=cy,ann\n=cy,$d_\n$d_,eve\neve,fay\nfay,$d_\n")
    Path("truth.txt").write_text("name team\nfay y\nann x\nbob x\neve y\n")
    outputs = ("-o", "l.tsv", "--newick", "t.nwk", "--linkage", "z", "--memberships", "m.tsv", "--plot", "p.svg")
    report = cli("cluster", "edges.csv", "--truth", "truth.txt", *outputs)
    assert (report["clusters"], report["agreement"]["ami"], report["agreement"]["nodes"]) == (2, 1, 4)
    assert Path("l.tsv").read_text() == "node\tcluster\n$d_\t0\n'=cy\t1\nann\t1\nbob\t1\neve\t0\nfay\t0\n"
    assert Path("m.tsv").read_text().startswith("node\t0\t1\n$d_\t")
    assert "'=cy'" in Path("t.nwk").read_text()
    assert np.load("z").shape == (5, 4)
    assert cli("cluster", "edges.csv", "--truth", "l.tsv")["agreement"]["nodes"] == 6
    cli("factorize", "edges.csv", "--objective", "smooth", "-o", "f.h5")
    cli("cluster", "f.h5", "-o", "again.tsv", "--plot", "p.png")
    assert Path("again.tsv").read_text() == Path("l.tsv").read_text()


@pytest.mark.parametrize(
    ("text", "cause"),
    [("a\nb\n", "2 labels for 34 nodes"), ("1 a\n34 b\n", "count from 0"), ("1 a\n1 b\n", "more than once")],
)
def test_labels_that_do_not_fit_are_refused(cli, text, cause):
    Path("truth.txt").write_text(text)
    assert cause in cli.refusal("cluster", KARATE, "--truth", "truth.txt")


def test_a_star_is_one_cluster():
    assert cluster(star(2000)).sizes.tolist() == [2000]


@pytest.mark.parametrize("count", [None, 6])
def test_threads_do_not_change_the_clusters(count):
    a = gallery.hubs(30_000)
    one, five = (cluster(a, count, threads=threads) for threads in (1, 5))
    np.testing.assert_equal((one.labels, one.linkage), (five.labels, five.linkage))


@pytest.mark.parametrize("from_factors", [False, True])
@pytest.mark.parametrize("sizes", [(30, 5, 5), (50, 6)])
def test_small_components_are_better_clusters_than_parts_of_a_clique(sizes, from_factors):
    a = cliques(*sizes)
    assert tuple(cluster(factorize(a, objective="smooth") if from_factors else a, len(sizes)).sizes) == sizes


def test_many_small_components_are_not_all_scraps():
    assert cluster(cliques(20, *[5] * 100), 2).sizes.min() >= 20


def test_half_the_identity_is_no_diffusion_operator():
    assert len(cluster(np.eye(6) / 2).sizes) == 6


def test_a_small_community_beside_a_large_one_is_found():
    rng, truth = np.random.default_rng(0), np.repeat([0, 1], [400, 30])
    chances = np.array([[0.05, 0.003], [0.003, 0.3]])[truth][:, truth]
    upper = np.triu(rng.random(chances.shape) < chances, 1)
    assert same(cluster(upper + upper.T, 2).labels, truth) > 0.95


@pytest.mark.parametrize("noise", [1e-16, 1e-7])
@pytest.mark.parametrize(
    ("kind", "taken_as"),
    [
        ("laplacian", "a Laplacian"),
        ("normalized-laplacian", "a normalized Laplacian"),
        ("diffusion", "a diffusion operator"),
    ],
)
def test_rounding_does_not_change_what_a_matrix_is(kind, taken_as, noise):
    found = cluster(dense(operator_of(PLANTED, kind)) + noise * random_symmetric(400))
    assert (found.taken_as, same(found.labels, TRUTH)) == (taken_as, 1)
    assert found.modularity == pytest.approx(cluster(PLANTED).modularity, abs=1e-4)


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cosine", "cityblock"])
def test_distances_are_refused_until_they_are_named(metric):
    x, truth = gallery.points(200, dimensions=12, clusters=4)
    x[1], truth[1] = x[0], truth[0]
    distances = cdist(x, x, metric)
    for job in (cluster, partial(factorize, objective="smooth")):
        with pytest.raises(MMFError, match="may hold distances"):
            job(distances)
    assert same(cluster(distances, 4, kind="distances").labels, truth) == 1
    near = sp.csr_array(distances * (distances < np.quantile(distances, 0.15)))
    assert same(cluster(near, 4, kind="distances").labels, truth) > 0.9
    with pytest.raises(MMFError, match="unclear"):
        cluster(-distances)


def test_a_complete_graph_with_communities_is_no_distance_matrix():
    x, truth = gallery.points(200, dimensions=12, clusters=4)
    assert same(cluster(without_diagonal(Kernel(x).toarray()), 4).labels, truth) == 1


def test_a_kind_that_leaves_no_edge_is_refused():
    with pytest.raises(MMFError, match="wrong sign"):
        cluster(PLANTED, kind="laplacian")


@pytest.mark.parametrize("from_factors", [False, True])
@pytest.mark.parametrize("bandwidth", [0.03, 0.2, 0.4])
@pytest.mark.parametrize("sizes", [(100, 100), (300, 100), (100, 400)])
def test_rings_are_not_cut_across(sizes, bandwidth, from_factors):
    ring = np.repeat([0, 1], sizes)
    angle = np.random.default_rng(1).uniform(0, 2 * np.pi, len(ring))
    if bandwidth < 0.1:  # evenly spaced, so that only the rings fall apart
        angle = np.concatenate([np.linspace(0, 2 * np.pi, size, endpoint=False) for size in sizes])
    a = Kernel(np.c_[np.cos(angle), np.sin(angle)] * (1 + 1.5 * ring[:, None]), "rbf", bandwidth).toarray()
    assert same(cluster(factorize(a, objective="smooth") if from_factors else a, 2).labels, ring) == 1


@pytest.mark.parametrize("kind", ["normalized-laplacian", "diffusion"])
@pytest.mark.parametrize("parts", [[PLANTED, 30 * PLANTED], [cliques(8), cliques(30)]], ids=["weighted", "regular"])
def test_the_modularity_of_several_normalized_components_is_exact_or_marked(cli, parts, kind):
    graph = sp.csr_array(sp.block_diag(parts))
    operator, exact = operator_of(graph, kind), cluster(graph).modularity
    assert cluster(operator).estimated
    assert cluster(factorize(operator, objective="smooth")).estimated
    sp.save_npz("graph.npz", graph)
    cli("factorize", "graph.npz", "--as", kind, "--objective", "smooth", "-o", "f.h5")
    for words, slack in ((("graph.npz", "--as", kind), 1e-12), (("f.h5",), 0.02)):
        report = cli("cluster", *words)
        assert (report["estimated"], report["modularity"]) == (False, pytest.approx(exact, abs=slack))


def test_isolated_nodes_change_neither_the_conductance_nor_the_heights(cli):
    padded = sp.csr_array(sp.block_diag([PLANTED, sp.csr_array((3000, 3000))]))
    plain, found = cluster(PLANTED), cluster(padded)
    assert found.conductance == pytest.approx(plain.conductance)
    assert found.isolated.tolist() == [False] * 400 + [True] * 3000
    heights = [result.linkage[result.linkage[:, 3] == plain.sizes[0], 2].min() for result in (plain, found)]
    assert heights[1] == pytest.approx(heights[0], abs=1)
    sp.save_npz("graph.npz", padded)
    report = cli("cluster", "graph.npz", "--plot", "tree.svg")
    assert (report["isolated"], report["conductances"][-1]) == (3000, None)
    assert "3,000 isolated nodes left out" in Path("tree.svg").read_text()
