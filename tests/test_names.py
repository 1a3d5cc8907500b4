"""The names of rows and columns reach every output, from every format that has them."""

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import mmfcli
from tests.support import kernel

NAMES = ["Zoë", "007", "a, b", "NA x", "#5", 'say "hi"']
FRAME = pd.DataFrame(kernel(6) + np.eye(6), index=NAMES, columns=NAMES)
pytestmark = pytest.mark.usefixtures("cli")


@pytest.mark.parametrize("name", ["a.npz", "a.h5", "a.mtx", "a.csv", "a.tsv.gz"])
@pytest.mark.parametrize("part", ["approximation", "h"])
@pytest.mark.parametrize("names", [NAMES, [30, 10, 20, 5, 6, 7]], ids=["text", "integers"])
def test_our_own_outputs_keep_them(cli, name, part, names):
    pd.DataFrame(FRAME.to_numpy(), names, names).to_csv("covariance.csv")
    cli("factorize", "covariance.csv", "--core", 6, "-o", "f.h5")
    cli("reconstruct", "f.h5", "--part", part, "-o", name)
    back = mmfcli.read(name)
    assert back.nodes.tolist() == back.column_ids.tolist() == names
    np.testing.assert_allclose(back.toarray(), FRAME)


@pytest.mark.parametrize("name", ["x.csv", "x.npz", "x.h5", "x.mtx"])
def test_a_solution_is_matched_by_name_when_it_comes_back(cli, name):
    FRAME.to_csv("a.csv")
    b = pd.DataFrame({"wind": np.arange(6.0), "snow": 1.5}, index=NAMES[::-1])
    b.to_csv("b.csv")
    cli("solve", "a.csv", "b.csv", "--tol", 1e-12, "-o", name)
    FRAME.iloc[::-1, ::-1].to_csv("reversed.csv")
    cli("factorize", "reversed.csv", "--core", 6, "-o", "f.h5")
    cli("apply", "f.h5", name, "-o", "again.csv")
    again = pd.read_csv("again.csv", index_col="node")
    np.testing.assert_allclose(again.loc[b.index], b, atol=1e-9)
    assert name == "x.mtx" or list(again) == ["wind", "snow"]


@pytest.mark.parametrize("name", ["x.npz", "x.h5"])
def test_a_vector_with_integer_ids_is_not_taken_for_two(name):
    mmfcli.write(name, np.array([1.5, 2.5]), nodes=[7, 3])
    back = mmfcli.read(name)
    assert (back.toarray().tolist(), back.nodes.tolist()) == ([[1.5], [2.5]], [7, 3])


def test_results_join_back_in_pandas(cli, rng):
    table = pd.DataFrame(rng.standard_normal((6, 2)), columns=["x", "y"]).assign(name=NAMES)
    table.to_csv("points.csv", index=False)
    cli("cluster", "points.csv", "--as", "rbf", "-o", "clusters.csv")
    cli("coherence", "points.csv", "--as", "rbf", "--scores", "scores.csv")
    for name in ("clusters.csv", "scores.csv"):
        assert len(table.merge(pd.read_csv(name), left_on="name", right_on="node")) == 6


def put_sparse(group, a):
    group.attrs.update({"encoding-type": f"{a.format}_matrix", "shape": a.shape})
    group.update({name: getattr(a, name) for name in ("data", "indices", "indptr")})


def test_anndata():
    with h5py.File("cells.h5ad", "w") as file:
        file.create_group("obs").attrs["_index"] = "barcode"
        file["obs/barcode"] = NAMES
        file.create_group("var").attrs["_index"] = "_index"
        file["var/_index/values"] = ["CD4", "CD8"]
        file["X"] = file["obsm/X_pca"] = np.ones((6, 2))
        put_sparse(file.create_group("obsp/connectivities"), sp.csr_array(FRAME))
    for dataset, columns in {"X": ["CD4", "CD8"], "obsm/X_pca": None, "obsp/connectivities": NAMES}.items():
        found = mmfcli.read("cells.h5ad", dataset=dataset)
        assert found.nodes.tolist() == NAMES
        assert (None if found.column_ids is None else found.column_ids.tolist()) == columns


@pytest.mark.parametrize("features", ["features/id", "genes"])
def test_10x(features):
    with h5py.File("counts.h5", "w") as file:
        put_sparse(file.create_group("matrix"), sp.csc_array(np.ones((2, 3))))
        file["matrix/barcodes"] = np.array([b"AAC-1", b"AAG-1", b"AAT-1"])
        file[f"matrix/{features}"] = np.array([b"g1", b"g2"])
    assert mmfcli.read("counts.h5", bipartite=True).nodes.tolist() == ["g1", "g2", "AAC-1", "AAG-1", "AAT-1"]


def test_a_pandas_frame_in_hdf5_keeps_all_its_columns():
    with h5py.File("frame.h5", "w") as file:
        frame = file.create_group("df")
        frame.attrs["pandas_type"] = np.bytes_("frame")
        frame.update({"axis0": np.array([b"x", b"n", b"y"]), "axis1": np.array([b"p", b"q"])})
        frame.update({"block0_items": np.array([b"x", b"y"]), "block0_values": [[0.5, 1.5], [2.5, 3.5]]})
        frame.update({"block1_items": np.array([b"n"]), "block1_values": [[7], [8]]})
    found = mmfcli.read("frame.h5")
    assert (found.matrix.tolist(), found.nodes.tolist()) == ([[0.5, 7, 1.5], [2.5, 8, 3.5]], ["p", "q"])
    assert mmfcli.read("frame.h5", use="y,n").matrix.tolist() == [[1.5, 7], [3.5, 8]]


def test_ids_match_however_unicode_spells_them():
    x = mmfcli.solve(FRAME, dict.fromkeys(["Zoe\u0308", "NA\xa0x", "007", "a, b", "#5", 'say "hi"'], 1.0)).x
    np.testing.assert_allclose(FRAME @ x, 1)
