"""`mmf cluster`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from mmfcli.cli import options as shared
from mmfcli.cli.session import Report, Session
from mmfcli.errors import OptionError
from mmfcli.files.input_options import InputOptions

if TYPE_CHECKING:
    from rich.tree import Tree

    from mmfcli.clustering.communities import Clustering

SOFT_ORDER = 8
SHOWN = 12


@click.command()
@click.argument("file", metavar="INPUT|FACTORS", type=shared.FILE)
@shared.output_option("Write each node's cluster, as .tsv or .csv.")
@click.option("--clusters", type=shared.POSITIVE, metavar="K", help="Exactly this many.  [default: by modularity]")
@click.option("--linkage", type=shared.FILE, metavar="FILE", help="Write the tree as a SciPy linkage matrix (NPY).")
@click.option("--newick", type=shared.FILE, metavar="FILE", help="Write the tree in Newick format.")
@click.option("--memberships", type=shared.FILE, metavar="FILE", help="Write soft memberships, as .tsv or .csv.")
@click.option(
    "-k",
    "--order",
    type=click.IntRange(min=3),
    metavar="K",
    help="Rows in one rotation, for --memberships.  [default: 8]",
)
@click.option(
    "--truth", type=shared.FILE, metavar="FILE", help="Known labels: one a line, or a node and its label a line."
)
@shared.kind_option
@shared.seed_option
@shared.plot_option
@shared.input_options
@shared.session_options
def cluster(
    session: Session, file: str, output: str | None, clusters: int | None, linkage: str | None, newick: str | None,
    memberships: str | None, order: int | None, truth: str | None, kind: str, seed: int, plot: str | None,
    taking: InputOptions,
) -> None:  # fmt: skip
    """Find communities, and the hierarchy around them.

    The input is a graph, a Laplacian, a similarity matrix, points with --as, or a factor file made with
    --objective smooth.

    \b
    Examples:
      mmf cluster edges.txt -o labels.tsv
      mmf cluster graph.mtx --clusters 7 --truth known.txt --plot tree.png
      mmf cluster points.npy --as rbf --linkage z.npy --newick tree.nwk
    """
    if order and not memberships:
        raise OptionError("-k sets the order for --memberships; give that too")
    session.check_files([file, truth], [newick], [linkage, plot], [output, memberships])
    source = session.open(file)

    import numpy as np

    from mmfcli.clustering.communities import cluster as find_clusters
    from mmfcli.clustering.metrics import agreement
    from mmfcli.files.factor_file import holds_factors, read_factors
    from mmfcli.files.labels import read_labels

    subject: Any
    if holds_factors(source):
        subject = read_factors(source)
        nodes, about = subject.nodes, {"file": source.name, "format": "factors"}
        if memberships and subject.order < 3:
            raise OptionError("--memberships needs factors of order 3 or more; factorize with --objective smooth -k 8")
        subject = subject if memberships else replace(subject, options=subject.options | {"order": 2})
    else:
        subject, contents = taking.symmetric(source)
        nodes, about = contents.nodes, contents.about
    nodes = np.arange(subject.n) if nodes is None else nodes
    known = read_labels(session.open(truth), nodes) if truth else None
    session.progress("Clustering")
    found = find_clusters(
        subject,
        clusters,
        kind=kind,
        order=order or (SOFT_ORDER if memberships else None),
        seed=seed,
        progress=session.progress,
    )
    report = {
        "n": subject.n,
        "clusters": len(found.sizes),
        **{
            name: getattr(found, name)
            for name in ("modularity", "sizes", "conductances", "estimated", "taken_as", "unattached")
        },
        "conductance": found.conductance,
        "isolated": found.isolated.sum(),
        "input": about,
        "outputs": [name for name in (output, memberships, linkage, newick, plot) if name],
    }
    if known:
        report["agreement"] = agreement(found.labels[known[0]], known[1]) | {"nodes": len(known[0])}
    _write(session, found, nodes, output, memberships, linkage, newick)
    if plot:
        from mmfcli.plots.figures import plot_clustering

        session.writing(plot)
        plot_clustering(plot, found, subject, nodes)
    session.finish(report, lambda report: _show(report, found))


def _write(
    session: Session,
    found: "Clustering",
    nodes: Any,
    labels: str | None,
    memberships: str | None,
    linkage: str | None,
    newick: str | None,
) -> None:
    from mmfcli.clustering import linkage as hierarchy
    from mmfcli.files import atomic
    from mmfcli.files.writing import write_matrix
    from mmfcli.formats.delimited import write_by_node

    for name in filter(None, (labels, memberships, linkage, newick)):
        session.writing(name)
    if labels:
        write_by_node(labels, nodes, {"cluster": found.labels})
    if memberships and found.memberships is not None:
        write_by_node(memberships, nodes, {str(label): column for label, column in enumerate(found.memberships.T)})
    if linkage:
        write_matrix(linkage, "npy", found.linkage)
    if newick:
        with atomic.written(newick, seekable=False) as stream:
            stream.write(hierarchy.newick(found.linkage, nodes).encode())


def _show(report: Report, found: "Clustering") -> list[Any]:
    from mmfcli.cli.terminal import describe_input, facts

    scores = report.get("agreement")
    overview = {
        "Input": describe_input(report["input"]),
        "Taken as": report["taken_as"],
        "Clusters": f"{report['clusters']:,}, of sizes {report['sizes'][-1]:,} to {report['sizes'][0]:,}",
        "Modularity": f"{report['modularity']:.4g}" + " (an estimate)" * report["estimated"],
        "Mean conductance": report["conductance"],
        "Unattached": f"{report['unattached']:,} nodes in tiny components joined cluster 0"
        if report["unattached"]
        else None,
        "Isolated nodes": report["isolated"] or None,
        "Agreement": scores and f"AMI {scores['ami']:.3f}, NMI {scores['nmi']:.3f}, ARI {scores['ari']:.3f}",
    }
    return [_top_of_tree(found), facts(overview | {"Wrote": ", ".join(report["outputs"]) or None})]


def _top_of_tree(found: "Clustering") -> "Tree":
    """Open the largest branches that hold several clusters, up to a screenful."""
    import numpy as np
    from rich.text import Text
    from rich.tree import Tree

    from mmfcli.clustering.linkage import shown_runs

    n = len(found.labels)
    order, places, sizes = shown_runs(found.linkage, ~found.isolated | found.isolated.all())
    in_order = found.labels[order]

    def children(node: int) -> list[int]:
        """Of the first node down from this one that has nodes with edges on both sides."""
        pair = found.linkage[node - n, :2].astype(int)
        while not sizes[pair].all():
            pair = found.linkage[pair[sizes[pair].argmax()] - n, :2].astype(int)
        return pair.tolist()

    def branch(node: int) -> tuple[Text, bool]:
        labels = np.unique(in_order[places[node] : places[node] + sizes[node]])
        if len(labels) > 1:
            return Text(f"{sizes[node]:,} nodes in {len(labels):,} clusters", "dim"), True
        words = f"cluster {labels[0]}: size {sizes[node]:,}"
        if np.isfinite(conductance := found.conductances[labels[0]]):
            words += f", conductance {conductance:.3f}"
        return Text(words), False

    label, divisible = branch(2 * n - 2)
    root = Tree(label)
    closed = {2 * n - 2: root} if divisible else {}
    for _ in range(SHOWN - 1):
        if closed and sizes[max(closed, key=sizes.__getitem__)] > len(order) / 50:
            node = max(closed, key=sizes.__getitem__)
            parent = closed.pop(node)
            for child in children(node):
                label, divisible = branch(child)
                added = parent.add(label)
                closed |= {child: added} if divisible else {}
    return root
