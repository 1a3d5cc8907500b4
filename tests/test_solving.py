"""The preconditioner and the solver."""

import json
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.linalg import cg, spsolve

from mmfcli import MMFError, gallery, preconditioner, solve
from mmfcli.solvers import krylov
from tests.support import KARATE, Plate, dense, kernel, operator_of, path, random_symmetric, star, truss

_rng = np.random.default_rng(0)
GRID = gallery.grid(400)
SIGNS = sp.diags_array(_rng.choice([-1.0, 1.0], 400) * 10 ** _rng.uniform(-2, 2, 400))
CONSTRAINTS = sp.random_array((60, 400), density=0.02, rng=_rng) + sp.eye_array(60, 400)
GRAPH = sp.csr_array(sp.block_diag([gallery.hubs(200), path(100), star(80), sp.csr_array((3, 3))]))
DEFINITE = {
    "grid": GRID,
    "signed and scaled": SIGNS @ GRID @ SIGNS,
    "diagonal": sp.diags_array(np.arange(1.0, 100)),
    "one row": np.array([[2.0]]),
    "dense": kernel(150) + np.eye(150),
    "tiny": GRID * 1e-200,
    "truss": truss(12, 4, 4)[0],
    "laplacian": operator_of(GRAPH, "laplacian"),
    "normalized laplacian": operator_of(GRAPH, "normalized-laplacian"),
}
INDEFINITE = {
    "helmholtz": GRID - 0.5 * sp.eye_array(400),
    "saddle point": sp.block_array([[GRID, CONSTRAINTS.T], [CONSTRAINTS, None]]),
    "adjacency": path(100),
    "random": random_symmetric(120, 0.1) + 0.1 * sp.eye_array(120),
    "positive diagonal": sp.csr_array(path(200) + 0.3 * sp.eye_array(200)),
}


@pytest.mark.parametrize("name", DEFINITE | INDEFINITE)
def test_the_cycle_is_symmetric_and_semidefinite(name):
    cycle = preconditioner((DEFINITE | INDEFINITE)[name])
    m = cycle @ np.eye(cycle.shape[0])
    m /= abs(m).max()
    assert cycle.definite == (name in DEFINITE)
    np.testing.assert_allclose(m, m.T, atol=1e-9)
    assert np.linalg.eigvalsh(m)[0] > -1e-10


@pytest.mark.parametrize("name", DEFINITE | INDEFINITE)
def test_the_residual_is_the_true_one(name, rng):
    a = (DEFINITE | INDEFINITE)[name]
    b = a @ rng.standard_normal((a.shape[0], 2))
    solution, scale = solve(a, b, tol=1e-9), abs(b).max()
    residuals = np.linalg.norm((b - a @ solution.x) / scale, axis=0) / np.linalg.norm(b / scale, axis=0)
    assert solution.converged
    assert solution.residual == pytest.approx(residuals.max(), abs=1e-14)
    if np.count_nonzero(dense(a)) > 0.9 * a.shape[0] ** 2:
        assert solution.method == "direct"
    else:
        assert solution.method == ("cg" if name in DEFINITE else "minres")


def test_iterations_hardly_grow_with_the_grid():
    def iterations(n):
        a, steps = gallery.grid(n), []
        assert cg(a, np.ones(n), rtol=1e-8, M=preconditioner(a), callback=steps.append)[1] == 0
        return len(steps)

    assert iterations(90_000) < 2 * iterations(2500)  # without multigrid it would be six times


def test_a_negative_definite_system_uses_conjugate_gradients():
    solution = solve(-GRID, np.ones(400))
    assert solution.method == "cg"
    np.testing.assert_allclose(solution.x, np.linalg.solve(-dense(GRID), np.ones(400)), rtol=1e-6)


def test_a_laplacian_gets_the_least_norm_solution_or_a_reason(rng):
    a = DEFINITE["laplacian"]
    b = a @ rng.standard_normal(a.shape[0])
    np.testing.assert_allclose(solve(a, b, tol=1e-12).x, np.linalg.pinv(dense(a), hermitian=True) @ b, atol=1e-8)
    with pytest.raises(MMFError, match="sum to zero"):
        solve(a, b + (a.diagonal() > 0))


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


@pytest.mark.parametrize("method", [krylov.conjugate_gradients, krylov.minres, krylov.gmres])
@given(n=st.integers(1, 25), seed=st.integers(0, 999), steps=st.integers(1, 6))
@settings(max_examples=30)
def test_each_krylov_method_knows_its_own_residual(method, n, seed, steps):
    rng = np.random.default_rng(seed)
    a, b, weights = rng.standard_normal((n, n)), rng.standard_normal(n), rng.uniform(0.5, 2, n)
    a = {krylov.gmres: a, krylov.minres: a + a.T, krylov.conjugate_gradients: a @ a.T + np.eye(n)}[method]
    seen = []

    def done(residual):
        seen.append(residual.copy())
        return len(seen) == min(steps, n)

    x = method(a.__matmul__, weights.__mul__, b, done)
    np.testing.assert_allclose(seen[-1], b - a @ x, atol=1e-8)


PLATE = Plate(40)
AS_WRITTEN = {
    **{f"penalty {p:g}": (*PLATE.by_penalty(PLATE.free(), p), "cg") for p in (1e8, 1e15, 1e30)},
    "penalty and jumps": (*PLATE.by_penalty(PLATE.free(1e7), 1e30), "cg"),
    "penalty, indefinite": (*PLATE.by_penalty(PLATE.free() - 0.02 * sp.eye_array(1600), 1e30), "minres"),
    "penalty and wind": (*PLATE.by_penalty(PLATE.free() + PLATE.wind(0.3, turning=True), 1e20), "gmres"),
    "identity rows": (*PLATE.by_identity_rows(PLATE.free()), "cg"),
    "identity rows in steel": (*PLATE.by_identity_rows(2e11 * PLATE.free()), "cg"),
    "identity rows, negated": (*PLATE.by_identity_rows(-PLATE.free()), "cg"),
    "circular wind": (gallery.grid(1600) + PLATE.wind(0.5, turning=True), np.ones(1600), "gmres"),
    "gale": (gallery.grid(1600) + PLATE.wind(0.95), np.ones(1600), "gmres"),
    "jumps": (PLATE.free(1e8) + sp.diags_array(PLATE.held), np.ones(1600), "cg"),
    "float32, slightly asymmetric": (
        sp.diags_array([-1.0002, 2, -0.9998], offsets=[-1, 0, 1], shape=(4000, 4000), dtype=np.float32),
        np.ones(4000),
        "cg",
    ),
    "no diagonal": (sp.csr_array(np.roll(dense(GRID), 150, axis=0)), np.ones(400), "gmres"),
}


@pytest.mark.parametrize("name", AS_WRITTEN)
def test_systems_as_codes_write_them(name):
    a, b, method = AS_WRITTEN[name]
    solution = solve(a, b)
    exact = sp.csr_array(a, dtype=float)
    weights = 1 / abs(exact).sum(axis=1)
    direct = spsolve(sp.csc_array(sp.diags_array(weights) @ exact), weights * b)
    assert (solution.converged, solution.method) == (True, method)
    assert np.linalg.norm(solution.x - direct) < 1e-5 * np.linalg.norm(direct)
    assert solution.residual == pytest.approx(np.linalg.norm(b - exact @ solution.x) / np.linalg.norm(b))
    assert solution.limited_by_rounding == (solution.residual > 1e-8)


@given(seed=st.integers(0, 999), decades=st.integers(1, 15), speed=st.sampled_from([0, 0.3]))
@settings(max_examples=15)
def test_the_scale_of_the_rows_does_not_matter(seed, decades, speed):
    a, rng = GRID + Plate(20).wind(speed, turning=True), np.random.default_rng(seed)
    scale = rng.choice([-1, 1], 400) * 10 ** rng.uniform(-decades, decades, 400)
    plain, scaled = solve(a, np.ones(400)), solve(sp.diags_array(scale) @ a, scale)
    assert scaled.converged
    assert scaled.iterations <= plain.iterations + 5
    np.testing.assert_allclose(scaled.x, plain.x, rtol=1e-6)


def test_a_tolerance_below_rounding_is_a_success_that_says_so():
    solution = solve(GRID, np.ones(400), tol=1e-20)
    assert solution.converged and solution.limited_by_rounding
    assert 1e-20 < solution.residual < 1e-13


@pytest.mark.parametrize("stray", [1, 1e-3, 1e-6])
@pytest.mark.parametrize("transposed", [False, True])
def test_a_singular_system_with_no_solution_is_no_success(stray, transposed):
    graph = sp.csr_array(abs(random_symmetric(300, 0.05)) + path(300))
    a = operator_of(graph, "normalized-laplacian")
    a = a @ sp.diags_array(np.linspace(1, 2, 300)) if transposed else a
    assert not solve(a, a @ np.sin(np.arange(300)) + stray).converged


def test_a_float32_laplacian_is_singular_and_a_shifted_one_is_not():
    graph = sp.csr_array(abs(random_symmetric(300, 0.05)) + path(300))
    a, b = operator_of(graph, "laplacian"), np.sin(np.arange(300))
    b = (b - b.mean()).astype(np.float32)
    solution = solve(a.astype(np.float32), b)
    assert solution.converged
    np.testing.assert_allclose(solution.x, np.linalg.pinv(dense(a), hermitian=True) @ b, atol=1e-5)
    with pytest.raises(MMFError, match="sum to zero"):
        solve(a.astype(np.float32), b + 1)
    shifted = (a + 1e-4 * sp.eye_array(300)).astype(np.float32)
    np.testing.assert_allclose(solve(shifted, b + 1).x, np.linalg.solve(dense(shifted).astype(float), b + 1), rtol=1e-6)


def test_a_lone_triangle_is_solved_only_as_the_user_says(cli):
    sp.save_npz("a.npz", sp.tril(GRID))
    np.save("b.npy", np.ones(400))
    assert "--triangular" in cli.refusal("solve", "a.npz", "b.npy", "-o", "x.npy")
    cli("solve", "a.npz", "b.npy", "-o", "x.npy", "--triangular")
    np.testing.assert_allclose(sp.tril(GRID) @ np.load("x.npy"), 1, atol=1e-6)
    assert cli("solve", "a.npz", "b.npy", "-o", "x.npy", "--symmetrize")["input"]["symmetrized"] == "mirrored"
    np.testing.assert_allclose(GRID @ np.load("x.npy"), 1, atol=1e-6)


def test_threads_do_not_change_the_solution():
    a = gallery.grid(40_000)
    one, five = (solve(a, np.ones(40_000), threads=threads) for threads in (1, 5))
    np.testing.assert_allclose(one.x, five.x, rtol=1e-9)
    assert one.iterations == five.iterations


SHARED = {
    "grid": GRID,
    "laplacian": DEFINITE["laplacian"],
    "truss": DEFINITE["truss"],
    "dense": DEFINITE["dense"],
    "helmholtz": INDEFINITE["helmholtz"],
    "identity rows": AS_WRITTEN["identity rows in steel"][0],
    "wind": AS_WRITTEN["circular wind"][0],
}


@pytest.mark.parametrize("count", [4, 10, 13])
@pytest.mark.parametrize("name", SHARED)
def test_each_of_many_columns_is_solved_in_its_own_unit(name, count, rng):
    a = SHARED[name]
    units = 10.0 ** rng.choice([-200, -6, 0, 9, 200], count) * (np.arange(count) != 5)
    plain = a @ rng.standard_normal((a.shape[0], count))
    solution = solve(a, plain * units, tol=1e-11)
    assert solution.converged
    assert not solution.x[:, units == 0].any()
    x = solution.x[:, units > 0] / units[units > 0]
    np.testing.assert_allclose(x, solve(a, plain[:, units > 0], tol=1e-11).x, atol=1e-6)
    np.testing.assert_allclose(x[:, -1], solve(a, plain[:, -1], tol=1e-11).x, atol=1e-6)
    b = plain[:, units > 0]
    assert (np.linalg.norm(a @ x - b, axis=0) < 2e-11 * np.linalg.norm(b, axis=0)).all()


@pytest.mark.parametrize("method", [krylov.conjugate_gradients, krylov.minres])
def test_a_column_among_others_has_the_iterates_that_it_has_alone(method, rng):
    a, b = dense(GRID), rng.standard_normal((400, 8))
    b[:, 0] = np.linalg.eigh(a)[1][:, 3]  # which is done after one step

    def solved(b):
        return method(a.__matmul__, np.copy, b, lambda residual: np.linalg.norm(residual, axis=0) < 1e-3)

    np.testing.assert_allclose(solved(b), np.column_stack([solved(column.copy()) for column in b.T]), atol=1e-9)


def test_one_column_without_a_solution_fails_them_all(rng):
    a = operator_of(sp.csr_array(abs(random_symmetric(300, 0.05)) + path(300)), "normalized-laplacian")
    b = a @ rng.standard_normal((300, 5))
    assert solve(a, b).converged
    b[:, 3] += 1e-3
    assert not solve(a, b).converged


@pytest.mark.parametrize(
    ("a", "name"),
    [
        (gallery.grid(2500) + 2 * sp.eye_array(2500), "diagonal"),
        (gallery.grid(2500), "multigrid"),
        (SIGNS @ GRID @ SIGNS, "incomplete-cholesky"),
    ],
)
def test_the_cheapest_preconditioner_that_is_quick_is_kept(a, name):
    solution = solve(a, np.ones(a.shape[0]))
    assert (solution.converged, solution.preconditioner) == (True, name)


@pytest.mark.parametrize("limit", [1, 3, 4, 6])
def test_the_limit_on_iterations_holds_across_preconditioners(limit):
    assert solve(gallery.grid(2500), np.ones(2500), max_iterations=limit).iterations == limit


def test_rigid_motions_save_iterations_and_leave_the_solution(cli):
    a, motions = truss(60, 4, 4)
    sp.save_npz("a.npz", a)
    np.savetxt("b.txt", np.ones(a.shape[0]))
    np.savetxt("motions.csv", motions, delimiter=",", header="x,y,z,rx,ry,rz", comments="")
    plain = cli("solve", "a.npz", "b.txt", "-o", "x.npy")
    helped = cli("solve", "a.npz", "b.txt", "--near-null", "motions.csv", "-o", "y.npy")
    assert helped["iterations"] < min(35, plain["iterations"] / 3)
    assert helped["near_null"]["file"] == "motions.csv"
    exact = spsolve(sp.csc_array(a), np.ones(a.shape[0]))
    np.testing.assert_allclose(np.load("y.npy"), exact, atol=1e-6 * abs(exact).max())
    assert "--near-null" in cli.refusal("solve", "a.npz", "b.txt", "--near-null", KARATE, "-o", "z.npy")
    assert "also an input" in cli.run("solve", "a.npz", "b.txt", "--near-null", "y.npy", "-o", "y.npy").stderr


@pytest.mark.parametrize("count", [1, 2, 7])
@pytest.mark.parametrize("name", SHARED)
def test_useless_near_null_vectors_do_no_harm_to_the_solution(name, count, rng):
    a = SHARED[name]
    vectors = rng.standard_normal((a.shape[0], count)) * (rng.random((a.shape[0], 1)) < 0.7)
    vectors[:, -1] = 1e30 * vectors[:, 0]
    b = a @ rng.standard_normal(a.shape[0])
    assert np.linalg.norm(a @ solve(a, b, near_null=vectors).x - b) <= 1e-8 * np.linalg.norm(b)


@pytest.mark.parametrize(
    ("vectors", "message"),
    [
        (np.ones(399), "400 rows"),
        (np.zeros((400, 2)), "column of zeros"),
        (np.full(400, np.nan), "(?i)nan"),
        (np.ones((400, 33)), "32 columns at most"),
    ],
)
def test_bad_near_null_vectors_are_refused(vectors, message):
    with pytest.raises(MMFError, match=message):
        preconditioner(GRID, near_null=vectors)


@given(seed=st.integers(0, 999), n=st.integers(1, 40), decades=st.integers(0, 30))
@settings(max_examples=25)
def test_a_dense_matrix_is_factored_whatever_the_units_of_its_rows(seed, n, decades):
    rng = np.random.default_rng(seed)
    a, b, units = rng.standard_normal((n, n)), rng.standard_normal(n), 10 ** rng.uniform(-decades, decades, n)
    solution = solve(units[:, None] * a, units * b)
    assert (solution.converged, solution.method) == (True, "direct")
    np.testing.assert_allclose(solution.x, np.linalg.solve(a, b), rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("rank", [1, 5, 29])
@pytest.mark.parametrize("integers", [False, True])
def test_a_singular_dense_matrix_is_solved_only_within_its_range(rank, integers, rng):
    root = rng.integers(1, 5, (30, rank)) if integers else rng.standard_normal((30, rank))
    a = 1.0 * root @ root.T
    b = a @ rng.standard_normal(30)
    assert np.linalg.norm(a @ solve(a, b).x - b) <= 1e-8 * np.linalg.norm(b)
    assert not solve(a, b + np.linalg.norm(b) * 1e-3 * rng.standard_normal(30)).converged


def test_a_dense_laplacian_gets_the_least_norm_solution(rng):
    a = np.diag(kernel(40).sum(axis=1)) - kernel(40)
    b = a @ rng.standard_normal(40)
    np.testing.assert_allclose(solve(a, b, tol=1e-12).x, np.linalg.pinv(a, hermitian=True) @ b, atol=1e-8)


@pytest.mark.parametrize("seed", range(12))
def test_laplacians_with_weights_of_ten_decades(seed):
    rng = np.random.default_rng(seed)
    n = 30 if seed % 2 else 300
    graph = sp.triu(gallery.hubs(n) + path(n), 1, format="csr")
    graph.data = 10 ** rng.uniform(-5, 5, graph.nnz)
    plain, normalized = (operator_of(graph + graph.T, kind) for kind in ("laplacian", "normalized-laplacian"))
    x = rng.standard_normal((graph.shape[0], 4))
    assert solve(plain, plain @ x).converged
    assert solve(normalized, normalized @ x).converged
    assert not solve(normalized, normalized @ x[:, 0] + 1e-3 * x[:, 1], max_iterations=300).converged


@given(seed=st.integers(0, 10**6), n=st.sampled_from([3, 4, 5, 40]), is_symmetric=st.booleans())
@settings(max_examples=60)
def test_a_repeated_equation_with_another_right_side_is_no_success(seed, n, is_symmetric):
    rng = np.random.default_rng(seed)
    a, rows = rng.integers(-2, 3, (n, n)), [*range(n - 1), 0]
    a = (a + a.T)[rows][:, rows] if is_symmetric else a[rows]
    b = a @ rng.integers(1, 4, n) + (np.arange(n) == 0) * rng.choice([1, 1e-3])
    with suppress(MMFError):
        assert not solve(a, b, triangular=True, max_iterations=300).converged


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ([[-1, 2, -2, 2], [0, 0, 0, 0], [2, 1, 0, 2], [1, -2, 0, 0]], [1, -2, -2, 3]),
        ([[0, 0, -1], [0, 0, -1], [-1, -1, 0]], [3, -3, 0]),
    ],
)
def test_the_rounding_of_a_huge_x_excuses_no_residual(a, b):
    assert not solve(a, b).converged


def test_an_empty_row_is_named():
    with pytest.raises(MMFError, match="row 2 of the matrix is empty"):
        solve(np.diag([1.0, 0, 2]), [1, 1, 1])


def test_a_constraint_that_sums_to_zero_leaves_a_dense_matrix_its_factors(rng):
    constraint = np.eye(30)[:1] - np.eye(30)[1:2]
    a = np.block([[kernel(30) + 1e-6 * np.eye(30), constraint.T], [constraint, np.zeros((1, 1))]])
    solution = solve(a, rng.standard_normal(31))
    assert (solution.converged, solution.method) == (True, "direct")


def test_the_preconditioner_refuses_a_complex_vector():
    with pytest.raises(MMFError, match="complex"):
        preconditioner(GRID) @ np.full(400, 1j)
