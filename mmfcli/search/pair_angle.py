"""The best rotation of two rows."""

from math import copysign, sqrt

from mmfcli.runtime.arrays import TINY, Floats
from mmfcli.runtime.jit import inline
from mmfcli.runtime.lanes import Number, any_lane, where

# No Newton step gives an estimate that is good enough to rank pairs. This many are never used up, and give the
# angle to rounding.
ESTIMATE = 0
EXACT = 200
NEWTON_TOLERANCE = 1e-15
# Keeps the first guess of μ from zero. Below the second figure, p is zero but for that, and two minima tie.
LEAST_P = 1e-60
TIED_P = 1e-50
# Past this y, the root of 1 − y² cancels.
STEEP = 0.9


@inline
def best_angle(
    gap: Number, entry: Number, outer_i: Number, outer_j: Number, product: Number, steps: int
) -> tuple[Number, Number, Number]:
    """Minimize `vᵀBv + e²` over unit vectors v = (cos α, sin α) on rows i and j.

    B = [[outer_i, product], [product, outer_j]] is the rows' Gram matrix over all other columns, and
    e is what the rotation leaves of `entry` = a_ij, given `gap` = a_ii − a_jj. Returns the
    minimum, cos 2α and sin 2α.

    Let (x, y) be (cos 2α, sin 2α) in the frame where e = radius · y. The objective is then
    px + qy + ry² plus a constant, least at x = −p/2μ and y = −q/2(μ + r) for the μ ≥ 0 that puts the
    point on the circle. The first guess of μ is exact if p, q or r is zero; `steps` Newton steps follow.
    """
    half_gap = 0.5 * gap
    spread = 0.5 * (outer_i - outer_j)
    squared_radius = half_gap * half_gap + entry * entry
    flat = squared_radius < TINY
    inverse_radius = 1 / sqrt(where(flat, 1.0, squared_radius))
    along = where(flat, 1.0, half_gap * inverse_radius)
    across = entry * inverse_radius
    p = spread * along + product * across
    q = spread * across - product * along

    scale = 1 / (abs(p) + abs(q) + squared_radius + TINY)
    half_p = 0.5 * abs(p) * scale + LEAST_P
    half_q = 0.5 * abs(q) * scale
    r = squared_radius * scale
    mu = max(half_p, sqrt(half_p * half_p + half_q * half_q) - r)
    for _ in range(steps):
        x = half_p / mu
        y = half_q / (mu + r)
        squared_length = x * x + y * y
        change = (sqrt(squared_length) - 1) * squared_length / (x * x / mu + y * y / (mu + r))
        is_moving = change > NEWTON_TOLERANCE * mu
        if not any_lane(is_moving):
            break
        mu += where(is_moving, change, 0.0)

    y = min(1.0, half_q / (mu + r))
    x = sqrt(1 - y * y)
    if steps != ESTIMATE:
        x = where((y < STEEP) | (half_p < TIED_P), x, half_p / mu)
    x = where(p > 0, -x, x)
    y = -copysign(y, q)
    outer = 0.5 * (outer_i + outer_j) + p * x + q * y
    return max(outer, 0.0) + squared_radius * y * y, x * along + y * across, x * across - y * along


@inline
def pair_angle(
    diagonal: Floats, squared_norms: Floats, i: int, j: int, entry: float, product: float, steps: int
) -> tuple[float, float, float]:
    """`best_angle` for rows i and j, from the rows' squared norms off the diagonal."""
    square = entry * entry
    gap = diagonal[i] - diagonal[j]
    return best_angle(gap, entry, squared_norms[i] - square, squared_norms[j] - square, product, steps)


@inline
def half_angle(cos2: Number, sin2: Number) -> tuple[Number, Number]:
    """(cos α, sin α), up to their common sign, without cancellation."""
    larger = sqrt(0.5 + 0.5 * abs(cos2))
    smaller = 0.5 * sin2 / larger
    return where(cos2 >= 0, larger, smaller), where(cos2 >= 0, smaller, larger)
