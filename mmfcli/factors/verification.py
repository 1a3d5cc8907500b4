"""Measuring a factorization's error against a matrix, without the factorization's own account of it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mmfcli.factors.factorization import COLUMNS, Factorization
from mmfcli.matrices.in_memory import Intake
from mmfcli.runtime.arrays import Floats, Matrix, as_array
from mmfcli.runtime.threads import each

# Up to this many rows, every entry of a sparse matrix's approximation is formed and compared.
ENTRYWISE = 20_000
PROBES = 256


@dataclass(frozen=True)
class Residual:
    relative_error: float
    method: str  # "entries" and "basis" are exact, "probes" is an estimate


def measure(factors: Factorization, intake: Intake, progress: Callable[[float], None]) -> Residual:
    a, n, unit = intake.matrix, intake.n, -intake.exponent
    energy = intake.energy or 1.0

    def missed(x: Floats, product: Floats) -> float:
        return float(np.square(product - np.ldexp(factors @ x, unit)).sum())

    def by_entries(first: int) -> float:
        rows = a[first : first + COLUMNS]
        return missed(np.eye(n, rows.shape[0], -first), as_array(rows).T)

    def by_probes(seed: int) -> float:
        x = np.random.default_rng(seed).choice([-1.0, 1.0], (n, 8))
        return missed(x, a @ x) / PROBES

    def added(job: Callable[[int], float], items: range) -> float:
        total = 0.0
        for first in range(0, len(items), 32):
            total += sum(each(job, items[first : first + 32]))
            progress(min(1, (first + 32) / len(items)))
        return total

    if intake.dense or n <= ENTRYWISE:
        return Residual(np.sqrt(added(by_entries, range(0, n, COLUMNS)) / energy), "entries")
    if factors.order == 2:
        share = 1 - _captured(factors, a, unit) / energy
        if share > 1e-8:  # below that, the difference is mostly rounding
            return Residual(np.sqrt(share), "basis")
    return Residual(np.sqrt(added(by_probes, range(PROBES // 8)) / energy), "probes")


def _captured(factors: Factorization, a: Matrix, unit: int) -> float:
    """`‖A‖² − ‖A − QᵀHQ‖² = 2⟨QAQᵀ, H⟩ − ‖H‖²`, which needs QAQᵀ only where H has entries."""
    q, h = factors.basis(), factors.h
    h.data = np.ldexp(h.data, unit)
    wavelets, core = np.flatnonzero(factors.retired_at), factors.core_rows

    def on_diagonal(rows: np.ndarray) -> float:
        part = q[rows]
        return float((part @ a).multiply(part).sum(axis=1) @ diagonal[rows])

    diagonal = h.diagonal()
    inner = sum(each(on_diagonal, np.array_split(wavelets, 1 + q.nnz // 2**19)))
    inner += (q[core] @ a @ q[core].T).multiply(h[core][:, core]).sum()
    return float(2 * inner - np.square(h.data).sum())
