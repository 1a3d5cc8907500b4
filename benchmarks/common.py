"""Timing, memory, and printing tables."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial import Delaunay

import mmfcli
from mmfcli import gallery
from mmfcli.lowrank.nystrom import randomly_pivoted

MMF = [sys.executable, "-m", "mmfcli"]
# Run from a small parent, because a child starts with its parent's peak memory.
WATCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


def timed(job: Callable, repeats: int = 3):
    """The best time of some runs, and the last result. A slow job is run only once."""
    best = np.inf
    for _ in range(repeats):
        start = time.perf_counter()
        result = job()
        best = min(best, time.perf_counter() - start)
        if best > 15:
            break
    return best, result


def command(*arguments, repeats: int = 1):
    """The seconds, report and peak bytes of a whole `mmf` process."""
    words = [sys.executable, "-S", "-c", WATCHER, *MMF, *map(str, arguments), "-q"]
    seconds, done = timed(lambda: subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True), repeats)
    report, peak = done.stdout.splitlines()
    return seconds, json.loads(report), int(peak)


def table(title: str, headings: Iterable[str], rows: Iterable[Iterable]) -> None:
    """Print Markdown, a row at a time."""
    headings = list(headings)
    print(f"\n{title}\n\n| {' | '.join(headings)} |\n|{' --- |' * len(headings)}")
    for row in rows:
        cells = (
            f"{cell:,}" if isinstance(cell, int) else f"{cell:.3g}" if isinstance(cell, float) else cell for cell in row
        )
        print(f"| {' | '.join(cells)} |", flush=True)


def normalized(graph):
    return mmfcli.laplacian(graph, normalized=True).matrix


def shifted_laplacian(graph, shift: float):
    return mmfcli.laplacian(graph).matrix + shift * sp.eye_array(graph.shape[0])


def pivoted_factors(a, rank: int, rng, count: int = 5):
    """Some randomly pivoted Nyström factors."""
    return [randomly_pivoted(mmfcli.as_matrix(a), rank, rng).left for _ in range(count)]


def kernel(n: int, bandwidth: float, dimensions: int = 3):
    return mmfcli.Kernel(gallery.points(n, dimensions=dimensions, seed=1)[0], "rbf", bandwidth).toarray()


def roads(n: int):
    """A planar graph of mean degree near 3, like a road network, and its nodes' places."""
    rng = np.random.default_rng(0)
    places = rng.random((n, 2))
    indptr, j = Delaunay(places).vertex_neighbor_vertices
    lengths = np.linalg.norm(np.repeat(places, np.diff(indptr), axis=0) - places[j], axis=1)
    tree = minimum_spanning_tree(sp.csr_array((lengths, j, indptr)))
    extra = sp.csr_array((1.0 * ((rng.random(len(j)) < 0.2) & (lengths < 1.6 / np.sqrt(n))), j, indptr))
    return sp.csr_array((tree + tree.T + extra + extra.T) != 0).astype(float), places


def named(files: Iterable[Path]):
    return {file.name: mmfcli.read(file).matrix for file in files}
