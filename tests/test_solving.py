"""The preconditioner and the solver."""

import json
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import cg

from mmfcli import MMFError, gallery, preconditioner, solve
from mmfcli.analysis.graphs import graph_operator
from mmfcli.analysis.relaxation import Relaxation
from tests.support import KARATE, dense, kernel, path, random_symmetric, star

rng = np.random.default_rng(0)
GRID = gallery.grid(400)
SIGNS = sp.diags_array(rng.choice([-1.0, 1.0], 400) * 10 ** rng.uniform(-2, 2, 400))
CONSTRAINTS = sp.random_array((60, 400), density=0.02, rng=rng) + sp.eye_array(60, 400)
GRAPH = sp.csr_array(sp.block_diag([gallery.hubs(200), path(100), star(80), sp.csr_array((3, 3))]))
DEFINITE = {
    "grid": GRID,
    "signed and scaled": SIGNS @ GRID @ SIGNS,
    "diagonal": sp.diags_array(np.arange(1.0, 100)),
    "one row": np.array([[2.0]]),
    "dense": kernel(150) + np.eye(150),
    "tiny": GRID * 1e-200,
    "laplacian": graph_operator(GRAPH, "laplacian"),
    "normalized laplacian": graph_operator(GRAPH, "normalized-laplacian"),
}
INDEFINITE = {
    "helmholtz": GRID - 0.5 * sp.eye_array(400),
    "saddle point": sp.block_array([[GRID, CONSTRAINTS.T], [CONSTRAINTS, None]]),
    "adjacency": path(100),
    "random": random_symmetric(120, 0.1) + 0.1 * sp.eye_array(120),
    "positive diagonal": sp.csr_array(path(200) + 0.3 * sp.eye_array(200)),
}


def test_relaxation_against_triangular_solves():
    a, b, x = dense(GRID), *rng.standard_normal((2, 400))
    relaxation = Relaxation(GRID, 1 / GRID.diagonal())

    def swept(x):
        x = x + np.linalg.solve(np.tril(a), b - a @ x)
        return x + np.linalg.solve(np.triu(a), b - a @ x)

    first, residual = relaxation.from_zero(b)
    np.testing.assert_allclose((first, residual), (swept(0 * b), b - a @ first), atol=1e-12)
    expected = swept(x)
    relaxation.improve(x, b)
    np.testing.assert_allclose(x, expected, atol=1e-12)


@pytest.mark.parametrize("name", DEFINITE | INDEFINITE)
def test_the_cycle_is_symmetric_and_semidefinite(name):
    cycle = preconditioner((DEFINITE | INDEFINITE)[name])
    m = cycle @ np.eye(cycle.shape[0])
    m /= abs(m).max()
    assert cycle.definite == (name in DEFINITE)
    np.testing.assert_allclose(m, m.T, atol=1e-9)
    assert np.linalg.eigvalsh(m)[0] > -1e-10


@pytest.mark.parametrize("name", DEFINITE | INDEFINITE)
def test_the_residual_is_the_true_one(name):
    a = (DEFINITE | INDEFINITE)[name]
    b = a @ rng.standard_normal((a.shape[0], 2))
    solution, scale = solve(a, b, tol=1e-9), abs(b).max()
    residuals = np.linalg.norm((b - a @ solution.x) / scale, axis=0) / np.linalg.norm(b / scale, axis=0)
    assert solution.converged
    assert solution.residual == pytest.approx(residuals.max(), abs=1e-14)
    assert solution.method == ("cg" if name in DEFINITE else "minres")


def test_iterations_hardly_grow_with_the_grid():
    for n in (2500, 90_000):
        a, steps = gallery.grid(n), []
        assert cg(a, np.ones(n), rtol=1e-8, M=preconditioner(a), callback=steps.append)[1] == 0
        assert len(steps) < 30


def test_a_negative_definite_system_uses_conjugate_gradients():
    solution = solve(-GRID, np.ones(400))
    assert solution.method == "cg"
    np.testing.assert_allclose(solution.x, np.linalg.solve(-dense(GRID), np.ones(400)), rtol=1e-6)


def test_a_laplacian_gets_the_least_norm_solution_or_a_reason():
    a = DEFINITE["laplacian"]
    b = a @ rng.standard_normal(a.shape[0])
    np.testing.assert_allclose(solve(a, b, tol=1e-12).x, np.linalg.pinv(dense(a), hermitian=True) @ b, atol=1e-8)
    with pytest.raises(MMFError, match="sum to zero"):
        solve(a, b + 1)


def test_a_zero_right_hand_side():
    assert not solve(GRID, np.zeros(400)).x.any()


def test_the_command_writes_only_a_converged_solution(cli):
    sp.save_npz("a.npz", GRID)
    np.savetxt("b.txt", np.ones(400))
    assert cli("solve", "a.npz", "b.txt", "-o", "x.npy")["residual"] < 1e-8
    np.testing.assert_allclose(GRID @ np.load("x.npy"), 1, atol=1e-6)
    failed = cli.run("solve", "a.npz", "b.txt", "-o", "y.npy", "--max-iterations", 2)
    assert (failed.exit_code, json.loads(failed.stdout)["converged"]) == (1, False)
    assert "did not converge" in failed.stderr
    assert not Path("y.npy").exists()
    assert "34 rows" in cli.refusal("solve", KARATE, "b.txt", "-o", "y.npy")


@pytest.mark.parametrize(("matrix_unit", "unit"), [(1e-12, 1), (1e15, 1), (1, 1e12), (1e-6, 1e-15)])
@pytest.mark.parametrize("name", ["helmholtz", "saddle point"])
def test_units_do_not_matter(name, matrix_unit, unit):
    a = INDEFINITE[name]
    assert solve(a * matrix_unit, np.full(a.shape[0], unit)).converged


def test_a_solution_too_large_for_float64_is_refused():
    with pytest.raises(MMFError, match="too large"):
        solve(1e-200 * np.eye(3), np.full(3, 1e200))
