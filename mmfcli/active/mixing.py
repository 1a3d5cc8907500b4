"""A level of rotations as a small dense matrix on each group of rows that it mixes."""

from typing import NamedTuple, Self

import numpy as np

from mmfcli.active.interface import Step
from mmfcli.rotations.groups import Groups, joined_by
from mmfcli.runtime.arrays import Floats, Index, Ints
from mmfcli.runtime.lanes import LANES
from mmfcli.runtime.sorting import members

RETIRED = -1


class Mixing(NamedTuple):
    """Group g holds the rows `members[bounds[g] : bounds[g + 1]]`, of which the first `staying[g]` stay active."""

    members: Ints
    bounds: Ints
    staying: Ints
    labels: Ints  # each row's group
    renumbered: Ints  # each row's new index, or `RETIRED`

    @classmethod
    def of(cls, step: Step, kept: Ints, width: int = 1) -> Self:
        """In the smallest groups that no rotation crosses, joined while they have at most `width` rows together."""
        n = len(kept) + len(step.retired)
        labels = joined_by(step.rotations, n, width).astype(Index)
        renumbered = np.full(n, RETIRED, np.int32)
        renumbered[kept] = np.arange(len(kept))
        rows, halves = members(2 * labels + (renumbered == RETIRED), 2 * int(labels.max()) + 2)
        return cls(rows, halves[::2].copy(), np.diff(halves)[::2].copy(), labels, renumbered)

    def shares(self, step: Step) -> Floats:
        """Each row's share in each new row of its group, in strips of `LANES` new rows."""
        groups = Groups(self.members, self.bounds)
        strips = -(-groups.width // LANES)
        shares = groups.matrices(step.rotations, inverse=True, width=strips * LANES)
        return shares.reshape(-1, strips, LANES)
