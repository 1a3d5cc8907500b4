"""Improving the rotations' values with their supports fixed, by L-BFGS on the exact error."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from mmfcli.active.interface import Step
from mmfcli.errors import MMFError
from mmfcli.rotations.reflectors import Rotations
from mmfcli.runtime.arrays import Floats, Ints, Matrix, offsets
from mmfcli.runtime.jit import compiled
from mmfcli.runtime.threads import each

# A sweep visits every column of Q A Qᵀ, so its time grows with the square of the rows.
LARGEST_REFINED = 50_000
COLUMNS = 32


def require_refinable(n: int) -> None:
    if n > LARGEST_REFINED:
        raise MMFError(f"--refine takes at most {LARGEST_REFINED:,} rows, and the matrix has {n:,}; raise -k instead")


def error_and_gradient(a: Matrix, rotations: Rotations, core: Ints) -> tuple[float, Floats]:
    """The squared error and its gradient in `rotations.values`, a block of columns at a time."""
    n = a.shape[0]
    in_core = np.zeros(n, np.bool_)
    in_core[core] = True

    def share(firsts: range) -> tuple[float, Floats]:
        error, gradient = 0.0, np.zeros(len(rotations.values))
        for first in firsts:
            columns = np.arange(first, min(first + COLUMNS, n))
            basis = np.zeros((n, len(columns)))
            basis[columns, columns - first] = 1
            rotations.apply(basis, inverse=True)
            rotated = a @ basis
            rotations.apply(rotated)
            residual = rotated.copy()
            residual[columns, columns - first] = 0
            residual[np.ix_(core, np.flatnonzero(in_core[columns]))] = 0
            error += float(np.vdot(residual, residual))
            unwind(rotated, residual, *rotations.arrays, gradient)
        return error, gradient

    stride = 16 * COLUMNS
    shares = each(share, [range(first, n, stride) for first in range(0, min(n, stride), COLUMNS)])
    return sum(error for error, _ in shares), 4 * np.sum([gradient for _, gradient in shares], axis=0)


def refined(
    a: Matrix, steps: Sequence[Step], core: Ints, lost: float, sweeps: int, progress: Callable[[float], None]
) -> list[Step]:
    from scipy.optimize import minimize

    rotations, swept = Rotations.joined([step.rotations for step in steps]), iter(range(1, sweeps + 1))

    def objective(values: Floats) -> tuple[float, Floats]:
        error, gradient = error_and_gradient(a, replace(rotations, values=values), core)
        return error / lost, gradient / lost

    values = minimize(
        objective,
        rotations.values,
        jac=True,
        method="L-BFGS-B",
        callback=lambda _: progress(next(swept, sweeps) / sweeps),
        options={"maxiter": sweeps, "maxfun": 20 * sweeps + 20, "ftol": 1e-12, "gtol": 1e-12},
    ).x
    parts = np.split(values, offsets(np.array([len(step.rotations.values) for step in steps]))[1:-1])
    return [
        replace(step, rotations=replace(step.rotations, values=part)) for step, part in zip(steps, parts, strict=True)
    ]


@compiled
def unwind(x: Floats, y: Floats, support: Ints, starts: Ints, sizes: Ints, values: Floats, gradient: Floats) -> None:
    """Undo the reflections on x and y, adding the derivatives of `⟨y, Q x₀⟩`, where `x = Q x₀`."""
    width, at = x.shape[1], len(values)
    along_x, along_y = np.empty(width), np.empty(width)
    for r in range(len(sizes) - 1, -1, -1):
        start, size, norm = starts[r], sizes[r], 0.0
        at -= size - 1
        for c in range(width):
            along_x[c] = along_y[c] = 0.0
        for p in range(size):
            row, v = support[start + p], values[at + p - 1] if p else 1.0
            norm += v * v
            for c in range(width):
                along_x[c] += v * x[row, c]
                along_y[c] += v * y[row, c]
        scale = 2 / norm
        for p in range(size):
            row, v, slope = support[start + p], values[at + p - 1] if p else 1.0, 0.0
            for c in range(width):
                x[row, c] -= scale * v * along_x[c]
                y[row, c] -= scale * v * along_y[c]
                slope += along_x[c] * y[row, c] - along_y[c] * x[row, c]
            if p:
                gradient[at + p - 1] += scale * slope
