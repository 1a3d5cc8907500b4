"""The factor file holds everything, and is never trusted."""

from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mmfcli
from mmfcli import MMFError, factorize, gallery
from mmfcli.factors.merge_tree import MergeTree
from mmfcli.rotations.reflectors import Rotations
from tests.support import factorized, kernel, matrices, path

STORED = Path(__file__).parent / "factor_files"
pytestmark = pytest.mark.usefixtures("cli")


@given(
    a=matrices,
    core=st.integers(1, 40),
    options=st.sampled_from([{}, {"order": 5}, {"order": 24}, {"objective": "smooth"}]),
)
@settings(max_examples=40)
def test_saving_and_loading_loses_nothing(a, core, options):
    factors = factorized(a, core=core, **options)
    factors.save("f.h5")
    loaded = mmfcli.load("f.h5")
    np.testing.assert_equal(loaded.arrays(), factors.arrays())
    np.testing.assert_equal(loaded.h.toarray(), factors.h.toarray())
    assert (loaded.options, loaded.norm, loaded.per_level) == (factors.options, factors.norm, factors.per_level)
    loaded.save("again.h5")
    assert Path("again.h5").read_bytes() == Path("f.h5").read_bytes()


@pytest.mark.parametrize(
    "nodes", [np.array([-4, 0, 2**62]), np.array([1, 2, 3]), np.array(["é", "b c", "007"], object)]
)
def test_ids_are_kept(nodes):
    replace(factorize(path(3)), nodes=nodes).save("f.h5")
    assert mmfcli.load("f.h5").nodes.tolist() == nodes.tolist()


@pytest.mark.parametrize("file", sorted(STORED.glob("*.h5")), ids=lambda file: file.name)
def test_files_of_released_versions_keep_opening(file):
    factors, expected = mmfcli.load(file), np.load(file.with_suffix(".npz"))
    np.testing.assert_allclose(factors @ np.arange(factors.n), expected["product"], atol=1e-10)
    assert factors.relative_error == expected["relative_error"]
    assert (None if factors.nodes is None else factors.nodes.tolist()) == (expected["nodes"].tolist() or None)
    assert (factors.tree is not None) == (factors.options["objective"] == "smooth")


def test_newer_and_foreign_files_are_refused():
    factorize(path(9)).save("f.h5")
    with h5py.File("f.h5", "r+") as file:
        file.attrs["version"] = 2
    with pytest.raises(MMFError, match="version 2, is newer"):
        mmfcli.load("f.h5")
    with h5py.File("other.h5", "w") as file:
        file["a"] = np.eye(3)
    with pytest.raises(MMFError, match="not a factor file"):
        mmfcli.load("other.h5")


def test_a_damaged_file_is_refused_or_unharmed():
    factors = factorize(kernel(20), core=4)
    factors.save("f.h5")
    whole, refused = Path("f.h5").read_bytes(), 0
    for at in range(0, len(whole), 23):
        Path("bad.h5").write_bytes(whole[:at] + bytes([whole[at] ^ 16]) + whole[at + 1 :] if at % 2 else whole[:at])
        try:
            np.testing.assert_equal(mmfcli.load("bad.h5").arrays(), factors.arrays())
        except MMFError:
            refused += 1
    assert refused > 100


def test_factors_that_are_not_finite_are_not_saved():
    factors = factorize(path(9), core=2)
    with pytest.raises(MMFError, match="not a number"):
        replace(factors, diagonal=factors.diagonal * np.nan).save("f.h5")
    assert not Path("f.h5").exists()


def test_a_valid_checksum_does_not_vouch_for_the_indices(monkeypatch):
    monkeypatch.setattr("mmfcli.files.factor_file.finite_result", lambda array: array)
    factors = factorize(gallery.grid(25), core=5, objective="smooth")
    rows, starts, sizes, values = factors.rotations.arrays
    for change in (
        {"rotations": Rotations(rows + 1, starts, sizes, values)},
        {"rotations": Rotations(rows, starts + 1, sizes, values)},
        {"rotations": Rotations(rows, starts, sizes, values[1:])},
        {"rotations": Rotations(rows, starts, sizes, values * np.nan)},
        {"level_offsets": factors.level_offsets[::-1]},
        {"retired_at": factors.retired_at * 0},
        {"tree": MergeTree(factors.tree.pairs + 1, factors.tree.weights, factors.tree.degrees)},
        {"tree": MergeTree(factors.tree.pairs * 0, factors.tree.weights, factors.tree.degrees)},
    ):
        replace(factors, **change).save("f.h5")
        with pytest.raises(MMFError, match="damaged"):
            mmfcli.load("f.h5")
