"""The speed and the quality of clustering, beside other libraries'."""

from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse as sp

import mmfcli
from benchmarks.common import command, named, roads, table, timed
from mmfcli import gallery

SAMPLES = Path(__file__).parents[1] / "sample_data"


def _planted(n, mixing):
    """An LFR graph of mean degree 20, and its communities."""
    import networkit

    networkit.setSeed(1, False)
    generator = networkit.generators.LFRGenerator(n)
    generator.generatePowerlawDegreeSequence(20, 200, -2)
    generator.generatePowerlawCommunitySizeSequence(200, 2000, -1)
    generator.setMu(mixing)
    i, j = np.array(list(generator.generate().iterEdges())).T
    a = sp.csr_array((np.ones(len(i)), (i, j)), (n, n))
    return sp.csr_array(a + a.T), generator.getPartition().getVector()


def cluster(files, folder):
    """Beside igraph's Leiden and NetworKit's Louvain with refinement, which get their graphs ready made."""
    import igraph
    import networkit
    from sklearn.metrics import adjusted_mutual_info_score

    builders = {
        "roads": lambda n: (roads(n)[0], None),
        "hubs": lambda n: (gallery.hubs(n), None),
        "LFR, mixing 0.6": partial(_planted, mixing=0.6),
    }

    def louvain(graph):
        method = networkit.community.PLM(graph, refine=True)
        method.run()
        return method.getPartition().getVector()

    def rows():
        graphs = [(name, (a, None)) for name, a in named(files).items()] or (
            (f"{name}, {n:,}", build(n)) for name, build in builders.items() for n in (50_000, 500_000)
        )
        for name, (a, truth) in graphs:
            i, j = sp.triu(a, 1).tocoo().coords
            of_igraph = igraph.Graph(a.shape[0], np.column_stack([i, j]))
            of_networkit = networkit.GraphFromCoo((i.astype("u8"), j.astype("u8")), n=a.shape[0])
            methods = (
                lambda a=a: mmfcli.cluster(a).labels,
                lambda graph=of_igraph: graph.community_leiden("modularity").membership,
                partial(louvain, of_networkit),
            )
            cells = []
            for method in methods:
                seconds, labels = timed(method, 3 if a.shape[0] < 100_000 else 1)
                ami = "" if truth is None else f", AMI {adjusted_mutual_info_score(truth, labels):.2f}"
                cells.append(f"{seconds:.2g} s, {of_igraph.modularity(list(labels)):.3f}{ami}")
            found = mmfcli.cluster(a)
            yield name, *cells, timed(partial(getattr, found, "linkage"), 1)[0]

    mmfcli.cluster(gallery.hubs(50_000)).linkage.sum()  # compiles the loops
    table("Time and modularity", ("Graph", "Ours", "igraph", "NetworKit", "Our tree, in seconds"), rows())


def neighbours(files, folder):
    """Whole commands on clouds of points, beside scikit-learn's search for their 15 nearest alone."""
    from sklearn.neighbors import kneighbors_graph

    def rows():
        tables = named(files).items() or (
            (f"{n:,} × {dimensions}", gallery.points(n, dimensions=dimensions)[0])
            for n, dimensions in ((10**6, 2), (10**5, 50))
        )
        for name, x in tables:
            np.save(folder / "x.npy", x)
            seconds, _, peak = command("cluster", folder / "x.npy", "-o", folder / "labels.tsv", repeats=2)
            yield name, seconds, peak / 1e9, timed(partial(kneighbors_graph, x, 15, n_jobs=-1), 1)[0]

    table("Clustering points", ("Points", "Whole command", "Peak GB", "`kneighbors_graph`"), rows())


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
