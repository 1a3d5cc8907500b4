"""Every subcommand as a whole process, reading and writing included."""

import numpy as np

import mmfcli
from benchmarks.common import command, table


def commands(files, folder):
    """On a graph with communities, at three sizes."""
    graph, factors, x, out = (folder / name for name in ("graph.mtx", "f.h5", "x.txt", "out"))
    jobs = {
        "generate": lambda n: ("hierarchical", "-n", n, "--depth", 4, "--degree", 8, "-o", graph),
        "info": lambda n: (graph,),
        "factorize": lambda n: (graph, "--as", "normalized-laplacian", "--core", int(n**0.5), "-o", factors),
        "reconstruct --against": lambda n: (graph, factors),
        "reconstruct --part basis": lambda n: (factors, "-o", f"{out}.npz"),
        "apply": lambda n: (factors, x, "-o", f"{out}.txt"),
        "solve": lambda n: (graph, x, "--as", "laplacian", "-o", f"{out}.txt"),
        "cluster": lambda n: (graph, "-o", f"{out}.tsv"),
        "coherence -r 16": lambda n: (graph,),
        "compare-nystrom --ranks 16": lambda n: (graph,),
    }
    sizes, seconds = (100, 10_000, 100_000), {name: [] for name in jobs}
    for n in sizes:
        for name, arguments in jobs.items():
            seconds[name].append(command(*name.split(), *arguments(n), repeats=2)[0])
            if name == "generate":  # a right-hand side that the Laplacian can reach
                a, values = mmfcli.read(graph).matrix, np.random.default_rng(0).random(n)
                np.savetxt(x, a.sum(axis=1) * values - a @ values)
    table(
        "Whole commands, in seconds",
        ("Command", *(f"{n:,} rows" for n in sizes)),
        ((f"`{name}`", *row) for name, row in seconds.items()),
    )
