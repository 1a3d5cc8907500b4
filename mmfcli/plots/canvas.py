"""What the pictures share: figures, their files, ticks, and images of matrices."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
import scipy.sparse as sp
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, Locator, LogLocator, MaxNLocator, NullFormatter

from mmfcli.factors.factorization import Factorization
from mmfcli.files import atomic
from mmfcli.matrices.in_memory import InMemory
from mmfcli.runtime.arrays import Floats, Ints, as_dense, strips

STYLE: Any = {"axes.spines.top": False, "axes.spines.right": False, "svg.hashsalt": "mmf"}
UNDATED: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": None}
DOTS_PER_INCH = 120
# An image of a matrix has at most this many pixels a side. Its colours saturate at this quantile of the entries
# off the diagonal.
PIXELS = 256
SATURATION = 0.97
# An approximation is multiplied with this many entries at a time.
PRODUCT_ENTRIES = 2**24
# A logarithmic axis gets linear ticks if its ends are within the first factor, and two a decade within the second.
NARROW_RANGE = 8
FEW_DECADES = 300


@contextmanager
def drawing(width: float, height: float) -> Iterator[Figure]:
    """A new figure of this size in inches, in the project's style."""
    with matplotlib.rc_context(STYLE):
        yield Figure(figsize=(width, height), layout="constrained")


def save(figure: Figure, path: str | os.PathLike[str]) -> None:
    """As SVG or PDF if the name says so, otherwise as PNG. The same figure gives the same bytes."""
    suffix = os.fspath(path).lower().rpartition(".")[2]
    kind = suffix if suffix in UNDATED else "png"
    with matplotlib.rc_context(STYLE), atomic.written(path) as file:
        figure.savefig(file, format=kind, dpi=DOTS_PER_INCH, metadata=UNDATED[kind])


def plain_ticks(axis: Axis, unit: str = "") -> None:
    """Label a logarithmic axis with several ordinary numbers, however narrow its range."""
    low, high = axis.get_data_interval()
    locator: Locator
    if high < NARROW_RANGE * low:
        locator = MaxNLocator(4, integer=True)
    else:
        locator = LogLocator(subs=(1, 3) if high < FEW_DECADES * low else (1,))
    axis.set(major_locator=locator, major_formatter=EngFormatter(unit), minor_formatter=NullFormatter())


def image_of(subject: InMemory | Factorization, rows: Ints) -> Floats:
    """These rows and columns of a matrix in its unit, or of an approximation. Each pixel averages a run of them."""
    pixel = np.arange(len(rows)) * min(len(rows), PIXELS) // len(rows)
    average = sp.csr_array((1 / np.bincount(pixel)[pixel], (pixel, rows)), (pixel[-1] + 1, subject.n))
    if isinstance(subject, InMemory):
        return as_dense(average @ subject.values @ average.T)
    parts = strips(average.shape[0], PRODUCT_ENTRIES // subject.n)
    return np.hstack([average @ (subject @ average[part].T.toarray()) for part in parts])


def show_images(axes: Sequence[Axes], images: dict[str, Floats], n: int) -> None:
    """Images of n rows by their titles, on one colour scale, which a heavy diagonal does not wash out."""
    first = next(iter(images.values()))
    sizes = abs(first[~np.eye(len(first), dtype=bool)])
    sizes = sizes[sizes > 0]
    limit = float(np.quantile(sizes, SATURATION)) if len(sizes) else float(abs(first).max()) or 1
    for ax, (title, image) in zip(axes, images.items(), strict=True):
        ax.imshow(
            image / limit, cmap="RdBu_r", vmin=-1, vmax=1, extent=(0, n, n, 0), interpolation="nearest", aspect="auto"
        )
        ax.set_title(title)
        ax.spines[:].set_visible(True)
