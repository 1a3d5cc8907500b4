"""One step on all the blocks of a level.

There may be tens of thousands, so they stay in Numba's lists and never meet the interpreter, which would let only
one thread run. Python only passes such a list on: to index it would compile code in every process.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numba.typed import List

from mmfcli.rotations.reflectors import RotationArrays
from mmfcli.runtime.arrays import Flags, Floats, Index, Int, Ints, strips
from mmfcli.runtime.jit import compiled
from mmfcli.runtime.threads import BATCHES_PER_THREAD, each, thread_count
from mmfcli.unformed.blocks.block import Block, Retirement, Survey, of_halves, of_points, retire, surveyed
from mmfcli.unformed.blocks.cloud import Cloud

Item = TypeVar("Item")


def by_batch(job: Callable[..., Item], count: int, *arguments: Any) -> list[Item]:
    """What `job(first, last, *arguments)` makes of each batch of `count` blocks."""
    batches = strips(count, count // (BATCHES_PER_THREAD * thread_count()))
    return each(lambda batch: job(batch.start, batch.stop, *arguments), batches)


def joined(lists: Iterable[list[Item]]) -> list[Item]:
    whole, *rest = lists
    for part in rest:
        extend(whole, part)
    return whole


def in_batches(job: Callable[..., list[Item]], count: int, *arguments: Any) -> list[Item]:
    return joined(by_batch(job, count, *arguments))


@compiled
def extend(whole: list[Item], part: list[Item]) -> None:
    for element in part:
        whole.append(element)


@compiled
def element_at(elements: list[Item], place: int) -> Item:
    return elements[place]


@compiled
def blocks_of_points(first: int, last: int, cloud: Cloud, count: int) -> list[Block]:
    """Of the level of the tree that has `count` nodes. Their sizes differ by one at most."""
    smaller = len(cloud.tree.points) // count
    identities = np.eye(smaller), np.eye(smaller + 1)
    blocks = List()
    for node in range(count + first, count + last):
        size = cloud.tree.lasts[node] - cloud.tree.firsts[node]
        blocks.append(of_points(cloud, node, identities[size - smaller]))
    return blocks


@compiled
def blocks_of_halves(first: int, last: int, cloud: Cloud, halves: list[Block]) -> list[Block]:
    blocks = List()
    for b in range(first, last):
        blocks.append(of_halves(cloud, halves[2 * b], halves[2 * b + 1]))
    return blocks


@compiled
def survey_blocks(first: int, last: int, cloud: Cloud, blocks: list[Block]) -> list[Survey]:
    surveys = List()
    for b in range(first, last):
        surveys.append(surveyed(cloud, blocks[b]))
    return surveys


@compiled
def spectra_of(surveys: list[Survey]) -> tuple[Ints, Floats, Floats]:
    """The blocks' sizes, and with one line a block, their directions' squared norms and costs, padded with infinity."""
    sizes = np.array([len(survey.costs) for survey in surveys])
    squared_norms = np.full((len(sizes), sizes.max()), np.inf)
    costs = squared_norms.copy()
    for b, survey in enumerate(surveys):
        for i in range(sizes[b]):
            squared_norms[b, i] = survey.squared_norms[i]
            costs[b, i] = survey.costs[i]
    return sizes, squared_norms, costs


@compiled
def retire_chosen(
    first: int, last: int, surveys: list[Survey], chosen: Flags, compact: Flags, skeleton_price: float
) -> list[Retirement]:
    outcomes = List()
    for b in range(first, last):
        outcomes.append(retire(surveys[b], chosen[b, : len(surveys[b].costs)], compact[b], skeleton_price))
    return outcomes


class Outcome(NamedTuple):
    """Of a whole level."""

    blocks: list[Block]
    rotations: RotationArrays
    retired: Ints
    diagonal: Floats  # of those rows
    skeleton_errors: Floats


@compiled
def gathered(outcomes: list[Retirement]) -> Outcome:
    blocks = List()
    rows = numbers = 0
    for outcome in outcomes:
        blocks.append(outcome.block)
        rows += max(len(outcome.rotations[0]), len(outcome.retired))
        numbers += len(outcome.rotations[3])
    support, starts, sizes, retired = np.empty((4, rows), Index)
    values = np.empty(numbers)
    diagonal = np.empty(rows)
    listed = count = filled = wavelets = np.int64(0)
    for outcome in outcomes:
        own_support, own_starts, own_sizes, own_values = outcome.rotations
        appended(own_starts + Index(listed), starts, count)
        count = appended(own_sizes, sizes, count)
        listed = appended(own_support, support, listed)
        filled = appended(own_values, values, filled)
        appended(outcome.diagonal, diagonal, wavelets)
        wavelets = appended(outcome.retired, retired, wavelets)
    rotations = support[:listed], starts[:count], sizes[:count], values
    skeleton_errors = np.array([outcome.skeleton_error for outcome in outcomes])
    return Outcome(blocks, rotations, retired[:wavelets], diagonal[:wavelets], skeleton_errors)


@compiled
def appended(part: Floats | Ints, whole: Floats | Ints, filled: Int) -> Int:
    """How much of the whole is filled, once the part follows what was."""
    for i in range(len(part)):
        whole[filled + i] = part[i]
    return filled + len(part)
