"""Measuring a factorization's error against a matrix, without the factorization's own account of it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import sqrt
from typing import TypeVar

import numpy as np

from mmfcli.errors import MMFError
from mmfcli.factors.estimation import STANDARD_ERRORS, estimate_error
from mmfcli.factors.factorization import COLUMNS, Factorization
from mmfcli.matrices.conversion import MatrixLike, symmetric
from mmfcli.matrices.in_memory import InMemory
from mmfcli.matrices.kernels.kernel import Kernel
from mmfcli.matrices.matrix import Matrix
from mmfcli.matrices.on_disk import WORKING_BYTES, DiskMatrix
from mmfcli.matrices.validation import require_square, scaled
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Floats, Ids, Ints, as_dense, squared_rows, strips
from mmfcli.runtime.progress import Progress, silent
from mmfcli.runtime.threads import blas_threads, each, workers

Job = TypeVar("Job")

# Up to this many rows, every entry of a sparse matrix's approximation is formed and compared. From the second
# figure on, the sparse basis of pair rotations is as exact, and quicker. Benchmark: commands.
ENTRYWISE = 20_000
FEWEST_BY_BASIS = 3000
# Factors whose error is an estimate are checked on every entry of a kernel of up to this many points.
LARGEST_FORMED = 10_000
# Rounding moves a fingerprint by less than this.
LAST_BITS = 2**40
# An estimate takes this many random vectors, the second figure at a time.
PROBES = 256
PROBES_AT_ONCE = 8
# A kernel that is not formed gets this many, if a product takes at most this many entries.
KERNEL_PROBES = 16
PROBED_ENTRIES = 15 * 10**8
# A squared error found by subtraction is mostly rounding below this share.
LEAST_BY_SUBTRACTION = 1e-8
# Progress is told after this many jobs, and a job takes about this many entries of the sparse basis.
JOBS_AT_ONCE = 32
BASIS_ENTRIES = 2**19


@dataclass(frozen=True)
class Verification:
    stated_error: float
    measured_error: float
    measured_by: str  # "entries" and "basis" are exact, "probes" and "rows" are estimates
    same_matrix: bool  # whether it is the one that was factorized
    measured_uncertainty: float | None = None  # two standard errors, for a matrix that is not formed


def verify(
    factors: Factorization,
    a: MatrixLike,
    *,
    symmetrize: bool = False,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Verification:
    """Measure the relative error of the factors against a symmetric matrix.

    Args:
        factors: from `factorize` or `load`.
        a: the matrix, in any form that `as_matrix` takes.
        symmetrize: average A with its transpose, or mirror a lone triangle, instead of refusing it.
        threads: by default all cores.
        progress: called with what is being done and the share of it that is finished.
    """
    with workers(threads):
        unformed = a if isinstance(a, Kernel | DiskMatrix) else None
        if unformed and not symmetrize and _is_too_large(unformed, factors):
            return _estimated(factors, unformed, progress or silent)
        matrix = symmetric(a, symmetrize)
        _require_same_rows(factors, matrix)
        missed, method = _squared_error(factors, matrix, progress or silent)
    error = sqrt(missed / (matrix.squared_norm or 1.0))
    is_same = _agree(matrix.fingerprint, factors.fingerprint)
    is_same = is_same or (unformed is not None and unformed.fingerprint == factors.fingerprint)
    return Verification(factors.relative_error, error, method, is_same)


def _is_too_large(matrix: Kernel | DiskMatrix, factors: Factorization) -> bool:
    if factors.error_uncertainty is not None and matrix.n > LARGEST_FORMED:
        return True
    return not memory.fits(WORKING_BYTES * matrix.shape[0] * matrix.shape[1])


def _estimated(factors: Factorization, given: Kernel | DiskMatrix, progress: Progress) -> Verification:
    require_square(given.shape)
    _require_same_rows(factors, given)
    if isinstance(given, Kernel) and given.product and given.entries_per_pass <= PROBED_ENTRIES:
        return _by_products(factors, given, progress)
    matrix = given.as_stored if isinstance(given, DiskMatrix) else given
    rng = np.random.default_rng([factors.options.get("seed", 0), 1])  # not the rows behind the stated error
    with blas_threads(1):
        found = estimate_error(factors, factors.squared_norm_of_h, matrix, rng, progress)
    is_same = matrix.fingerprint == factors.fingerprint
    return Verification(factors.relative_error, found.relative_error, "rows", is_same, found.uncertainty)


def _by_products(factors: Factorization, kernel: Kernel, progress: Progress) -> Verification:
    """Unlike a sample of rows, random vectors meet every entry."""
    progress("Measuring the error", 0)
    x = np.random.default_rng(0).choice([-1.0, 1.0], (kernel.n, KERNEL_PROBES))
    missed = squared_rows((kernel @ x - factors @ x).T) / kernel.squared_norm
    error = sqrt(missed.mean())
    uncertainty = sqrt(missed.mean() + STANDARD_ERRORS * missed.std(ddof=1) / sqrt(KERNEL_PROBES)) - error
    return Verification(factors.relative_error, error, "probes", kernel.fingerprint == factors.fingerprint, uncertainty)


def _agree(first: str, second: str) -> bool:
    """Entries that differ only in their last bits, as a kernel's do between machines, move a hash only a little."""
    if not re.fullmatch("[0-9a-f]{16}", second):
        return False
    return abs(int(first, 16) - int(second, 16)) < LAST_BITS


def _require_same_rows(factors: Factorization, matrix: Matrix) -> None:
    if matrix.n != factors.n:
        raise MMFError(f"the matrix has {matrix.n:,} rows, and the factors have {factors.n:,}")
    if matrix.nodes is not None and factors.nodes is not None and not _same_ids(matrix.nodes, factors.nodes):
        raise MMFError("the matrix and the factors have different node ids")


def _same_ids(first: Ids, second: Ids) -> bool:
    """A factor file keeps any id that is no integer as text."""
    return np.array_equal(first, second) or list(map(str, first.tolist())) == list(map(str, second.tolist()))


def _squared_error(factors: Factorization, matrix: InMemory, progress: Progress) -> tuple[float, str]:
    """In the matrix's unit, and how it was found."""
    a = matrix.values
    n = matrix.n

    def missed(x: Floats, product: Floats) -> float:
        return float(np.square(product - np.ldexp(factors @ x, -matrix.exponent)).sum())

    def by_entries(rows: slice) -> float:
        return missed(np.eye(n, rows.stop - rows.start, -rows.start), as_dense(a[rows]).T)

    def by_probes(seed: int) -> float:
        x = np.random.default_rng(seed).choice([-1.0, 1.0], (n, PROBES_AT_ONCE))
        return missed(x, a @ x) / PROBES

    if matrix.is_sparse and factors.order == 2 and n >= FEWEST_BY_BASIS:
        difference = matrix.squared_norm - _captured(factors, matrix)
        if difference > LEAST_BY_SUBTRACTION * matrix.squared_norm:
            return difference, "basis"
    if not matrix.is_sparse or n <= ENTRYWISE:
        return _added(by_entries, strips(n, COLUMNS), progress), "entries"
    return _added(by_probes, range(PROBES // PROBES_AT_ONCE), progress), "probes"


def _added(work: Callable[[Job], float], jobs: Sequence[Job], progress: Progress) -> float:
    total = 0.0
    for batch in strips(len(jobs), JOBS_AT_ONCE):
        total += sum(each(work, jobs[batch]))
        progress("Measuring the error", batch.stop / len(jobs))
    return total


def _captured(factors: Factorization, matrix: InMemory) -> float:
    """`‖A‖² − ‖A − QᵀHQ‖² = 2⟨QAQᵀ, H⟩ − ‖H‖²`, which needs QAQᵀ only where H has entries."""
    a = matrix.values
    q = factors.basis()
    h = scaled(factors.h, -matrix.exponent)
    diagonal = h.diagonal()
    core = factors.core_rows

    def on_diagonal(rows: Ints) -> float:
        part = q[rows]
        return float(diagonal[rows] @ part.multiply(part @ a) @ np.ones(matrix.n))

    inner = sum(each(on_diagonal, np.array_split(np.flatnonzero(factors.retired_at), 1 + q.nnz // BASIS_ENTRIES)))
    inner += h[core][:, core].multiply(q[core] @ a @ q[core].T).sum()
    return float(2 * inner - np.square(h.data).sum())
