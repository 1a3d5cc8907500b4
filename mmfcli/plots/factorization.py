"""The picture of a factorization: its levels, and the matrix beside its approximation."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mmfcli.factors.factorization import Factorization
from mmfcli.matrices.in_memory import InMemory
from mmfcli.plots.canvas import drawing, image_of, plain_ticks, show_images
from mmfcli.rotations.groups import side_by_side

MOST_MARKED_LEVELS = 40


def draw_factorization(factors: Factorization, matrix: InMemory | None) -> Figure:
    levels = np.arange(factors.levels + 1)
    marker = "o" if factors.levels <= MOST_MARKED_LEVELS else None
    rows = side_by_side(factors.rotations, factors.n)
    approximation = image_of(factors, rows)
    if matrix is None:
        images = {"The approximation, in the tree's order": approximation}
    else:
        images = {
            "The matrix, in the tree's order": image_of(matrix, rows),
            "Its approximation": np.ldexp(approximation, -matrix.exponent),
        }
    with drawing(9, 8) as figure:
        (error, size), below = figure.subplots(2, 2, height_ratios=(2, 3))
        error.plot(levels, np.append(0, factors.level_errors), marker=marker, markersize=4, label="MMF")
        error.axhline(factors.diagonal_error, color="grey", linestyle="--", label="the diagonal alone")
        error.set(xlabel="level", ylabel="relative error")
        error.legend(frameon=False)
        size.semilogy(levels, [factors.n, *(level.active for level in factors.per_level)], marker=marker, markersize=4)
        size.set(xlabel="level", ylabel="active rows")
        plain_ticks(size.yaxis)
        for ax in (error, size):
            ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        show_images(below[: len(images)], images, factors.n)
        for ax in below[len(images) :]:
            ax.remove()
    return figure
