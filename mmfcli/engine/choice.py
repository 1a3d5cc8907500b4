"""Choosing a run's search from the options, once, and refusing a run that is past a limit."""

from typing import Any

import numpy as np

from mmfcli.engine.smooth_objective import SmoothBlocks, SmoothPairs
from mmfcli.errors import MMFError, option
from mmfcli.matrices.in_memory import InMemory
from mmfcli.options import Options
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import LARGEST_INDEX
from mmfcli.search.blocks import Blocks, CompactBlocks
from mmfcli.search.exact_pairs import LARGEST_MATCHING, ExactPairs
from mmfcli.search.greedy_pairs import GreedyPairs
from mmfcli.search.grown_supports import GrownSupports
from mmfcli.search.interface import Search
from mmfcli.search.sequential import LARGEST_SEQUENTIAL, Jacobi, Treelets

# Growing a support takes time in the fourth power of its order, so from here up rotations are blocks.
BLOCK_ORDER = 24
# The default order for a dense matrix of more than this many blocks' rows. Benchmark: orders.
DENSE_ORDER = 32
FEWEST_BLOCKS = 4
# Rotations of more than two rows may leave this many times a sparse matrix's nonzeros, but always the second
# figure, and never more than twice the nonzeros and the third. Benchmark: orders.
FILL_FACTOR = 16
LEAST_FILL = 100_000
MOST_EXTRA_FILL = 32_000_000


def leaves_order_open(options: Options) -> bool:
    """The other methods, searches and objectives mean pairs, unless they are given an order."""
    return not (options.sequential or options.smooth or options.search == "exact")


def default_order(matrix: InMemory, options: Options) -> int:
    """Blocks on a dense matrix cost no more time than pairs; on a sparse one they cause fill-in."""
    if leaves_order_open(options) and not matrix.is_sparse and matrix.n > FEWEST_BLOCKS * DENSE_ORDER:
        return DENSE_ORDER
    return 2


def fill_limit(nonzeros: int) -> int:
    """The most entries that rotations of more than two rows may leave in a sparse matrix."""
    wanted = min(FILL_FACTOR * nonzeros, 2 * nonzeros + MOST_EXTRA_FILL)
    return min(max(LEAST_FILL, wanted), LARGEST_INDEX)


def search_for(matrix: InMemory, options: Options, order: int, compact: bool = False) -> Search[Any]:
    """With `compact`, rotations of more than two rows are blocks that take as few bytes as they can."""
    _require_feasible(matrix, options, order)
    shuffle = np.random.default_rng(options.seed) if options.search == "random" else None
    fill = fill_limit(matrix.nonzeros)
    if options.smooth:
        return SmoothPairs(matrix, options.seed) if order == 2 else SmoothBlocks(matrix, options.seed, order, fill)
    if options.method == "treelet":
        return Treelets()
    if options.method == "jacobi":
        return Jacobi(order, shuffle)
    if options.search == "exact":
        return ExactPairs()
    if order == 2:
        return GreedyPairs(shuffle)
    if compact:
        return CompactBlocks(order, fill, shuffle)
    if order >= BLOCK_ORDER:
        return Blocks(order, fill, shuffle)
    return GrownSupports(order, fill, shuffle)


def _require_feasible(matrix: InMemory, options: Options, order: int) -> None:
    n = matrix.n
    if options.sequential:
        method = option("method", options.method)
        advice = f"use {option('method', 'parallel')}"
        if n > LARGEST_SEQUENTIAL:
            raise MMFError(f"{method} takes at most {LARGEST_SEQUENTIAL:,} rows, and the matrix has {n:,}; {advice}")
        memory.require(3 * 8 * n * n, method, advice)  # a copy, its Gram matrix and the core
        return
    if options.search == "exact" and n > LARGEST_MATCHING:
        raise MMFError(
            f"{option('search', 'exact')} takes at most {LARGEST_MATCHING:,} rows, and the matrix has {n:,}; "
            f"use {option('search', 'greedy')}"
        )
    memory.require(_peak_bytes(matrix, options, order), "the factorization")


def _peak_bytes(matrix: InMemory, options: Options, order: int) -> int:
    """Two levels' matrices, and the tables that a search keeps for each row. Benchmark: scale."""
    n = matrix.n
    tables = n * (200 if order == 2 else 200 + 40 * order)
    if matrix.is_sparse:
        entries = matrix.nonzeros if order == 2 else min(fill_limit(matrix.nonzeros), n * n)
        return tables + 2 * 12 * entries
    halves_at_once = order >= BLOCK_ORDER and not options.levels
    return tables + (4 if halves_at_once else 8) * n * n
