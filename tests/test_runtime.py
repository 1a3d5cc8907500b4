"""The building blocks of the compiled loops, against NumPy."""

from math import copysign, sqrt

import numba
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from mmfcli.runtime import sorting, threads
from mmfcli.runtime.lanes import BYTES, LANES, any_lane, as_lanes, by_lane, lanes_at, where, zero_lanes
from mmfcli.runtime.sparse_rows import SparseRows

seeds = st.integers(0, 999)


@numba.njit
def formulas(table):
    x, y = as_lanes(table)[0], lanes_at(table.ravel(), LANES)
    results = zero_lanes((4,))
    results[0] = (x + 2) * (3 - y) / (1 + abs(x)) - -y
    results[1] = copysign(sqrt(max(x, 0.0)), min(x, y))
    results[2] = where((x < y) & (x >= 0) | (y > 1), x, 7)
    results[3] = x[5] + any_lane(x > 1.5)
    return by_lane(results)


@given(seeds)
def test_each_lane_computes_what_a_plain_number_would(seed):
    x, y = table = np.random.default_rng(seed).standard_normal((2, LANES))
    expected = [
        (x + 2) * (3 - y) / (1 + abs(x)) + y,
        np.copysign(np.sqrt(np.maximum(x, 0)), np.minimum(x, y)),
        np.where((x < y) & (x >= 0) | (y > 1), x, 7),
        np.full(LANES, x[5] + (x > 1.5).any()),
    ]
    results = formulas(table)
    np.testing.assert_allclose(results, expected, atol=1e-13)
    assert results.ctypes.data % BYTES == 0


@given(seeds, st.sampled_from([0, 1, 1000, 300_001]), st.integers(1, 9))
@settings(max_examples=15)
def test_sorting_and_taking_on_any_number_of_threads(seed, size, count):
    rng = np.random.default_rng(seed)
    keys = rng.integers(-size, size + 1, size)
    places = rng.permutation(size)
    expected = np.sort(keys)
    with threads.workers(count):
        np.testing.assert_array_equal(threads.take(keys, places), keys[places])
        restored = np.empty_like(keys)
        threads.put(restored, places, keys[places])
        np.testing.assert_array_equal(restored, keys)
        for pieces in ([keys], np.split(keys, [0, size // 5, size // 2])):
            np.testing.assert_array_equal(sorting.sorted_keys(pieces), expected)


@given(st.lists(st.integers(0, 9)))
def test_members_are_listed_by_label_and_in_order(labels):
    indices, bounds = sorting.members(np.array(labels, int), 10)
    for label in range(10):
        expected = [i for i, own in enumerate(labels) if own == label]
        assert indices[bounds[label] : bounds[label + 1]].tolist() == expected


@given(seeds, st.integers(1, 30))
def test_mirrored_rows_are_symmetric_sorted_and_without_zeros(seed, n):
    rng = np.random.default_rng(seed)
    a = sp.random_array((n, n), density=0.3, rng=rng, format="csr")[:, rng.permutation(n)]
    a.data[::4] = 0
    diagonal = rng.integers(0, 3, n).astype(float)
    mirrored = SparseRows.of(a).mirrored(diagonal)
    lower = np.tril(a.toarray(), -1)
    np.testing.assert_array_equal(mirrored.toarray(), lower + lower.T + np.diag(diagonal))
    assert mirrored.has_canonical_format
    assert mirrored.data.all()


@given(st.integers(0, 40), st.integers(1, 5))
def test_brief_jobs_each_run_once(count, thread_count):
    seen = []
    with threads.workers(thread_count):
        threads.run_each(seen.append, range(count))
    assert sorted(seen) == list(range(count))


def test_a_brief_job_that_fails_ends_the_others():
    with threads.workers(3), pytest.raises(ZeroDivisionError):
        threads.run_each(lambda item: 1 / (item - 7), range(10**5))
