"""Measuring approximations of one symmetric matrix, all in the same way."""

from collections.abc import Sequence
from copy import copy
from itertools import islice
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from mmfcli.factors.factorization import Factorization
from mmfcli.lowrank.nystrom import LowRank
from mmfcli.lowrank.svd import Triplets, extreme_eigenvalues, improving_triplets, sparse_triplets, with_spares
from mmfcli.matrices.in_memory import InMemory
from mmfcli.matrices.validation import FLOAT64_PRECISION
from mmfcli.runtime.arrays import Floats

Approximation = LowRank | Factorization | sp.dia_array

LANCZOS_STEPS = 24
# The leading triplets get at most this many rounds, from a start with this many random vectors. They have converged
# when each residual is below the first share of its own value, or the second of the largest.
MOST_ROUNDS = 25
RANDOM_VECTORS = 4
CONVERGED = 1e-3
ROUNDED_RESIDUAL = 1e-14
# An eigenvalue is negative below minus the first share of the norm, or the second figure times its precision.
NEGATIVE = 1e-9
ROUNDED_NEGATIVE = 8
# A squared error found by subtraction is mostly rounding below this share. It is then found entry by entry, or
# in a sparse matrix of more than the second figure's rows, from the third figure's random vectors.
LEAST_BY_SUBTRACTION = 1e-9
ENTRYWISE = 10_000
PROBES = 64


class Error(NamedTuple):
    relative: float
    exact: bool


class ErrorMeter:
    """For a matrix that is its own unit. `top` are its leading `count` triplets or more."""

    def __init__(self, matrix: InMemory, count: int, rng: np.random.Generator) -> None:
        self.matrix = matrix
        self.rng = rng
        self.top, self.converged = self._leading(count)

    def _leading(self, count: int) -> tuple[Triplets, bool]:
        # The best approximation of the matrix as given spends its rank on rounding too, if nothing else is left.
        matrix = copy(self.matrix)
        matrix.precision = FLOAT64_PRECISION
        if matrix.is_sparse:
            rounds = sparse_triplets(matrix, count, self.rng)
        else:
            width = min(matrix.n, with_spares(count))
            start = matrix.times(self.rng.standard_normal((matrix.n, width)))
            start = np.hstack([start, self.rng.standard_normal((matrix.n, RANDOM_VECTORS))])
            rounds = improving_triplets(matrix, start, lambda _: width, self.rng)
        for done, found in enumerate(islice(rounds, MOST_ROUNDS), 1):
            allowed = CONVERGED * found.values[:count] + ROUNDED_RESIDUAL * found.values[0]
            if done > 1 and (found.residuals[:count] <= allowed).all():
                break
        return found, done < MOST_ROUNDS

    def is_semidefinite(self) -> bool:
        matrix = self.matrix
        quotients = np.einsum("ij,ij->j", self.top.left, self.top.right) * self.top.values
        by_lanczos = extreme_eigenvalues(matrix.times, matrix.n, 1, 2 * LANCZOS_STEPS, self.rng)[0, 0]
        least = min(by_lanczos, matrix.diagonal().min(), quotients.min())
        return bool(least >= -max(NEGATIVE, ROUNDED_NEGATIVE * matrix.precision) * matrix.norm)

    def frobenius(self, factor: LowRank) -> Error:
        matrix = self.matrix
        left = factor.left * factor.signs
        right = factor.right
        change = np.vdot(left.T @ left, right.T @ right) - 2 * np.vdot(left, matrix.times(right))
        share = 1 + change / matrix.squared_norm
        if share > LEAST_BY_SUBTRACTION:
            return Error(float(np.sqrt(share)), exact=True)
        if not matrix.is_sparse or matrix.n <= ENTRYWISE:
            missed = sum(np.square(block - left[rows] @ right.T).sum() for rows, block in matrix.scaled_strips())
            return Error(float(np.sqrt(missed) / matrix.norm), exact=True)
        probes = self.rng.standard_normal((matrix.n, PROBES)) / PROBES**0.5
        return Error(float(np.linalg.norm(matrix.times(probes) - factor @ probes) / matrix.norm), exact=False)

    def spectral(self, approximations: Sequence[Approximation]) -> list[float]:
        """Estimates of the relative errors of approximations of one kind, which share their passes over the matrix."""
        first = approximations[0]
        is_symmetric = not isinstance(first, LowRank) or first.left is first.right

        def residual(x: Floats, items: Sequence[Approximation] = approximations) -> Floats:
            parts = [item @ column for item, column in zip(items, x.T, strict=True)]
            return self.matrix.times(x) - np.column_stack(parts)

        def squared(x: Floats) -> Floats:
            return residual(residual(x), [item.T for item in approximations if isinstance(item, LowRank)])

        count = len(approximations)
        if is_symmetric:
            sizes = abs(extreme_eigenvalues(residual, self.matrix.n, count, LANCZOS_STEPS, self.rng))
        else:
            sizes = np.sqrt(abs(extreme_eigenvalues(squared, self.matrix.n, count, LANCZOS_STEPS // 2, self.rng)))
        return (sizes.max(axis=1) / self.top.values[0]).tolist()
