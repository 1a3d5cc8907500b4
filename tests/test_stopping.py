"""Where a factorization stops."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.sparse.linalg import matrix_power

from mmfcli import Kernel, OptionError, as_matrix, factorize, gallery
from mmfcli.lowrank import nystrom
from mmfcli.options import parse_bytes
from tests.support import assert_is_mmf, dense, kernel, matrices, operator_of, path, random_symmetric


def test_the_default_heads_for_the_root_of_n():
    factors = factorize(kernel(200, 5.0))
    assert (factors.core_size, factors.stopped_by) == (15, "default core")


@pytest.mark.parametrize("levels", [None, 20])
def test_the_default_never_passes_an_error_of_a_quarter(levels):
    factors = factorize(gallery.hubs(3000), levels=levels)
    assert 0.24 < factors.relative_error <= 0.25
    assert factors.stopped_by == "default tol"
    assert levels in (None, factors.levels)


def uniform_kernel(n, dimensions, bandwidth, seed=0):
    return Kernel(np.random.default_rng(seed).random((n, dimensions)), "rbf", bandwidth).toarray()


def test_a_level_of_free_rows_does_not_end_the_run():
    a = uniform_kernel(1000, 2, 0.2)
    assert factorize(a).core_size == 32
    assert factorize(a, tol=0.02, order=32).core_size < 32


def price_of_shrinking(factors, share):
    """The relative error after also dropping this share of the core's rows, the lightest, as they are."""
    squares = np.square(dense(factors.core) / factors.norm)
    np.fill_diagonal(squares, 0)
    lightest = np.sort(squares.sum(axis=1))[: int(np.ceil(share * factors.core_size))]
    return np.sqrt(factors.relative_error**2 + 2 * lightest.sum())


@given(
    a=matrices
    | st.builds(uniform_kernel, st.integers(300, 900), st.integers(1, 3), st.floats(0.05, 0.6), st.integers(0, 99))
    | st.builds(gallery.hubs, st.integers(300, 3000)),
    core=st.none() | st.integers(1, 60),
    tol=st.sampled_from([None, 1e-6, 0.01, 0.1, 0.5]),
    levels=st.none() | st.integers(1, 14),
    order=st.sampled_from([None, None, 2, 6, 32]),
)
@settings(max_examples=150)
def test_the_stated_reason_for_stopping_is_true(a, core, tol, levels, order):
    factors = factorize(a, core=core, tol=tol, levels=levels, order=order)
    by_default = core is None and tol is None
    goal = np.ceil(np.sqrt(factors.n)) if by_default else core or 1
    limit = 0.25 if by_default else tol
    reason = factors.stopped_by
    assert reason.startswith("default") == by_default or reason == "levels"
    assert (factors.core_size <= goal) == (reason in ("core", "default core", "rows"))
    if reason == "levels":
        assert factors.levels == levels
    if reason == "file size":
        smaller = factorize(a, core=max(1, factors.core_size // 2), order=factors.order)
        assert smaller.stored_bytes > 0.95 * factors.stored_bytes or smaller.relative_error > limit
    if reason in ("tol", "default tol") and factors.levels == levels:
        assert factors.core_size > factorize(a, core=int(goal), levels=levels, order=factors.order).core_size
    elif reason in ("tol", "default tol"):
        assert factors.relative_error <= limit < price_of_shrinking(factors, 0.05) / 0.94


def test_the_smooth_objective_has_no_such_cap():
    factors = factorize(gallery.hubs(900), objective="smooth")
    assert factors.core_size == 30
    assert factors.relative_error > 0.25


@pytest.mark.parametrize(
    "options", [{"order": 2}, {"order": 6}, {"order": 32}, {"objective": "smooth"}, {"objective": "smooth", "order": 4}]
)
@given(levels=st.integers(1, 30), core=st.integers(1, 130))
@settings(max_examples=25)
def test_levels_are_spread(options, levels, core):
    factors = factorize(gallery.grid(121), levels=levels, core=core, **options)
    assert factors.core_size == min(121, max(core, -(-121 // 2**levels)))
    assert factors.levels == min(levels, max(0, 121 - core))
    assert factors.stopped_by == ("levels" if factors.core_size > core else "core")


@pytest.mark.parametrize("options", [{}, {"order": 5}, {"order": 24}, {"search": "exact"}, {"objective": "smooth"}])
def test_sizes_are_obeyed(options):
    factors = factorize(gallery.hubs(100), sizes=[50, 49, 25, 20], **options)
    assert [level.active for level in factors.per_level] == [50, 49, 25, 20]


@pytest.mark.parametrize("method", ["jacobi", "treelet"])
def test_a_sequential_method_obeys_levels_exactly(method):
    factors = factorize(path(40), method=method, levels=37)
    assert (factors.levels, factors.core_size) == (37, 3)


def test_a_core_of_n_keeps_everything():
    a = kernel(30)
    np.testing.assert_equal(factorize(a, core=99).toarray(), a)


@given(a=matrices, tol=st.sampled_from([0, 1e-12, 0.01, 0.3, 0.8, 1]), order=st.sampled_from([None, 4, 24]))
@example(a=random_symmetric(13, 0.1, 231), tol=0, order=24)
def test_tol_is_never_passed(a, tol, order):
    assert factorize(a, tol=tol, order=order).relative_error <= tol


@pytest.mark.parametrize("a", [gallery.grid(2500), kernel(500)], ids=["sparse", "dense"])
def test_a_looser_tol_gives_a_smaller_factorization_and_is_used_up(a):
    runs = {tol: factorize(a, tol=tol) for tol in (0.05, 0.1, 0.2)}
    for tol, factors in runs.items():
        assert factors.relative_error <= tol
        only_crumbs_left = price_of_shrinking(factors, 0.01) > tol
        assert factors.relative_error > 0.9 * tol or only_crumbs_left or factors.stopped_by == "file size"
    assert runs[0.05].core_size > runs[0.2].core_size
    assert runs[0.05].stored_bytes > runs[0.1].stored_bytes > runs[0.2].stored_bytes


@pytest.mark.parametrize(
    ("a", "tol", "order", "share"),
    [
        (gallery.grid(900), 0.3, 2, 0.87),
        (operator_of(gallery.hubs(900), "normalized-laplacian"), 0.2, 2, 0.48),
        (matrix_power(sp.eye_array(900) - gallery.grid(900) / 8, 4), 0.2, 2, 1),
        (matrix_power(sp.eye_array(900) - gallery.grid(900) / 8, 8), 0.3, 8, 0.45),
    ],
    ids=["no rotations", "a few pairs", "pairs", "a higher order"],
)
def test_tol_finds_the_smallest_file_of_a_sparse_matrix(a, tol, order, share):
    smallest, pairs = factorize(a, tol=tol), factorize(a, tol=tol, order=2)
    assert_is_mmf(a, smallest)
    assert smallest.relative_error <= tol
    assert smallest.order == order
    assert smallest.stored_bytes <= share * pairs.stored_bytes


def test_a_tiny_tol_is_reached_on_a_smooth_kernel():
    factors = factorize(kernel(600, 60.0), tol=1e-10)
    assert factors.relative_error <= 1e-10
    assert factors.core_size < 150


@pytest.mark.parametrize(
    "options",
    [{}, {"order": 2}, {"order": 8}, {"levels": 6}, {"method": "jacobi"}, {"objective": "smooth"}, {"refine": 2}],
)
@pytest.mark.parametrize("a", [gallery.hubs(300, degree=30), kernel(300)], ids=["sparse", "dense"])
def test_the_file_fits_the_budget(a, options, tmp_path):
    errors = []
    for budget in (21_000, 35_000, 200_000):
        factors = factorize(a, budget=budget, **options)
        factors.save(tmp_path / "f.h5")
        assert (tmp_path / "f.h5").stat().st_size <= budget
        errors.append(factors.relative_error)
    assert errors == sorted(errors, reverse=True)
    assert_is_mmf(a, factorize(a, budget=35_000, **options))


@pytest.mark.parametrize("bandwidth", [0.5, 3, 20])
def test_a_budget_beats_pivoted_nystrom(bandwidth):
    a = kernel(800, bandwidth)
    left = nystrom.randomly_pivoted(as_matrix(a), 25, np.random.default_rng(0)).left
    assert factorize(a, budget=left.nbytes).relative_error < np.linalg.norm(a - left @ left.T) / np.linalg.norm(a)


def test_sizes_in_words():
    assert [parse_bytes(text) for text in ("5MB", "1.5 kb", "64KiB", "2g", "123")] == [
        5_000_000,
        1500,
        65536,
        2 * 10**9,
        123,
    ]


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"core": 0}, "at least 1"),
        ({"core": 2.5}, "whole number"),
        ({"order": 1}, "at least 2"),
        ({"tol": float("nan")}, "such as 0.05"),
        ({"threads": 0}, "at least 1"),
        ({"method": "qr"}, "parallel, jacobi, treelet"),
        ({"budget": "lots"}, "like 5MB"),
        ({"budget": 100}, "at least 6"),
        ({"budget": 10**6, "core": 3}, "leave out"),
        ({"sizes": [10, 12]}, "must fall"),
        ({"sizes": [5]}, "20 rows to 10 to 19"),
        ({"sizes": [15, 10], "levels": 3}, "levels=2 and core=10"),
        ({"sizes": [15], "tol": 0.1}, "leave out `tol`"),
        ({"method": "jacobi", "levels": 5, "core": 3}, "a core of 15"),
        ({"method": "treelet", "order": 3}, "order=2"),
        ({"search": "exact", "order": 3}, "order=2"),
        ({"objective": "smooth", "method": "jacobi"}, "method='parallel'"),
    ],
)
def test_contradictions_name_what_works(options, advice):
    with pytest.raises(OptionError, match=advice):
        factorize(path(20), **options)


@pytest.mark.parametrize("a", [gallery.grid(900), kernel(300)], ids=["sparse", "dense"])
def test_a_budget_keeps_to_the_levels_or_says_that_it_cannot(a):
    assert factorize(a, budget=30_000, levels=5).levels <= 5
    with pytest.raises(OptionError, match="leave out `levels`"):
        factorize(a, budget=30_000, levels=5, method="treelet")
