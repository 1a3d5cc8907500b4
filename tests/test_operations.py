"""Computing with a factorization."""

from unittest.mock import Mock

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.linalg import cg, eigsh
from sklearn.linear_model import Lasso

from mmfcli import MMFError, apply, factorize, gallery
from mmfcli.factors import matrix_functions
from mmfcli.rotations import sparse_basis
from tests.support import kernel, matrices, operator_of, path, random_symmetric, reference_q


@given(a=matrices, order=st.sampled_from([2, 5, 24]), shape=st.sampled_from([(), (1,), (3,), (70,)]))
@settings(max_examples=50)
def test_products_against_dense_matrices(a, order, shape):
    rng = np.random.default_rng(0)
    factors = factorize(a, core=3, order=order)
    q, x = reference_q(factors), np.asfortranarray(rng.standard_normal((factors.n, *shape)))
    np.testing.assert_allclose(factors.basis().toarray(), q, atol=1e-13)
    np.testing.assert_allclose(factors.transform(x), q @ x, atol=1e-12)
    np.testing.assert_allclose(factors.inverse_transform(x), q.T @ x, atol=1e-12)
    np.testing.assert_allclose(factors @ x, q.T @ (factors.h @ (q @ x)), atol=1e-11)
    np.testing.assert_allclose(x.T @ factors, (factors @ x).T, atol=1e-11)


def test_one_vector_goes_through_multiplied_out_blocks_to_the_same_result(rng):
    factors, x = factorize(kernel(700)), rng.standard_normal((700, 2))
    assert len(factors._dense_blocks.matrices)
    np.testing.assert_allclose(factors @ x[:, 0], (factors @ x)[:, 0], atol=1e-11)


def test_a_large_basis_outgrows_its_first_pool(rng, monkeypatch):
    factors, x = factorize(gallery.grid(10_000), core=10, order=4), rng.standard_normal(10_000)
    fill = Mock(wraps=sparse_basis.reflect_sparse_rows)
    monkeypatch.setattr(sparse_basis, "reflect_sparse_rows", fill)
    np.testing.assert_allclose(factors.basis() @ x, factors.transform(x), atol=1e-11)
    assert fill.call_count > 1


def test_complex_and_integer_vectors():
    factors = factorize(path(10), core=2)
    x = np.arange(10)
    np.testing.assert_allclose(factors @ (x + 2j * x), factors.toarray() @ x * (1 + 2j), atol=1e-12)
    with pytest.raises(MMFError, match="10 rows"):
        factors.transform(np.ones(9))


def test_it_is_a_scipy_operator():
    factors, b = factorize(gallery.grid(100), core=10), np.ones(100)
    np.testing.assert_allclose(eigsh(factors, 3, v0=np.arange(100.0))[0], np.linalg.eigvalsh(factors.toarray())[-3:])
    np.testing.assert_allclose(cg(factors, b, rtol=1e-12)[0], factors.solve(b))


def test_it_prints_as_a_table():
    lines = str(factorize(path(10), sizes=[6, 4])).splitlines()
    assert [line.split()[:2] for line in lines[1:]] == [["level", "active"], ["1", "6"], ["2", "4"]]
    assert "..." in str(factorize(path(50), method="jacobi", core=1))


@pytest.mark.parametrize("shift", [0, 0.7])
def test_functions_of_a_definite_approximation(shift, rng):
    factors, x = factorize(gallery.grid(81), core=9, order=4), rng.standard_normal((81, 2))
    shifted = factors.toarray() + shift * np.eye(81)
    np.testing.assert_allclose(factors.solve(x, shift), np.linalg.solve(shifted, x))
    np.testing.assert_allclose(factors.sqrt(factors.sqrt(x, shift), shift), shifted @ x)
    np.testing.assert_allclose(factors.inverse_sqrt(factors.sqrt(x[:, 0], shift), shift), x[:, 0])
    assert factors.logdet(shift) == pytest.approx(np.linalg.slogdet(shifted)[1])


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("quick_core", [1000, 5], ids=["diagonalized", "eliminated"])
def test_an_indefinite_approximation_solves_but_has_no_root(seed, quick_core, monkeypatch, rng):
    monkeypatch.setattr(matrix_functions, "QUICK_CORE", quick_core)
    factors, x = factorize(random_symmetric(60, 0.15, seed), core=40), rng.standard_normal(60)
    shifted = factors.toarray() + 0.1 * np.eye(60)
    np.testing.assert_allclose(factors.solve(x, 0.1), np.linalg.solve(shifted, x), atol=1e-8)
    np.testing.assert_allclose(factors.slogdet(0.1), np.linalg.slogdet(shifted))
    with pytest.raises(MMFError, match="indefinite"):
        factors.sqrt(x)


@pytest.mark.parametrize("a", [np.ones((8, 8)), sp.csr_array((8, 8))])
def test_a_singular_approximation_has_a_root_but_no_inverse(a):
    factors, x = factorize(a, core=2), np.arange(8.0)
    np.testing.assert_allclose(factors.sqrt(factors.sqrt(x)), a @ x, atol=1e-12)
    assert factors.slogdet() == (0, -np.inf)
    for operation in (factors.solve, factors.inverse_sqrt):
        with pytest.raises(MMFError, match="singular"):
            operation(x)


def test_keeping_the_largest_coefficients(rng):
    factors, x = factorize(path(64), objective="smooth"), rng.standard_normal((64, 3))
    compressed = factors.compress(x, keep=5)
    assert (np.count_nonzero(compressed.coefficients, axis=0) == 5).all()
    least = np.linalg.norm(np.sort(abs(factors.transform(x)), axis=0)[:-5])
    assert np.linalg.norm(x - compressed.signal) == pytest.approx(least)
    assert compressed.relative_error == pytest.approx(least / np.linalg.norm(x))
    assert factors.compress(x, keep=100).relative_error == 0


def test_soft_thresholding_is_the_lasso(rng):
    factors, x = factorize(path(64), objective="smooth"), rng.standard_normal(64)
    lasso = Lasso(alpha=0.5 / 64, fit_intercept=False).fit(factors.basis().T.toarray(), x)
    np.testing.assert_allclose(factors.compress(x, soft=0.5).coefficients, lasso.coef_, atol=1e-10)


def test_a_large_singular_core_is_found_singular():
    factors = factorize(operator_of(abs(gallery.grid(3600)), "laplacian"), objective="smooth", core=1500)
    assert factors.slogdet() == (0, -np.inf)
    with pytest.raises(MMFError, match="singular"):
        factors.solve(np.ones(3600))


def test_square_roots_respect_the_inputs_precision(rng):
    x = rng.standard_normal((200, 3))
    factors, b = factorize((x @ x.T).astype(np.float32)), np.ones(200)
    np.testing.assert_allclose(factors.sqrt(factors.sqrt(b)), factors @ b, atol=1e-4)
    np.testing.assert_allclose(factorize(np.diag([1e8, 1, 1e-8])).sqrt(np.ones(3)), [1e4, 1, 1e-4])


@pytest.mark.parametrize(
    "options",
    [
        {"order": 2},
        {"order": 5},
        {"order": 24},
        {"method": "treelet"},
        {"objective": "smooth"},
        {"order": 2, "refine": 2},
    ],
)
@pytest.mark.parametrize("a", [gallery.grid(100), kernel(90)], ids=["sparse", "dense"])
def test_the_worst_error_on_the_diagonal_against_the_dense_approximation(a, options):
    factors = factorize(a, core=7, **options)
    errors = abs(factors.toarray().diagonal() / a.diagonal() - 1)
    worst, row, exact = factors.worst_on_diagonal
    assert (worst, errors[row], exact) == (
        pytest.approx(errors.max(), abs=1e-12),
        pytest.approx(worst, abs=1e-12),
        True,
    )


def test_on_a_large_matrix_the_smallest_diagonal_entries_are_compared(monkeypatch):
    monkeypatch.setattr("mmfcli.factors.diagonal_error.WORK", 0)
    units = np.where(np.arange(300) == 123, 1e-6, 1)
    a = kernel(300, 1.0) * units * units[:, None]
    factors = factorize(a, objective="smooth", order=4, core=5)
    errors = abs(factors.toarray().diagonal() / a.diagonal() - 1)
    assert factors.worst_on_diagonal == (pytest.approx(errors.max()), errors.argmax(), False)
    assert factorize(path(9)).worst_on_diagonal is None


@pytest.mark.parametrize("quick_core", [1000, 5], ids=["diagonalized", "eliminated"])
@pytest.mark.parametrize("shift", [0, 3, 30, 3000])
def test_the_bounds_hold_against_the_matrix_itself(shift, quick_core, monkeypatch):
    monkeypatch.setattr(matrix_functions, "QUICK_CORE", quick_core)
    a, x = gallery.grid(100), np.random.default_rng(0).standard_normal((100, 3))
    factors = factorize(a, core=60)
    values, vectors = np.linalg.eigh(a.toarray() + shift * np.eye(100))
    for op, power in {"multiply": 1, "solve": -1, "sqrt": 0.5, "inverse-sqrt": -0.5}.items():
        applied = apply(factors, x, op, shift=shift)
        result, bound = applied.values, applied.error_bound
        distances = np.linalg.norm(vectors * values**power @ vectors.T @ x - result, axis=0)
        assert (distances / np.linalg.norm(result, axis=0)).max() <= bound
        assert bound < 0.5 or shift < 30
    assert abs(factors.logdet(shift) - np.log(values).sum()) <= factors.logdet_bound(shift)
    assert np.isfinite(factors.logdet_bound(shift)) == (shift >= 30)
