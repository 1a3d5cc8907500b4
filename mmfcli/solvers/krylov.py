"""Krylov methods for `A x = b` from x = 0. Each keeps its residual, so that the caller decides when to stop.

Conjugate gradients and MINRES take a vector or `LANES` columns. Each column has the iterates that it would have alone.
"""

from collections.abc import Callable
from math import hypot

import numpy as np
from scipy.linalg import solve_triangular

from mmfcli.runtime.arrays import Flags, Floats
from mmfcli.solvers.algebra.columns import add_multiple, combination, copy_of, dots, ratio, scale_and_add, zeros_like

Operator = Callable[[Floats], Floats]
# Called with the residual after each iteration; says whether each column is done, or all are.
Monitor = Callable[[Floats], Flags | bool]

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
    x = zeros_like(b)
    residual = copy_of(b)
    direction = copy_of(precondition(residual))
    size = dots(residual, direction)
    is_going = size > 0
    while is_going.any():
        image = times(direction)
        curvature = dots(direction, image)
        if not (curvature[is_going] > 0).all():
            raise NotDefinite(direction, x)
        step = ratio(size, curvature) * is_going
        add_multiple(x, step, direction)
        add_multiple(residual, -step, image)
        is_going &= np.logical_not(done(residual))
        if not is_going.any():
            break
        preconditioned = precondition(residual)
        previous_size = size
        size = dots(residual, preconditioned)
        is_going &= size > 0
        scale_and_add(direction, ratio(size, previous_size), preconditioned)
    return x


def minres(times: Operator, precondition: Operator, b: Floats, done: Monitor) -> Floats:
    """For a symmetric A, and a positive semidefinite preconditioner (Paige and Saunders 1975).

    Lanczos gives a tridiagonal matrix with α on its diagonal and β beside it, and one plane rotation a
    step keeps its QR factorization up to date.
    """
    x = zeros_like(b)
    residual = copy_of(b)
    preconditioned = precondition(b)
    beta = np.sqrt(np.maximum(dots(b, preconditioned), 0))
    residual_norm = beta  # in the preconditioner's inner product, with a sign
    following = b
    lanczos = direction = older_direction = zeros_like(b)
    cos = older_cos = one = np.ones_like(beta)
    sin = older_sin = np.zeros_like(beta)
    is_going = beta > 0
    while is_going.any():
        older_lanczos = lanczos
        lanczos = combination((ratio(one, beta), following))
        basis_vector = combination((ratio(one, beta), preconditioned))
        following = times(basis_vector)
        add_multiple(following, -beta, older_lanczos)
        alpha = dots(basis_vector, following)
        add_multiple(following, -alpha, lanczos)
        preconditioned = precondition(following)
        next_beta = np.sqrt(np.maximum(dots(following, preconditioned), 0))

        # The last two rotations turn the new column (β, α, next β) into one of R.
        two_above = older_sin * beta
        above = cos * older_cos * beta + sin * alpha
        unrotated = cos * alpha - sin * older_cos * beta
        pivot = np.hypot(unrotated, next_beta)
        is_going &= pivot != 0
        inverse = ratio(one, pivot) * is_going
        older_cos, older_sin = cos, sin
        cos = unrotated * inverse
        sin = np.where(is_going, next_beta * inverse, 1.0)  # which leaves a finished column as it is

        terms = (inverse, basis_vector), (-above * inverse, direction), (-two_above * inverse, older_direction)
        older_direction, direction = direction, combination(*terms)
        add_multiple(x, cos * residual_norm, direction)
        residual = combination((sin * sin, residual), (-cos * residual_norm * inverse, following))
        residual_norm = -sin * residual_norm
        beta = next_beta
        is_going &= np.logical_not(done(residual)) & (beta > 0)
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
