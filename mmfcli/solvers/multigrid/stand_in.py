"""A definite matrix that resembles an indefinite one, for the multigrid cycle to be built on."""

import numpy as np
import scipy.sparse as sp

from mmfcli.runtime.arrays import TINY

# A diagonal entry exceeds the rest of its row by at least this share.
LEAST_DOMINANCE = 1e-6
# A Schur complement is sparse if it has at most this many times the matrix's entries. Benchmark: systems.
MOST_SCHUR_FILL = 10


def definite_stand_in(a: sp.csr_array) -> sp.csr_array:
    """A definite matrix that resembles |A|.

    Rows whose diagonal is not positive are a saddle point's constraints. They are cut loose from the
    others, and get the Schur complement of the others' diagonal, if that is sparse.
    """
    if a.diagonal().max() <= 0:
        a = -a
    free = sp.diags_array((a.diagonal() > 0).astype(float))
    bound = sp.eye_array(a.shape[0]) - free
    coupling = sp.csr_array(free @ a @ bound)
    if not 0 < np.square(np.diff(coupling.indptr), dtype=float).sum() <= MOST_SCHUR_FILL * a.nnz:
        return _dominant(a)
    blocks = _dominant(sp.csr_array(free @ a @ free - bound @ a @ bound))
    schur = coupling.T @ sp.diags_array(1 / np.maximum(blocks.diagonal(), TINY)) @ coupling
    return sp.csr_array(blocks + schur + sp.diags_array(LEAST_DOMINANCE * schur.diagonal()))


def _dominant(a: sp.csr_array) -> sp.csr_array:
    """Each diagonal entry is raised to the rest of its row, and as far again."""
    diagonal = a.diagonal()
    off_diagonal = sp.csr_array(a - sp.diags_array(diagonal))
    sums = abs(off_diagonal).sum(axis=1)
    weights = np.maximum(abs(diagonal), sums) + np.maximum(sums - abs(diagonal), LEAST_DOMINANCE * sums)
    return sp.csr_array(off_diagonal + sp.diags_array(weights))
