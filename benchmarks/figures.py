"""The experiments of the two talks: python -m benchmarks.figures FOLDER [NETWORK]"""

import sys
from contextlib import contextmanager
from itertools import combinations
from pathlib import Path

import numpy as np

import mmfcli
from mmfcli import gallery
from mmfcli.plots.canvas import drawing, save

KARATE = Path(__file__).parents[1] / "sample_data" / "karate.mtx"
GAMMAS = (0.07, 0.38, 0.9)
CURVES = {
    "mmf": {"color": "C0"},
    "nystrom-uniform": {"color": "C1"},
    "nystrom-pivoted": {"color": "C3"},
    "best-rank": {"color": "grey", "linestyle": "--"},
    "diagonal": {"color": "grey", "linestyle": ":"},
}


@contextmanager
def drawn(name, width, height):
    with drawing(width, height) as figure:
        yield figure
    save(figure, name)


def contest(ax, title, a, ranks):
    results = mmfcli.compare_nystrom(a, ranks, trials=5, order=2).results
    for method, look in CURVES.items():
        if errors := [row.relative_error for row in results if row.method == method]:
            ax.plot(ranks, errors, label="mmf, pairs" if method == "mmf" else method, **look)
    errors = [mmfcli.factorize(a, core=rank, order=8).relative_error for rank in ranks]
    ax.plot(ranks, errors, label="mmf, order 8", color="C2")
    ax.set(title=title, xlabel="rank, or core size", ylabel="relative error", ylim=(0, 1.03))


def contests(name, panels):
    with drawn(name, 10, 3.8) as figure:
        axes = figure.subplots(1, 2)
        for ax, panel in zip(axes, panels, strict=True):
            contest(ax, *panel)
        figure.legend(*axes[1].get_legend_handles_labels(), loc="outside right center", frameon=False)


def graph_contests(name, title, graph, ranks):
    panels = [(f"{title}: adjacency", graph, ranks), (f"{title}: diffusion", mmfcli.diffusion(graph), ranks)]
    contests(name, panels)


def coherence_by_sample(name):
    sizes = [10, 25, 50, 75, 100, 150, 250, 500]
    with drawn(name, 10, 3.5) as figure:
        axes = figure.subplots(1, 3, sharey=True)
        for ax, noise in zip(axes, (0, 0.1, 0.9), strict=True):
            for number, gamma in enumerate(GAMMAS):
                x = gallery.low_rank(1000, columns=1000, rank=50, coherence=gamma, noise=noise)
                sweep = mmfcli.coherence(x, 50, columns=sizes, trials=10).sweep
                least, median, greatest = np.quantile(list(sweep.values()), [0, 0.5, 1], axis=1)
                ax.plot(sizes, median, "o-", markersize=3, color=f"C{number}", label=f"γ = {gamma}")
                ax.fill_between(sizes, least, greatest, color=f"C{number}", alpha=0.2)
                ax.axhline(gamma, color=f"C{number}", linestyle=":")
            ax.set(title=f"further values at {noise} σ₅₀", xlabel="sampled columns", ylim=(0, 1))
        axes[0].set_ylabel("estimated γ")
        figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)


def coherence_as_predictor(name, rank=20, columns=60):
    """Two families of matrices whose coherence varies."""
    families = {
        "one heavy row": [gallery.low_rank(1000, rank=rank, coherence=g, noise=0.1, seed=seed)
                          for seed, g in enumerate(np.linspace(0.03, 1, 14))],
        "kernels with outliers": [mmfcli.Kernel(np.random.default_rng(seed).standard_t(tails, (1000, 2))).toarray()
                                  for seed, tails in enumerate(np.geomspace(1.2, 60, 24))],
    }  # fmt: skip
    with drawn(name, 9, 3.6) as figure:
        for ax, (title, matrices) in zip(figure.subplots(1, 2), families.items(), strict=True):
            for a in matrices:
                factors = (mmfcli.nystrom(a, columns, seed).left for seed in range(7))
                error = np.median([np.linalg.norm(a - left @ left.T) for left in factors])
                error /= np.linalg.norm(np.linalg.eigvalsh(a)[:-columns])
                ax.semilogy(mmfcli.coherence(a, rank).gamma, error, "o", color="C0")
            ax.set(title=title, xlabel=f"γ at rank {rank}", ylabel=f"Nyström's error over the least at rank {columns}")


def homogeneity(a):
    """Λ and c_T over all sets of rows. Each set's top eigenvalue is 1 by construction, and is left out."""
    gram, least, spread = a @ a, 0.5, 1.0
    for size in range(2, len(a) + 1):
        sets = np.array(list(combinations(range(len(a)), size)))
        blocks = gram[sets[:, :, None], sets[:, None, :]]
        sums = abs(blocks).sum(axis=2)
        values = abs(np.linalg.eigvalsh(blocks / np.sqrt(sums[:, :, None] * sums[:, None, :]))[:, :-1])
        least, spread = min(least, values.min(), 1 - values.max()), max(spread, sums.max(), 1 / sums.min())
    return least, spread


def holder_decay(name):
    def coefficients(n):
        places = np.linspace(0, 1, n)
        a = 1 / (1 + n * abs(places[:, None] - places))  # far rows are not orthogonal, or Λ would be 0
        a /= a.sum(axis=1).max()
        factors, f = mmfcli.factorize(a, objective="smooth", core=1), np.sqrt(abs(places - 0.31))
        wavelets = np.flatnonzero(factors.retired_at)
        supports = np.diff(factors.basis().indptr)[wavelets]
        return a, f, abs(factors.diagonal[wavelets]), supports, abs(factors.transform(f))[wavelets]

    with drawn(name, 9, 3.8) as figure:
        small, large = figure.subplots(1, 2)
        a, f, roots, supports, sizes = coefficients(16)
        least, spread = homogeneity(a)
        holder = (abs(f[:, None] - f) * np.sqrt(abs(a @ a))).max()  # the distance is 1 / |⟨A_i, A_j⟩|
        bound = spread * np.sqrt(holder * 4 / (1 - (1 - 2 * least) ** 2)) * roots * supports
        small.loglog(supports, sizes, "o", label="coefficient")
        small.loglog(supports, bound, "_", markersize=14, label="the theorem's bound")
        small.set(title=f"16 rows: Λ = {least:.2g}, c_T = {spread:.2g}", xlabel="rows under the wavelet", ylabel="size")
        small.set_xscale("linear")
        _, _, _, supports, sizes = coefficients(1024)
        large.loglog(supports, sizes, ".", alpha=0.5, label="coefficient")
        large.loglog([2, 1024], np.array([2, 1024]) / 1024**0.5, "--", color="grey", label="K / √n")
        large.set(title="1,024 rows", xlabel="rows under the wavelet, K")
        for ax in (small, large):
            ax.legend(frameon=False)


def main(folder, network=None):
    Path(folder).mkdir(parents=True, exist_ok=True)
    graph_contests(f"{folder}/karate.png", "Karate club", mmfcli.read(KARATE).matrix, [2, 4, 8, 12, 16, 20, 24])
    noise, ranks = np.random.default_rng(0).standard_normal((256, 256)), [4, 8, 16, 32, 64, 128]
    contests(
        f"{folder}/kronecker.png", [("Random", noise @ noise.T, ranks), ("Kronecker", gallery.kronecker(256), ranks)]
    )
    graph = mmfcli.read(network).matrix if network else gallery.hierarchical(8000, depth=8, degree=10)[0]
    graph_contests(f"{folder}/network.png", f"{graph.shape[0]:,} nodes", graph, [16, 64, 128, 256])
    coherence_by_sample(f"{folder}/coherence.png")
    coherence_as_predictor(f"{folder}/predictor.png")
    holder_decay(f"{folder}/holder.png")


if __name__ == "__main__":
    main(*sys.argv[1:])
