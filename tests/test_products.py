"""Products and solves with kernels that are not formed, against the same kernels formed."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import mmfcli
from mmfcli import Kernel
from mmfcli.matrices.kernels.formulas import evaluate
from mmfcli.matrices.kernels.nearest import Nearest
from mmfcli.matrices.kernels.products import Product
from mmfcli.options import RADIAL_KERNELS
from mmfcli.runtime.cholesky import whitening
from mmfcli.runtime.threads import workers

N = 4000
CLOUDS = {
    "line": lambda rng: rng.random((N, 1)),
    "square": lambda rng: rng.random((N, 2)),
    "duplicates": lambda rng: np.repeat(rng.random((8, 2)), N // 8, axis=0),
    "constant column": lambda rng: np.column_stack([rng.random(N), np.ones(N)]),
    "heavy tails": lambda rng: rng.standard_t(1, (N, 2)) / 30,
    "seven dimensions": lambda rng: rng.random((N, 7)) / 3,
}


@pytest.mark.parametrize("real", [np.float32, np.float64])
def test_the_exponential_is_exact_to_rounding(real):
    x = np.append(np.linspace(0, 30, 10_001), [1e30, np.inf]).astype(real)
    values = x.copy()
    evaluate(RADIAL_KERNELS.index("rbf"), 2.0, values)
    np.testing.assert_allclose(values, np.exp(-x.astype(float)), rtol=40 * np.finfo(real).eps)


@pytest.mark.parametrize("cloud", CLOUDS)
@pytest.mark.parametrize(("kind", "bandwidth"), [("rbf", 0.02), ("rbf", 1.0), ("exponential", 0.2), ("matern52", 0.1)])
def test_each_entry_of_a_product_is_within_its_accuracy(rng, cloud, kind, bandwidth):
    kernel = Kernel(CLOUDS[cloud](rng), kind, bandwidth)
    which = rng.choice(N, 12, replace=False)
    units = np.eye(N)[:, which]
    exact = kernel.columns(which)
    assert abs(kernel @ units - exact).max() < 2e-13
    product = Product(kernel.function, kernel.points.coordinates, accuracy=1e-5)
    columns = product(units)
    assert abs(columns - exact).max() < 5e-5
    np.testing.assert_allclose(columns[which], columns[which].T, atol=1e-14)


def test_a_product_takes_few_entries_in_few_dimensions(rng):
    kernels = (Kernel(rng.random((n, 2)), "exponential", 0.2) for n in (40_000, 160_000))
    small, large = (Product(k.function, k.points.coordinates, accuracy=1e-7).entries for k in kernels)
    assert large < 5.5 * small < 40_000**2


def test_a_product_with_other_points_and_in_single_precision(rng):
    kernel = Kernel(rng.random((N + 1500, 2)), "matern32", 0.3)
    points, a, x = kernel.points.coordinates, kernel.toarray(), rng.standard_normal(N)
    np.testing.assert_allclose(Product(kernel.function, points[:N], points[N:])(x), a[N:, :N] @ x, atol=1e-11)
    np.testing.assert_allclose(Product(kernel.function, points[:N])(x, rough=True), a[:N, :N] @ x, atol=2e-4)
    assert kernel.norm == pytest.approx(np.linalg.norm(a), rel=1e-11)


def test_a_product_does_not_depend_on_the_threads(rng):
    kernel, x = Kernel(rng.random((N, 2)), "exponential", 0.1), rng.standard_normal(N)
    with workers(1):
        alone = kernel @ x
    with workers(3):
        np.testing.assert_equal(kernel @ x, alone)


@pytest.mark.parametrize("dimensions", [2, 30])
def test_the_nearest_points(rng, dimensions):
    points, queries = rng.standard_normal((2500, dimensions)), rng.standard_normal((300, dimensions))
    np.testing.assert_equal(Nearest(points).to(queries, 9), cdist(queries, points).argsort(axis=1)[:, :9])
    assert Nearest(points[:4]).to(queries, 9).shape == (300, 4)


def test_whitening(rng):
    z = rng.standard_normal((3, 130, 150))
    np.testing.assert_allclose(whitening(z @ z.mT), np.linalg.inv(np.linalg.cholesky(z @ z.mT)), atol=1e-12)


@pytest.mark.parametrize(
    ("n", "dimensions", "kind", "bandwidth", "shift", "preconditioner", "most"),
    [
        (300, 2, "rbf", 0.2, 1e-3, "cholesky", 2),
        (5500, 2, "rbf", 0.2, 0.01, "mmf", 6),
        (N, 2, "exponential", 0.3, 1e-4, "vecchia", 15),
        (5500, 2, "exponential", 0.3, 0, "vecchia", 15),
        (N, 6, "rbf", 2.0, 0.1, "low-rank", 8),
        (N, 14, "matern32", 1.0, 0.01, "vecchia", 40),
    ],
)
def test_a_shifted_kernel_is_solved_as_it_suits(rng, n, dimensions, kind, bandwidth, shift, preconditioner, most):
    kernel, b = Kernel(rng.random((n, dimensions)), kind, bandwidth), rng.standard_normal(n)
    found = mmfcli.solve(kernel, b, shift=shift)
    residual = np.linalg.norm(b - kernel.toarray() @ found.x - shift * found.x) / np.linalg.norm(b)
    assert (found.converged, found.preconditioner) == (True, preconditioner)
    assert found.residual == pytest.approx(residual, abs=1e-9)
    assert residual <= 1.1e-8
    assert found.iterations <= 2 * most


def test_a_singular_kernel_is_not_called_solved(cli, rng):
    np.save("x.npy", np.repeat(rng.random((3000, 2)), 2, axis=0))
    np.save("b.npy", rng.standard_normal(6000))
    assert "--shift" in cli.refusal("solve", "x.npy", "b.npy", "--as", "rbf", "--max-iterations", 20, "-o", "w.npy")


@pytest.mark.parametrize("shift", [0.5, -0.3])
@pytest.mark.parametrize("scale", [1, 1e150])
@pytest.mark.parametrize("form", ["laplacian", "dense", "linear", "rbf"])
def test_any_matrix_takes_a_shift(rng, shift, scale, form):
    x = rng.standard_normal((36, 3))
    matrices = {
        "laplacian": mmfcli.as_matrix(scale * mmfcli.laplacian(mmfcli.gallery.hubs(36)).matrix),
        "dense": mmfcli.as_matrix(scale * rng.standard_normal((36, 36))),
        "linear": Kernel(x * scale**0.5, "linear"),
        "rbf": Kernel(x, "rbf"),
    }
    b = rng.standard_normal(36)
    expected = np.linalg.solve(matrices[form].toarray() + scale * shift * np.eye(36), b)
    np.testing.assert_allclose(mmfcli.solve(matrices[form], b, shift=scale * shift, tol=1e-11).x, expected, rtol=1e-6)


def test_random_vectors_measure_the_error_on_a_large_kernel(rng, monkeypatch):
    monkeypatch.setattr("mmfcli.factors.verification.LARGEST_FORMED", 0)
    kernel = Kernel(rng.random((5200, 2)), "exponential", 0.3)
    factors = mmfcli.factorize(kernel, tol=0.01)
    found = mmfcli.verify(factors, kernel)
    assert (found.measured_by, found.same_matrix) == ("probes", True)
    exact = mmfcli.verify(factors, kernel.toarray()).measured_error
    assert abs(found.measured_error - exact) <= 2 * found.measured_uncertainty < 0.1 * exact


@pytest.mark.parametrize("n", [500, N])
def test_columns_share_the_products_with_a_kernel(rng, n):
    kernel = Kernel(rng.random((n, 2)), "matern32", 0.3)
    b = rng.standard_normal((n, 5)) * [1, 1e-30, 0, 1e30, 1]
    found = mmfcli.solve(kernel, b, shift=0.1)
    residuals = np.linalg.norm(kernel.toarray() @ found.x + 0.1 * found.x - b, axis=0)
    assert found.converged
    assert (residuals <= 1e-8 * np.linalg.norm(b, axis=0)).all()
    with pytest.raises(mmfcli.MMFError, match="does not apply to a radial kernel"):
        mmfcli.solve(kernel, b, shift=0.1, near_null=np.ones(n))
