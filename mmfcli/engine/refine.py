"""Improving the rotations' values with their supports fixed, by L-BFGS on the exact error."""

from dataclasses import replace
from typing import Any

import numpy as np

from mmfcli.active.interface import Step
from mmfcli.engine.level_loop import Run
from mmfcli.errors import MMFError, option
from mmfcli.rotations.reflectors import RotationArrays, Rotations
from mmfcli.runtime.arrays import Array, Floats, Ints, offsets
from mmfcli.runtime.jit import compiled
from mmfcli.runtime.progress import Progress
from mmfcli.runtime.threads import each

# A sweep visits every column of Q A Qᵀ, so its time grows with the square of the rows.
LARGEST_REFINED = 50_000
# Columns are taken this many at a time, in this many shares whatever the threads, which fixes the sums.
COLUMNS = 32
SHARES = 16
# The most evaluations that a sweep's line search takes on average, and the relative change that ends all sweeps.
EVALUATIONS = 20
CONVERGED = 1e-12


def require_refinable(n: int) -> None:
    if n > LARGEST_REFINED:
        raise MMFError(
            f"{option('refine')} takes at most {LARGEST_REFINED:,} rows, and the matrix has {n:,}; "
            f"raise {option('order')} instead"
        )


def error_and_gradient(a: Array, rotations: Rotations, core: Ints) -> tuple[float, Floats]:
    """The squared error and its gradient in `rotations.values`, a block of columns at a time."""
    n = a.shape[0]
    in_core = np.zeros(n, np.bool_)
    in_core[core] = True

    def share(firsts: range) -> tuple[float, Floats]:
        error = 0.0
        gradient = np.zeros(len(rotations.values))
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
            unwind(rotated, residual, rotations.arrays, gradient)
        return error, gradient

    stride = SHARES * COLUMNS
    shares = each(share, [range(first, n, stride) for first in range(0, min(n, stride), COLUMNS)])
    return sum(error for error, _ in shares), 4 * np.sum([gradient for _, gradient in shares], axis=0)


def refined_steps(a: Array, run: Run, sweeps: int, progress: Progress) -> list[Step]:
    """The run's steps, with better values in their rotations."""
    from scipy.optimize import minimize

    rotations = Rotations.joined([step.rotations for step in run.steps])
    swept = iter(range(1, sweeps + 1))

    def objective(values: Floats) -> tuple[float, Floats]:
        error, gradient = error_and_gradient(a, replace(rotations, values=values), run.rows)
        return error / run.lost, gradient / run.lost

    def after_sweep(values: Floats) -> None:
        progress("Refining", next(swept, sweeps) / sweeps)

    limits = {"maxiter": sweeps, "maxfun": EVALUATIONS * (sweeps + 1), "ftol": CONVERGED, "gtol": CONVERGED}
    settings: dict[str, Any] = {"method": "L-BFGS-B", "jac": True, "callback": after_sweep, "options": limits}
    values = minimize(objective, rotations.values, **settings).x
    bounds = offsets(np.array([len(step.rotations.values) for step in run.steps]))
    parts = zip(run.steps, np.split(values, bounds[1:-1]), strict=True)
    return [replace(step, rotations=replace(step.rotations, values=part)) for step, part in parts]


@compiled
def unwind(x: Floats, y: Floats, rotations: RotationArrays, gradient: Floats) -> None:
    """Undo the reflections on x and y, adding the derivatives of `⟨y, Q x₀⟩`, where `x = Q x₀`."""
    support, starts, sizes, values = rotations
    width = x.shape[1]
    along_x = np.empty(width)
    along_y = np.empty(width)
    at = len(values)
    for r in range(len(sizes) - 1, -1, -1):
        rows = support[starts[r] : starts[r] + sizes[r]]
        at -= len(rows) - 1
        for c in range(width):
            along_x[c] = along_y[c] = 0.0
        norm = 0.0
        for p, row in enumerate(rows):
            v = values[at + p - 1] if p else 1.0
            norm += v * v
            for c in range(width):
                along_x[c] += v * x[row, c]
                along_y[c] += v * y[row, c]
        scale = 2 / norm
        for p, row in enumerate(rows):
            v = values[at + p - 1] if p else 1.0
            slope = 0.0
            for c in range(width):
                x[row, c] -= scale * v * along_x[c]
                y[row, c] -= scale * v * along_y[c]
                slope += along_x[c] * y[row, c] - along_y[c] * x[row, c]
            if p:
                gradient[at + p - 1] += scale * slope
