"""Krylov methods for `A x = b` from x = 0. Each keeps its residual vector, so that the caller decides when to stop."""

from collections.abc import Callable
from math import hypot, sqrt

import numpy as np
from scipy.linalg import solve_triangular

from mmfcli.runtime.arrays import Floats

Operator = Callable[[Floats], Floats]
# Called with the residual after each iteration; True ends the method.
Monitor = Callable[[Floats], bool]

# GMRES keeps this many vectors. Benchmark: systems.
RESTART = 60
# Computing `b − A x` rounds it by about this share of `|A| |x| + |b|`.
ROUNDING = 2.0**-51


class NotDefinite(Exception):
    """Conjugate gradients met a direction p with `pᵀAp ≤ 0`."""

    def __init__(self, direction: Floats, x: Floats) -> None:
        super().__init__()
        self.direction = direction
        self.x = x


def conjugate_gradients(times: Operator, precondition: Operator, b: Floats, done: Monitor) -> Floats:
    """For a symmetric, positive semidefinite A and preconditioner (Hestenes and Stiefel 1952)."""
    x = np.zeros(len(b))
    residual = b.copy()
    direction = precondition(residual)
    size = residual @ direction
    while size > 0:
        image = times(direction)
        curvature = direction @ image
        if not curvature > 0:
            raise NotDefinite(direction, x)
        x += size / curvature * direction
        residual -= size / curvature * image
        if done(residual):
            break
        preconditioned = precondition(residual)
        previous_size = size
        size = residual @ preconditioned
        direction *= size / previous_size
        direction += preconditioned
    return x


def minres(times: Operator, precondition: Operator, b: Floats, done: Monitor) -> Floats:
    """For a symmetric A, and a positive semidefinite preconditioner (Paige and Saunders 1975).

    Lanczos gives a tridiagonal matrix with α on its diagonal and β beside it, and one plane rotation a
    step keeps its QR factorization up to date.
    """
    x = np.zeros(len(b))
    residual = b.copy()
    preconditioned = precondition(b)
    beta = sqrt(max(float(b @ preconditioned), 0))
    residual_norm = beta  # in the preconditioner's inner product, with a sign
    following = b
    lanczos = direction = older_direction = np.zeros(len(b))
    cos = older_cos = 1.0
    sin = older_sin = 0.0
    while beta > 0:
        older_lanczos = lanczos
        lanczos = following / beta
        basis_vector = preconditioned / beta
        following = times(basis_vector) - beta * older_lanczos
        alpha = float(basis_vector @ following)
        following -= alpha * lanczos
        preconditioned = precondition(following)
        next_beta = sqrt(max(float(following @ preconditioned), 0))

        # The last two rotations turn the new column (β, α, next β) into one of R.
        two_above = older_sin * beta
        above = cos * older_cos * beta + sin * alpha
        unrotated = cos * alpha - sin * older_cos * beta
        pivot = hypot(unrotated, next_beta)
        if pivot == 0:
            break
        older_cos, older_sin = cos, sin
        cos, sin = unrotated / pivot, next_beta / pivot

        new_direction = (basis_vector - above * direction - two_above * older_direction) / pivot
        older_direction, direction = direction, new_direction
        x += cos * residual_norm * direction
        residual *= sin * sin
        residual -= cos * residual_norm / pivot * following
        residual_norm *= -sin
        beta = next_beta
        if done(residual):
            break
    return x


def gmres(times: Operator, precondition: Operator, b: Floats, done: Monitor) -> Floats:
    """One cycle of at most `RESTART` steps for any A, preconditioned on the right (Saad and Schultz 1986)."""
    residual = b.copy()
    basis = np.empty((RESTART + 1, len(b)))
    triangle = np.zeros((RESTART, RESTART))
    turned = np.eye(RESTART + 1)  # the product of the plane rotations that make the Hessenberg matrix triangular
    length = np.linalg.norm(b)
    basis[0] = b / length
    steps = 0
    while steps < RESTART:
        known = basis[: steps + 1]
        following = times(precondition(known[-1]))
        column = np.zeros(steps + 1)
        for _ in range(2):  # Gram-Schmidt, twice, is orthogonal to rounding
            overlaps = known @ following
            following -= overlaps @ known
            column += overlaps
        below = np.linalg.norm(following)
        column = turned[: steps + 1, : steps + 1] @ column
        pivot = hypot(column[-1], below)
        if not 0 < pivot < np.inf:
            break
        cos, sin = column[-1] / pivot, below / pivot
        residual *= sin * sin
        residual -= cos * length * turned[steps, 0] / pivot * following
        turned[steps : steps + 2] = np.array([[cos, sin], [-sin, cos]]) @ turned[steps : steps + 2]
        triangle[:steps, steps] = column[:-1]
        triangle[steps, steps] = pivot
        steps += 1
        if done(residual) or below == 0:
            break
        basis[steps] = following / below
    weights = solve_triangular(triangle[:steps, :steps], length * turned[:steps, 0])
    return precondition(weights @ basis[:steps])
