"""The hierarchy that the smooth objective leaves in a factorization."""

from dataclasses import dataclass

from mmfcli.runtime.arrays import Floats, Ints


@dataclass(frozen=True)
class MergeTree:
    """Merge m joins the clusters named by rows `pairs[m]`, the second of which names the union.

    `weights[m]` is the weight of the edges between the two, and `degrees` are the rows' own.
    """

    pairs: Ints
    weights: Floats
    degrees: Floats
