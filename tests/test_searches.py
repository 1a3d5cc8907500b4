"""Each search against brute force."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import approx_fprime, minimize

import mmfcli
from mmfcli import factorize, gallery
from mmfcli.engine.refine import error_and_gradient
from mmfcli.search.exact_pairs import cheapest_matching
from tests.support import KARATE, dense, kernel, operator_of, path, random_symmetric, reference_q

ANGLES = np.linspace(0, np.pi, 4001)


def wavelet_costs(a, wavelets):
    images = wavelets @ a
    return 2 * (np.square(images).sum(axis=-1) - (images * wavelets).sum(axis=-1) ** 2)


def best_pair_cost(a, i, j):
    wavelets = np.zeros((len(ANGLES), len(a)))
    wavelets[:, i], wavelets[:, j] = np.cos(ANGLES), np.sin(ANGLES)
    return wavelet_costs(a, wavelets).min()


def assert_pairs_are_optimal(a, **options):
    a = dense(a)
    factors = factorize(a, sizes=[(len(a) + 1) // 2], order=2, **options)
    q = reference_q(factors)
    assert len(factors.rotations)
    for i, j in factors.rotations.support.reshape(-1, 2):
        assert wavelet_costs(a, q[i]) <= best_pair_cost(a, i, j) + 1e-10


@given(st.integers(4, 12), st.integers(0, 999), st.sampled_from(["greedy", "exact", "random"]))
@settings(max_examples=40)
def test_each_pair_has_its_best_angle(n, seed, search):
    assert_pairs_are_optimal(random_symmetric(n, seed=seed), search=search)


@pytest.mark.parametrize("nudge", [0, 1e-12, 1e-6])
@pytest.mark.parametrize(
    "a", [path(12), gallery.grid(25), gallery.grid(12, dimensions=1)], ids=["path", "grid", "line"]
)
def test_the_angle_is_best_where_two_minima_tie(a, nudge):
    assert_pairs_are_optimal(dense(a) + nudge * random_symmetric(a.shape[0]))


@pytest.mark.parametrize("seed", range(4))
def test_each_jacobi_level_takes_the_best_pair(seed):
    a = dense(random_symmetric(9, 0.5 if seed % 2 else 1, seed))
    factors, left = factorize(a, method="jacobi", search="exact", core=2), a
    for level, discarded in enumerate(np.diff(np.square(factors.level_errors * factors.norm), prepend=0), 1):
        best = min(best_pair_cost(left, i, j) for i, j in combinations(range(len(left)), 2))
        assert discarded == pytest.approx(best, abs=1e-4)
        assert discarded <= best + 1e-10
        left = dense(factorize(a, method="jacobi", levels=level).core)


@pytest.mark.parametrize("seed", range(6))
def test_a_grown_wavelet_is_the_best_on_its_support(seed):
    a, rng = random_symmetric(10, seed=seed), np.random.default_rng(seed)
    factors = factorize(a, method="jacobi", order=4, levels=1)
    support = np.eye(10)[factors.rotations.support]
    tries = (
        minimize(lambda v: wavelet_costs(a, v / np.linalg.norm(v) @ support), rng.standard_normal(len(support)))
        for _ in range(20)
    )
    assert (factors.relative_error * factors.norm) ** 2 <= min(found.fun for found in tries) * (1 + 1e-4)


def matchings(rows, count):
    if count == 0:
        yield []
    elif len(rows) >= 2 * count:
        yield from matchings(rows[1:], count)
        for other in rows[1:]:
            for rest in matchings([row for row in rows[1:] if row != other], count - 1):
                yield [(rows[0], other), *rest]


@given(st.integers(2, 9), st.integers(1, 4), st.integers(0, 999), st.sampled_from([1, 30]))
def test_exact_matching_against_enumeration(n, count, seed, power):
    costs, count = abs(random_symmetric(n, seed=seed)) ** power, min(count, n // 2)
    pairs = cheapest_matching(costs, count)
    assert len(set(pairs.ravel())) == 2 * count
    best = min(sum(costs[pair] for pair in matching) for matching in matchings(list(range(n)), count))
    assert costs[tuple(pairs.T)].sum() == pytest.approx(best, rel=1e-9, abs=1e-15 * costs.max())


def test_the_exact_search_matches_on_the_true_costs():
    a = random_symmetric(8)
    chosen = factorize(a, search="exact", sizes=[5]).rotations.support.reshape(-1, 2)
    costs = {pair: best_pair_cost(a, *pair) for pair in combinations(range(8), 2)}
    best = min(matchings(list(range(8)), 3), key=lambda matching: sum(map(costs.get, matching)))
    assert sorted(map(sorted, chosen.tolist())) == sorted(map(list, best))


def test_treelets_follow_their_definition():
    a = np.cov(np.random.default_rng(0).standard_normal((12, 12)) @ np.random.default_rng(1).standard_normal((12, 60)))
    c, active, expected = a.copy(), list(range(12)), []
    while len(active) > 1:
        pair = list(max(combinations(active, 2), key=lambda p: abs(c[p]) / np.sqrt(c[p[0], p[0]] * c[p[1], p[1]])))
        turn = np.eye(12)
        variances, turn[np.ix_(pair, pair)] = np.linalg.eigh(c[np.ix_(pair, pair)])
        c = turn.T @ c @ turn
        active.remove(pair[0])
        expected.append(variances[0])
    factors = factorize(a, method="treelet", core=1)
    np.testing.assert_allclose(factors.diagonal[np.argsort(factors.retired_at)[1:]], expected)


@pytest.mark.parametrize("order", [2, 5, 24])
def test_the_refinement_gradient_against_differences(order):
    a = random_symmetric(40)
    factors = factorize(a, core=30, order=order)

    def error(values):
        return error_and_gradient(a, replace(factors.rotations, values=values), factors.core_rows)

    value, gradient = error(factors.rotations.values)
    assert value == pytest.approx((factors.relative_error * factors.norm) ** 2)
    np.testing.assert_allclose(
        gradient, approx_fprime(factors.rotations.values, lambda v: error(v)[0], 1e-7), atol=1e-3
    )


@pytest.mark.parametrize(
    "options", [{"order": 2}, {"order": 6}, {"order": 24}, {"method": "jacobi"}, {"method": "treelet"}]
)
def test_refinement_lowers_the_error_on_the_same_supports(options):
    runs = [factorize(kernel(80, 1.0), core=6, refine=sweeps, **options) for sweeps in (0, 1, 10)]
    assert runs[0].relative_error > runs[1].relative_error > runs[2].relative_error
    np.testing.assert_equal(runs[0].rotations.support, runs[2].rotations.support)


@pytest.mark.parametrize(("order", "bound"), [(2, 1.06), (8, 0.28)])
def test_the_karate_club(order, bound):
    a = operator_of(mmfcli.read(KARATE).matrix, "normalized-laplacian")
    factors = factorize(a, core=8, order=order, method="jacobi", refine=100)
    assert factors.relative_error * factors.norm < bound


def test_the_seed_steers_the_random_search():
    first, again, other = (
        factorize(kernel(60), core=5, search="random", seed=seed).relative_error for seed in (1, 1, 2)
    )
    assert first == again != other
