"""NPY, NPZ, HDF5 and MAT files, in and out."""

import io
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

import mmfcli
from mmfcli import MMFError
from tests.support import dense

A = np.array([[1.0, 2, 0], [0, 0, 3], [4, 0, 5], [0, 6, 0]])
pytestmark = pytest.mark.usefixtures("cli")


def read(name, **options):
    return dense(mmfcli.read(name, **options).matrix)


def put_sparse(group, layout, names=("data", "indices", "indptr"), **attributes):
    matrix = sp.csr_array(A).asformat(layout)
    for name, array in zip(
        names, (matrix.data, matrix.indices.astype(np.uint64), matrix.indptr.astype(np.uint64)), strict=True
    ):
        group[name] = array
    group.attrs.update(attributes)


@pytest.mark.parametrize("dtype", ["<f8", ">f4", "f2", "i1", ">u8"])
@pytest.mark.parametrize("order", "CF")
def test_dense_types_and_orders(dtype, order):
    a = np.array(A, dtype, order=order)
    np.save("a.npy", a)
    np.savez_compressed("a.npz", a=a, labels=np.arange(4), note="text", extra=np.array([{}]))
    with h5py.File("a.h5", "w") as file:
        file["run/a"] = a
    for name in ("a.npy", "a.npz", "a.h5"):
        np.testing.assert_equal(read(name), A)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "dia"])
def test_sparse_npz(layout):
    sp.save_npz("a.npz", sp.csr_array(A).asformat(layout))
    np.testing.assert_equal(read("a.npz"), A)


def test_sparse_groups_and_matlabs_transposed_arrays():
    with h5py.File("a.h5", "w", userblock_size=512) as file:
        put_sparse(file.create_group("anndata"), "csc", **{"encoding-type": "csc_matrix", "shape": A.shape})
        put_sparse(file.create_group("h5sparse"), "csr", h5sparse_format="csr", h5sparse_shape=A.shape)
        put_sparse(file.create_group("tenx"), "csc")
        file["tenx/shape"] = A.shape
        put_sparse(file.create_group("matlab"), "csc", ("data", "ir", "jc"), MATLAB_sparse=4)
        file["full"] = A.T
        file["full"].attrs["MATLAB_class"] = np.bytes_("double")
    for name in ("anndata", "h5sparse", "/tenx", "matlab", "full"):
        np.testing.assert_equal(read("a.h5", dataset=name), A)
    with pytest.raises(MMFError, match=r"`dataset`: anndata \(4 × 3\), full \(4 × 3\), h5sparse"):
        read("a.h5")
    with pytest.raises(MMFError, match="no matrix named 'other'"):
        read("a.h5", dataset="other")


@pytest.mark.parametrize("version", "45")
def test_mat_files(version):
    scipy.io.savemat("a.mat", {"A": sp.csc_array(A), "n": 4.0, "name": "x"}, format=version)
    np.testing.assert_equal(read("a.mat"), A)


def test_suitesparse_problems():
    scipy.io.savemat("a.mat", {"Problem": {"A": sp.csc_array(A), "aux": {"coord": 2 * A}}})
    np.testing.assert_equal(read("a.mat"), A)
    np.testing.assert_equal(read("a.mat", dataset="Problem.aux.coord"), 2 * A)


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


def test_nothing_is_unpickled():
    np.save("a.npy", np.array([Trap()]))
    np.savez("a.npz", matrix=np.array([[Trap()] * 2] * 2))
    np.savez("b.npz", format="csr", shape=(1, 1), data=np.array([Trap()]), indices=[0], indptr=[0, 1])
    for name in ("a.npy", "a.npz", "b.npz"):
        with pytest.raises(MMFError, match="pickle"):
            read(name)
    assert not Path("sprung").exists()


@pytest.mark.parametrize("way", ["link", "storage", "virtual", "sparse part"])
def test_hdf5_cannot_reach_other_files(way):
    with h5py.File("secret.h5", "w") as file:
        file["a"] = A
    with h5py.File("a.h5", "w") as file:
        if way == "link":
            file["a"] = h5py.ExternalLink("secret.h5", "a")
        elif way == "storage":
            file.create_dataset("a", (4, 3), float, external=[("secret.h5", 0, 96)])
        elif way == "virtual":
            layout = h5py.VirtualLayout((4, 3), float)
            layout[:] = h5py.VirtualSource("secret.h5", "a", (4, 3))
            file.create_virtual_dataset("a", layout)
        else:
            put_sparse(file.create_group("a"), "csr", h5sparse_format="csr", h5sparse_shape=A.shape)
            del file["a/data"]
            file.create_dataset("a/data", (6,), float, external=[("secret.h5", 0, 48)])
    for dataset in (None, "a"):
        with pytest.raises(MMFError, match="external"):
            read("a.h5", dataset=dataset)


@pytest.mark.parametrize("layout", ["csr", "csc"])
@pytest.mark.parametrize(
    ("indices", "indptr"), [([0, 9], [0, 1, 2]), ([0, -1], [0, 1, 2]), ([0, 1], [0, 5, 2]), ([0, 2**32], [0, 1, 2])]
)
def test_bad_indices_never_reach_a_kernel(layout, indices, indptr):
    np.savez("a.npz", format=layout, shape=(2, 2), data=[1.0, 1.0], indices=indices, indptr=indptr)
    with pytest.raises(MMFError, match="ind"):
        read("a.npz")


def test_headers_that_promise_too_much():
    with open("a.npy", "wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)})
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("a", (10**6, 10**6), float, chunks=(100, 100))
    np.savez("a.npz", format="coo", shape=(10**12, 10**12), data=[1.0], row=[0], col=[0])
    for name, cause in (("a.npy", "truncated"), ("a.h5", "8 TB of memory"), ("a.npz", "too large")):
        with pytest.raises(MMFError, match=cause):
            read(name)


@pytest.mark.parametrize("save", [np.save, np.savez, lambda file, a: scipy.io.savemat(file, {"a": a})])
def test_truncated_files(save):
    save(buffer := io.BytesIO(), A)
    Path("a").write_bytes(buffer.getvalue()[:-30])
    with pytest.raises(MMFError, match="truncated"):
        read("a")


@pytest.mark.parametrize("name", ["out", "out.gz"])
@pytest.mark.parametrize("form", [np.array, sp.csr_array])
@pytest.mark.parametrize("kind", ["mtx", "npz", "npy", "h5", "tsv", "csv"])
@pytest.mark.parametrize("nodes", [None, np.array(["a", "b,c", "é", "d"], object)], ids=["plain", "ids"])
def test_what_is_written_reads_back(kind, form, name, nodes):
    mmfcli.write(name, form(A / 7), format=kind, nodes=nodes)
    np.testing.assert_equal(read(name, text="table"), A / 7)
    assert [file.name for file in Path().iterdir()] == [name]


def test_scipy_reads_what_is_written():
    for matrix in (A / 7, sp.csr_array(A / 7), sp.csr_array((2, 2))):
        mmfcli.write("a.mtx", matrix)
        np.testing.assert_equal(dense(scipy.io.mmread("a.mtx")), dense(matrix))
    mmfcli.write("a.npz", sp.csr_array(A), nodes=np.arange(4))
    np.testing.assert_equal(sp.load_npz("a.npz").toarray(), A)


@pytest.mark.parametrize("size", [512, 4096, 2**20])
@pytest.mark.parametrize("start", [b"", b"Run 7, measured on a Tuesday\n"])
def test_hdf5_after_a_user_block(size, start):
    with h5py.File("a.h5", "w", userblock_size=size) as file:
        file["a"] = A
    with open("a.h5", "r+b") as file:
        file.write(start)
    np.testing.assert_equal(read("a.h5"), A)


def test_a_missing_hdf5_filter_is_named():
    with h5py.File("a.h5", "w") as file:
        dataset = file.create_dataset("a", A.shape, float, chunks=A.shape, compression=32001, allow_unknown_filter=True)
        dataset.id.write_direct_chunk((0, 0), b"packed")
    with pytest.raises(MMFError, match="the filter 32001, which is not installed"):
        read("a.h5")


def test_a_workbook_is_refused_by_name():
    with zipfile.ZipFile("a.xlsx", "w") as archive:
        archive.writestr("xl/workbook.xml", "")
    with pytest.raises(MMFError, match="Excel"):
        read("a.xlsx")
