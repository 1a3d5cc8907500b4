"""Pinned errors, modularities and iteration counts, so that no change can lose quality unseen.

Each bound is a few percent from the figure measured, and nearer to it than to the figure with the step that
earns it switched off.
"""

import numpy as np
import pytest
import scipy.sparse as sp

from mmfcli import cluster, compare_nystrom, factorize, gallery, solve
from mmfcli.lowrank import nystrom
from tests.support import Plate, kernel, operator_of

MATRICES = {
    "grid": lambda: gallery.grid(2500),
    "hubs": lambda: operator_of(gallery.hubs(3000), "normalized-laplacian"),
    "kernel": lambda: kernel(900, 1.0),
}


@pytest.mark.parametrize(
    ("name", "order", "bound"),
    [
        ("grid", 2, 0.32),
        ("grid", 8, 0.265),
        ("grid", 32, 0.213),
        ("hubs", 2, 0.224),
        ("hubs", 8, 0.207),
        ("hubs", 32, 0.202),
        ("kernel", 2, 0.41),
        ("kernel", 8, 0.158),
        ("kernel", 32, 0.078),  # 0.086 unless blocks are localized
    ],
)
def test_the_error_at_a_core_of_fifty(name, order, bound):
    assert factorize(MATRICES[name](), core=50, order=order).relative_error < bound


def test_the_error_within_a_budget_and_the_bytes_within_an_error():
    a = MATRICES["kernel"]()
    assert factorize(a, budget=150_000).relative_error < 0.122
    assert sum(factorize(kernel(900, bandwidth), tol=0.02).stored_bytes for bandwidth in (1, 1.5, 2)) < 780_000


@pytest.mark.parametrize(
    ("build", "free", "in_eight"),
    [
        (lambda: gallery.hierarchical(3000, depth=5, degree=6, mixing=0.4)[0], 0.833, 0.83),
        (lambda: gallery.hubs(3000, degree=6), 0.39, 0.335),  # 0.35 and 0.27 without refinement
        (lambda: abs(gallery.grid(2500)), 0.868, 0.825),
    ],
    ids=["communities", "hubs", "mesh"],
)
def test_modularity(build, free, in_eight):
    assert cluster(build()).modularity > free
    assert cluster(build(), 8).modularity > in_eight


PLATE = Plate(100)


@pytest.mark.parametrize(
    ("build", "bound"),
    [
        (lambda: gallery.grid(10_000), 19),
        (lambda: gallery.grid(8000, dimensions=3), 13),
        (lambda: PLATE.free(1e3) + sp.diags_array(PLATE.held), 48),
        (lambda: operator_of(gallery.hubs(10_000), "laplacian") + 1e-3 * sp.eye_array(10_000), 16),
        (lambda: gallery.grid(10_000) + PLATE.wind(0.1, turning=True), 24),
    ],
    ids=["grid", "cube", "jumps", "hubs", "wind"],
)
def test_iterations(build, bound):
    a = build()
    assert solve(a, 1 + np.sin(np.arange(a.shape[0]))).iterations <= bound


def test_columns_are_drawn_in_proportion_to_their_leverage():
    vectors, rng = np.sqrt([[0.5, 0], [0.5, 0.2], [0, 0.6], [0, 0.2], [0, 0]]), np.random.default_rng(0)
    drawn = [nystrom.by_leverage(vectors, 1, rng)[0] for _ in range(4000)]
    np.testing.assert_allclose(np.bincount(drawn, minlength=5) / 4000, [0.25, 0.35, 0.3, 0.1, 0], atol=0.025)


def test_leverage_sampling_finds_heavy_rows_that_uniform_sampling_misses():
    a = np.full((400, 400), 0.001)
    a[np.arange(9), np.arange(9)] = 1
    errors = {row.method: row.relative_error for row in compare_nystrom(a, [10]).results}
    assert errors["nystrom-leverage"] < 0.5 < 0.9 < errors["nystrom-uniform"]
