"""The speed and the quality of clustering, beside scikit-network's methods."""

from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse as sp

import mmfcli
from benchmarks.common import command, named, roads, table, timed
from mmfcli import gallery

SAMPLES = Path(__file__).parents[1] / "sample_data"


def cluster(files, folder):
    """Against scikit-network's Paris."""
    from sknetwork.hierarchy import Paris

    builders = {"communities": lambda n: gallery.hierarchical(n, depth=6, degree=10)[0], "roads": lambda n: roads(n)[0]}

    def rows():
        graphs = named(files).items() or (
            (f"{name}, {n:,}", build(n)) for name, build in builders.items() for n in (10**5, 10**6)
        )
        for name, a in graphs:
            sp.save_npz(folder / "a.npz", a, compressed=False)
            whole, report, peak = command("cluster", folder / "a.npz", "-o", folder / "labels.tsv")
            peer = timed(partial(Paris().fit_predict, sp.csr_matrix(a)), 1)[0] if a.shape[0] <= 200_000 else "not run"
            yield name, timed(partial(mmfcli.cluster, a), 1)[0], peer, report["modularity"], whole, peak / 1e9

    table("Clustering", ("Graph", "Seconds", "Paris's", "Modularity", "Whole command", "Peak GB"), rows())


def labelled(files, folder):
    """Against known labels. Name each graph, then its file of one label a row."""
    from sklearn.cluster import SpectralClustering
    from sklearn.metrics import adjusted_mutual_info_score
    from sknetwork.clustering import Leiden, get_modularity
    from sknetwork.hierarchy import Paris, cut_straight, dasgupta_cost

    def graphs():
        listed = files or [SAMPLES / "karate.mtx", SAMPLES / "karate-sides.txt"]
        for graph, labels in zip(listed[::2], listed[1::2], strict=True):
            yield graph.stem, mmfcli.read(graph).matrix, labels.read_text().splitlines()
        if not files:
            for depth, degree in ((3, 6), (5, 4)):
                yield f"planted, degree {degree}", *gallery.hierarchical(2000, depth=depth, degree=degree)

    def rows():
        for name, graph, known in graphs():
            a = sp.csr_matrix((graph.data, graph.indices.astype(np.int32), graph.indptr.astype(np.int32)))
            count = len(set(known))
            tree = Paris().fit_predict(a)
            leiden = Leiden(random_state=0).fit_predict(a)
            spectral = SpectralClustering(count, affinity="precomputed", random_state=0).fit_predict(a)
            partitions = (mmfcli.cluster(a, count).labels, cut_straight(tree, count), spectral, leiden)
            found = mmfcli.cluster(a)
            yield (
                name,
                *(adjusted_mutual_info_score(known, labels) for labels in partitions),
                f"{get_modularity(a, found.labels) / get_modularity(a, leiden):.3f}",
                f"{dasgupta_cost(a, found.linkage) / dasgupta_cost(a, tree):.2f}",
            )

    scores = ("AMI", "Paris's", "Spectral's", "Leiden's", "Modularity over Leiden's", "Dasgupta cost over Paris's")
    table("Labelled graphs", ("Graph", *scores), rows())
