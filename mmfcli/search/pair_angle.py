"""The best rotation of two rows."""

from math import copysign, sqrt

from mmfcli.runtime.arrays import Floats
from mmfcli.runtime.jit import inline


@inline
def best_angle(
    gap: float, entry: float, outer_i: float, outer_j: float, product: float, steps: int
) -> tuple[float, float, float]:
    """Minimize `vᵀBv + e²` over unit vectors v = (cos α, sin α) on rows i and j.

    B = [[outer_i, product], [product, outer_j]] is the rows' Gram matrix over all other columns, and
    e is what the rotation leaves of `entry` = a_ij, given `gap` = a_ii − a_jj. Returns the
    minimum, cos 2α and sin 2α.

    Let (x, y) be (cos 2α, sin 2α) in the frame where e = radius · y. The objective is then
    px + qy + ry² plus a constant, least at x = −p/2μ and y = −q/2(μ + r) for the μ ≥ 0 that puts the
    point on the circle. The first guess of μ is exact if p, q or r is zero; `steps` Newton steps follow.
    """
    half_gap, spread = 0.5 * gap, 0.5 * (outer_i - outer_j)
    radius2 = half_gap * half_gap + entry * entry
    flat = radius2 < 1e-300
    inverse = 1 / sqrt(1.0 if flat else radius2)
    along, across = 1.0 if flat else half_gap * inverse, entry * inverse
    p, q, r = spread * along + product * across, spread * across - product * along, radius2
    scale = 1 / (abs(p) + abs(q) + r + 1e-300)
    half_p, half_q, r = 0.5 * abs(p) * scale + 1e-60, 0.5 * abs(q) * scale, r * scale
    mu = max(half_p, sqrt(half_p * half_p + half_q * half_q) - r)
    for _ in range(steps):
        x2, y2 = (half_p / mu) ** 2, (half_q / (mu + r)) ** 2
        change = (sqrt(x2 + y2) - 1) * (x2 + y2) / (x2 / mu + y2 / (mu + r))
        if change <= 1e-15 * mu:
            break
        mu += change
    y = min(1.0, half_q / (mu + r))
    x = sqrt(1 - y * y) if steps == 0 or y < 0.9 or half_p < 1e-50 else half_p / mu
    x, y = -x if p > 0 else x, -copysign(y, q)
    outer = 0.5 * (outer_i + outer_j) + p * x + q * y
    return max(outer, 0.0) + radius2 * y * y, x * along + y * across, x * across - y * along


@inline
def pair_angle(
    diagonal: Floats, energy: Floats, i: int, j: int, entry: float, product: float, steps: int
) -> tuple[float, float, float]:
    """`best_angle` for rows i and j, from the rows' squared norms off the diagonal."""
    square = entry * entry
    return best_angle(diagonal[i] - diagonal[j], entry, energy[i] - square, energy[j] - square, product, steps)


@inline
def half_angle(cos2: float, sin2: float) -> tuple[float, float]:
    """(cos α, sin α), up to their common sign, without cancellation."""
    larger = sqrt(0.5 + 0.5 * abs(cos2))
    return (larger, 0.5 * sin2 / larger) if cos2 >= 0 else (0.5 * sin2 / larger, larger)
