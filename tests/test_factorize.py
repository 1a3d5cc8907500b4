"""Every method gives a true MMF with the error that it states."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from mmfcli import MMFError, factorize, gallery
from mmfcli.engine.choice import fill_limit
from mmfcli.matrices.fingerprint import scan
from tests.support import assert_is_mmf, cliques, dense, factorized, kernel, matrices, path, random_symmetric, star

METHODS = [
    {"order": 2},
    {"order": 2, "search": "random"},
    {"search": "exact"},
    {"order": 3},
    {"order": 8},
    {"order": 5, "search": "random"},
    {"order": 24},
    {"order": 1000},
    {"method": "jacobi"},
    {"method": "jacobi", "search": "random"},
    {"method": "jacobi", "order": 4},
    {"method": "jacobi", "order": 4, "search": "random"},
    {"method": "treelet"},
    {"order": 2, "refine": 3},
    {"order": 4, "refine": 3},
    {"objective": "smooth"},
    {"objective": "smooth", "order": 4},
]
methods = pytest.mark.parametrize("options", METHODS, ids=lambda options: "-".join(map(str, options.values())))

AWKWARD = {
    "one row": np.array([[3.0]]),
    "two rows": np.array([[0.0, 1], [1, 0]]),
    "zero": np.zeros((9, 9)),
    "sparse zero": sp.csr_array((9, 9)),
    "diagonal": np.diag(np.arange(-4.0, 9)),
    "isolated nodes": sp.block_diag([path(9), sp.csr_array((20, 20))]),
    "many components": cliques(*[2, 3, 4] * 4),
    "star": star(40),
    "path": path(33),
    "grid": gallery.grid(36),
    "repeated rows": np.kron(random_symmetric(5), np.ones((6, 6))),
    "blocks of ones": sp.block_diag([np.ones((size, size)) for size in (5, 3, 2, 4, 2, 1, 3)]),
    "integers": np.arange(12)[:, None] * np.arange(12),
    "booleans": dense(path(12)) > 0,
    "tiny": random_symmetric(20) * 1e-200,
    "huge": random_symmetric(30, 0.15) * 1e200,
    "graded": random_symmetric(20) * np.outer(*[np.logspace(-90, 0, 20)] * 2),
}


@methods
@settings(max_examples=25)
@given(a=matrices, core=st.integers(1, 12))
def test_the_stated_error_is_the_true_one(options, a, core):
    factors = factorized(a, core=core, **options)
    assert factors.core_size == min(core, a.shape[0])
    assert_is_mmf(a, factors)


@methods
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_matrices(options, name):
    for stop in ({}, {"core": 1}, {"levels": 3}, {"tol": 0.1}, {"budget": 9000}):
        assert_is_mmf(AWKWARD[name], factorize(AWKWARD[name], **stop, **options))


@pytest.mark.parametrize("method", ["parallel", "jacobi"])
@given(sizes=st.lists(st.integers(1, 7), min_size=2, max_size=9), order=st.integers(3, 9), weight=st.floats(0.1, 9))
def test_gram_matrices_that_are_only_rounding_give_finite_rotations(method, sizes, order, weight):
    a = sp.block_diag([np.full((size, size), weight) for size in sizes])
    assert_is_mmf(a, factorize(a, method=method, order=order, core=1))


@pytest.mark.parametrize("order", [2, 8, 32])
@pytest.mark.parametrize("a", [gallery.hierarchical(400, degree=6)[0], kernel(300)], ids=["graph", "kernel"])
def test_matrices_with_many_groups(a, order):
    assert_is_mmf(a, factorize(a, core=10, order=order))


@pytest.mark.parametrize("name", ["zero", "diagonal", "many components", "repeated rows"])
def test_matrices_with_an_exact_factorization_get_it(name):
    assert factorize(AWKWARD[name], core=5).relative_error < 1e-14


@pytest.mark.parametrize("method", ["parallel", "jacobi"])
@given(
    rank=st.sampled_from([1, 2, 3, 7, 12, 25]),
    spare=st.integers(1, 4),
    n=st.integers(30, 110),
    seed=st.integers(0, 999),
)
@settings(max_examples=40)
def test_an_order_above_the_rank_leaves_only_rounding(method, rank, spare, n, seed):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((n, rank))
    a = x * rng.choice([-1, 1], rank) @ x.T
    assert factorize(a, core=rank, order=rank + spare, method=method).relative_error < 1e-10


def test_a_higher_order_lowers_the_error():
    a = kernel(400, 1.0)
    errors = [factorize(a, core=20, order=order).relative_error for order in (2, 4, 8, 32, 64)]
    assert errors == sorted(errors, reverse=True)
    assert errors[2] < 0.6 * errors[0]


@pytest.mark.parametrize(
    "options", [{"order": 2}, {"order": 8}, {"order": 32}, {"objective": "smooth"}, {"order": 2, "search": "random"}]
)
@pytest.mark.parametrize("build", [lambda: gallery.hubs(12_000), lambda: kernel(900)], ids=["sparse", "dense"])
def test_threads_do_not_change_the_factors(build, options):
    a = build()
    one, five = (factorize(a, core=100, threads=threads, **options).arrays() for threads in (1, 5))
    np.testing.assert_equal(one, five)


def test_storage_does_not_change_the_factors():
    for a in (kernel(150), dense(gallery.grid(150))):
        expected = factorize(a)
        for same in (np.asfortranarray(a), sp.coo_matrix(a), sp.lil_array(a), a.tolist()):
            np.testing.assert_equal(factorize(same).arrays(), expected.arrays())
            assert factorize(same).fingerprint == expected.fingerprint


@pytest.mark.parametrize("options", [{"sizes": [290, 280, 270]}, {"method": "jacobi"}, {"core": 300}, {"refine": 1}])
@pytest.mark.parametrize("skew", [0, 1e-12])
def test_a_dense_input_is_left_alone(options, skew):
    """Levels that retire few rows overwrite the matrix that they are given, if it is the engine's own."""
    a = kernel(300) + skew * np.eye(300, k=1)
    before = a.copy()
    assert not np.shares_memory(factorize(a, **options).core, a)
    np.testing.assert_equal(a, before)


def test_a_sparse_input_is_left_alone():
    grid = sp.coo_array(gallery.grid(100))
    indptr = 2 * np.searchsorted(grid.row, np.arange(101))
    a = sp.csr_array((np.repeat(grid.data / 2, 2), np.repeat(grid.col, 2), indptr))  # each entry is listed twice
    before = a.data.copy(), a.indices.copy()
    assert_is_mmf(gallery.grid(100), factorize(a, core=5))
    np.testing.assert_equal((a.data, a.indices), before)


def test_pairs_are_disjoint_within_a_level_and_add_no_entries():
    a = gallery.hubs(3000)
    factors = factorize(a, core=1500)
    assert sp.issparse(factors.core)
    assert factors.core.nnz <= a.nnz + 1500
    for rows in np.split(factors.rotations.support, 2 * factors.level_offsets[1:-1]):
        assert len(set(rows)) == len(rows)


@pytest.mark.parametrize("order", [8, 32])
def test_fill_in_is_bounded(order):
    a = gallery.hubs(8000, degree=6)
    assert factorize(a, core=3000, order=order).core.nnz <= fill_limit(a.nnz) + 3000


@pytest.mark.parametrize("objective", ["error", "smooth"])
def test_a_hub_does_not_stall_the_levels(objective):
    assert factorize(star(50_000), core=1, objective=objective).levels < 70


@pytest.mark.parametrize(
    ("a", "cause"),
    [
        (np.ones((2, 3)), "not square"),
        (np.ones(3), "two dimensions"),
        (np.ones((0, 0)), "empty"),
        (np.eye(2) * 1j, "complex"),
        (np.array([["a"]]), "only real"),
        (np.diag([1, np.nan]), "row 2, column 2"),
        (sp.csr_array(np.diag([np.inf, 1])), "finite"),
        (np.triu(np.ones((3, 3))), "one triangle"),
        (sp.tril(np.ones((3, 3))), "one triangle"),
        (np.array([[1e12, 0, 0], [0, 1, 2], [0, 3, 1]]), r"entries \(2, 3\) and \(3, 2\) differ by 0.33"),
        (sp.csr_array(np.array([[1, 2], [3, 1]])), "symmetrize=True"),
        (sp.csr_array(([1.0], [7], [0, 1, 1]), (2, 2)), "out of range"),
        (np.full((4, 4), 1e308), "too large"),
    ],
)
def test_bad_matrices_are_refused(a, cause):
    with pytest.raises(MMFError, match=cause):
        factorize(a)


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_symmetrizing(form):
    a, skew = random_symmetric(300), np.triu(np.ones((300, 300)), 1)
    for given_matrix, symmetrize in (
        (a + 1e-12 * (skew - skew.T), False),
        (a + skew - skew.T, True),
        (np.tril(a), True),
    ):
        np.testing.assert_allclose(
            factorize(form(given_matrix), core=300, symmetrize=symmetrize).toarray(), a, atol=1e-14
        )
    factorize(form((a * (1 + 2e-7 * skew)).astype(np.float32)), core=300)
    with pytest.raises(MMFError, match="not symmetric"):
        factorize(form(a * (1 + 1e-5 * skew)))


@pytest.mark.parametrize("options", [{"method": "jacobi"}, {"search": "exact"}, {"refine": 1}])
def test_size_limits_are_refused_at_once(options):
    with pytest.raises(MMFError, match="takes at most"):
        factorize(path(60_000), **options)


def test_progress_rises_to_the_end():
    shares = []
    factorize(gallery.grid(900), core=5, progress=lambda stage, share: shares.append(share))
    assert shares == sorted(shares)
    assert shares[-1] == 1


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
@given(st.integers(0, 999), st.sampled_from([-1, 0, 2, 0.5, 1 + 1e-7, 1 + 1e-11]), st.integers(1, 4))
def test_the_scan_tells_the_last_bits_from_a_real_difference(form, seed, factor, count):
    rng, a = np.random.default_rng(seed), np.full((12, 12), 0.5)
    a = np.nextafter(a, a + rng.integers(-1, 2, a.shape))
    assert scan(form(a)).symmetric
    a[0, rng.choice(np.arange(1, 12), count, replace=False)] *= factor
    assert not scan(form(a)).symmetric
