"""Finding the fields of a system that has several unknowns at each node, such as displacements along x, y and z."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from mmfcli.runtime.arrays import Ints

FIELD_COUNTS = (2, 3)
SAMPLED_ROWS = 100
# Entries cancel if their sum is below this share of their absolute values', which allows for a file with few digits.
CANCELLED = 1e-4


class Layout(NamedTuple):
    """How many fields there are, and whether each node's unknowns follow each other or each field's."""

    fields: int = 1
    by_node: bool = True

    def fields_of(self, rows: Ints, n: int) -> Ints:
        return rows % self.fields if self.by_node else rows // (n // self.fields)

    def nodes_of(self, rows: Ints, n: int) -> Ints:
        return rows // self.fields if self.by_node else rows % (n // self.fields)


def layout_of(a: sp.csr_array) -> Layout:
    """Moving a whole field by a constant exerts no force on the others: in most rows, its entries cancel."""
    n = a.shape[0]
    rows = np.random.default_rng(0).integers(n, size=SAMPLED_ROWS)
    sample = sp.coo_array(a[rows])
    layouts = [Layout(count, by_node) for count in FIELD_COUNTS for by_node in (True, False) if n % count == 0]
    for layout in layouts:
        fields = layout.fields_of(sample.col, n)
        foreign = sample.data * (fields != layout.fields_of(rows[sample.row], n))
        cells = sample.row * layout.fields + fields
        sums = abs(np.bincount(cells, foreign, SAMPLED_ROWS * layout.fields)).reshape(SAMPLED_ROWS, -1).sum(axis=1)
        if np.mean(sums < CANCELLED * np.bincount(sample.row, abs(foreign), SAMPLED_ROWS)) > 1 / 2:
            return layout
    return Layout()
