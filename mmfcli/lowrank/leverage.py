"""The result of a coherence estimate, what it advises, and the rule for its rank.

A rank's *energy* is the share of the matrix's squared Frobenius norm that its singular values hold.
"""

from dataclasses import dataclass, field
from math import ceil, log
from typing import Any, Literal, NamedTuple

import numpy as np

from mmfcli.matrices.vectors import ByNode
from mmfcli.runtime.arrays import Floats, Ids

# The default rank holds this energy, up to this cap.
ENERGY = 0.99
RANK_CAP = 100
ENERGY_ROUNDING = 1e-12
# With σ_r and σ_{r+1} closer than this share of σ_r, the subspace is all but arbitrary.
NARROW_GAP = 0.01
# A rank that holds less energy than this leaves an error above 0.22, and is no low rank.
LOW_RANK_ENERGY = 0.95
# Uniform sampling takes μ0 times the columns that pivoting does. Pivoting is the advice past the first factor,
# or past the second if one row holds more of a direction than the third figure.
EVEN_MU0 = 10
EVEN_MU0_WITH_HEAVY_ROW = 3
HEAVY_ROW = 0.5

Rank = int | Literal["all"] | None


@dataclass(frozen=True)
class Coherence(ByNode):
    """`gamma` is the largest of the `leverage` scores, the squared row norms of the leading left vectors."""

    leverage: Floats = field(repr=False)
    rank: int
    rank_rule: str  # "given", "energy", "cap", or "all" where every direction above rounding is kept
    columns: int
    status: str  # "sampled", "checked" or "exact"
    gap: float | None  # 1 − σ_{r+1} / σ_r, where that is known
    energy: float
    passes: int = 0
    settled: bool = True  # never, for a sample
    sweep: dict[int, list[float]] = field(default_factory=dict, repr=False)  # γ of each trial, by sample size
    nodes: Ids | None = field(default=None, repr=False, kw_only=True)

    @property
    def gamma(self) -> float:
        return min(1.0, float(self.leverage.max()))

    @property
    def mu0(self) -> float:
        return max(1.0, self.gamma * len(self.leverage) / self.rank)

    @property
    def ill_defined(self) -> bool:
        return self.gap is not None and self.gap < NARROW_GAP

    @property
    def advice(self) -> str:
        """How to approximate the matrix at this rank: "uniform" or "pivoted" columns, or "not-low-rank"."""
        if self.energy < LOW_RANK_ENERGY:
            return "not-low-rank"
        discount = 1.0
        if self.status == "sampled" and self.gap is not None:
            # With no gap below the rank, a sample of l columns overshoots γ by about 1 / (1 − r/l)².
            discount = (1 - self.rank / self.columns * (1 - self.gap) ** 2) ** 2
        even = EVEN_MU0_WITH_HEAVY_ROW if discount * self.gamma > HEAVY_ROW else EVEN_MU0
        return "uniform" if discount * self.mu0 <= even else "pivoted"

    @property
    def meaning(self) -> str:
        """The advice in words. A uniform sample needs about μ0 · r · ln r columns to meet every leading direction."""
        n = len(self.leverage)
        needed = ceil(self.mu0 * self.rank * max(1, log(self.rank)))
        sample = f"about {needed:,} of the {n:,} rows" if needed < n else "nearly every row"
        holds = "holds about" if self.status == "sampled" else "holds"
        held = f"Rank {self.rank} {holds} {100 * self.energy:.3g}% of the energy"
        sentences = {
            "not-low-rank": f"{held}, so no choice of columns comes close at that rank. Try MMF.",
            "uniform": f"{held}, and its directions are spread evenly, so uniform sampling works: it finds them "
            f"with {sample}. MMF may still do better.",
            "pivoted": f"{held}, but a few rows carry much of its directions: a uniform sample needs {sample}. "
            "Use pivoted or leverage sampling, or MMF.",
        }
        words = [sentences[self.advice]]
        if self.ill_defined:
            words.append("Singular values r and r + 1 nearly coincide, so γ is ill-defined at this rank.")
        if self.status == "sampled":
            words.append(
                "This is from a sample, which can miss coherence in other columns, and overshoots under noise."
            )
        elif not self.settled:
            words.append("γ had not settled when the check ended, and may be far off.")
        return " ".join(words)

    def by_node(self) -> dict[Any, float]:
        """Each row's leverage score."""
        return self._by_node(self.leverage)


class Chosen(NamedTuple):
    rank: int
    rule: str


def chosen_rank(values: Floats, squared_norm: float, rank: Rank) -> Chosen:
    """From leading singular values that stand above rounding, and the squared norm of all."""
    if isinstance(rank, int) and rank <= len(values):
        return Chosen(rank, "given")
    if rank is not None:
        return Chosen(len(values), "all")
    count = int(np.searchsorted(np.cumsum(values**2), ENERGY * squared_norm * (1 - ENERGY_ROUNDING))) + 1
    return Chosen(min(count, len(values), RANK_CAP), "energy" if count <= RANK_CAP else "cap")


def gap_after(values: Floats, count: int) -> float:
    return float(1 - values[count] / values[count - 1]) if count < len(values) else 1.0


def of_scores(
    leverage: Floats, values: Floats, chosen: Chosen, squared_norm: float, columns: int, status: str
) -> Coherence:
    """From the scores at the chosen rank, and the leading singular values of a matrix with this squared norm."""
    leading = values[: chosen.rank]
    energy = min(1.0, float(leading @ leading) / squared_norm)
    return Coherence(leverage, chosen.rank, chosen.rule, columns, status, gap_after(values, chosen.rank), energy)
