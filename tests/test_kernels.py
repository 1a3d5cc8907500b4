"""The radial kernels, against scikit-learn's."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.gaussian_process.kernels import Matern

import mmfcli
from mmfcli import Kernel, OptionError

SMOOTHNESS = {"exponential": 0.5, "matern32": 1.5, "matern52": 2.5, "rbf": np.inf}


@pytest.mark.parametrize("kind", SMOOTHNESS)
@pytest.mark.parametrize("dimensions", [2, 40])
@pytest.mark.parametrize("form", [np.array, sp.csr_array])
@pytest.mark.parametrize("each_column", [False, True])
def test_formulas_hold_for_near_and_equal_points_too(rng, kind, dimensions, form, each_column):
    x = rng.standard_normal((30, dimensions))
    x = np.vstack([x, x[:3], x[3:6] + 1e-9])
    bandwidth = rng.uniform(2, 9, dimensions) if each_column else 3.0
    kernel = Kernel(form(x), kind, bandwidth)
    expected = Matern(bandwidth, nu=SMOOTHNESS[kind])(x)
    np.testing.assert_allclose(kernel.toarray(), expected, rtol=1e-12)
    np.testing.assert_allclose(kernel.columns(np.array([4, 1])), expected[:, [4, 1]], rtol=1e-12)


@pytest.mark.parametrize("kind", SMOOTHNESS)
def test_points_beyond_the_range_of_squares_are_unrelated(kind):
    assert Kernel([[0.0], [1e200], [-1e200]], kind, 1.0).toarray().tolist() == np.eye(3).tolist()


def test_a_bandwidth_for_each_column_is_recorded(cli, rng):
    np.save("x.npy", x := rng.standard_normal((40, 2)))
    report = cli("factorize", "x.npy", "--as", "matern32", "--bandwidth", "0.5,2", "-o", "f.h5")
    assert report["input"]["bandwidth"] == [0.5, 2]
    assert mmfcli.verify(mmfcli.load("f.h5"), Kernel(x, "matern32", [0.5, 2])).same_matrix
    assert cli("reconstruct", "f.h5", "--against", "x.npy")["same_matrix"]
    with pytest.raises(OptionError, match="each of the 2 columns"):
        Kernel(x, bandwidth=[1, 2, 3])
