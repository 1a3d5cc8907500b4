"""`mmf cluster`."""

from functools import partial
from typing import TYPE_CHECKING, Any

import click

import mmfcli
from mmfcli.cli.common import options, outputs
from mmfcli.cli.common.session import Report, Session, fields
from mmfcli.errors import OptionError, naming
from mmfcli.formats.read_options import ReadOptions

if TYPE_CHECKING:
    from rich.console import RenderableType

    from mmfcli.clustering.result import Clustering
    from mmfcli.factors.factorization import Factorization
    from mmfcli.matrices.matrix import Matrix


@click.command()
@click.argument("file", metavar="INPUT|FACTORS", type=options.FILE)
@options.file_option("-o", "--output", help="Write each node's cluster, as .tsv or .csv.")
@options.count_option("--clusters", metavar="K", help="Exactly this many.  [default: by modularity]")
@click.option(
    "--resolution",
    type=click.FloatRange(min=0, min_open=True),
    metavar="R",
    help="Of the modularity; a higher one gives smaller clusters.  [default: 1]",
)
@options.file_option("--linkage", help="Write the tree as a SciPy linkage matrix (NPY).")
@options.file_option("--newick", help="Write the tree in Newick format.")
@options.file_option("--memberships", help="Write each node's share in every cluster, as .tsv or .csv.")
@click.option(
    "-k",
    "--order",
    type=click.IntRange(min=3),
    metavar="K",
    help="Rows in one rotation, for --memberships.  [default: 8]",
)
@options.file_option("--truth", help="Known labels to score against: one a line, or a node and its label a line.")
@options.kind_option
@options.seed_option
@options.plot_option
@options.read_options
@options.vector_options("truth-", "the known labels")
@options.session_options
def cluster(
    session: Session,
    file: str,
    output: str | None,
    linkage: str | None,
    newick: str | None,
    memberships: str | None,
    truth: str | None,
    plot: str | None,
    reading: ReadOptions,
    of_vectors: ReadOptions,
    **choices: Any,
) -> None:
    """Find communities, and the hierarchy around them.

    The input is a graph, a Laplacian, a similarity matrix, distances with --kind, or a factor file made with
    --objective smooth. A table that cannot be edges is taken for points, --as knn.

    \b
    Examples:
      mmf cluster edges.txt -o labels.tsv
      mmf cluster graph.mtx --clusters 7 --truth known.txt --plot tree.png
      mmf cluster points.csv --standardize --linkage z.npy --newick tree.nwk
    """
    if choices["order"] and not memberships:
        raise OptionError("-k sets the order for --memberships; give that too")
    tables = (outputs.table(output), outputs.table(memberships))
    session.check_files([file, truth], *tables, outputs.text(newick), outputs.binary(linkage), outputs.binary(plot))
    source = session.open(file)

    from mmfcli.clustering.communities import graph_for
    from mmfcli.files.factor_file import factors_in, is_factor_file
    from mmfcli.files.reading import graph_or_points_in
    from mmfcli.files.writing import write_by_node, write_text
    from mmfcli.matrices.vectors import ids_or_numbers

    subject: Factorization | Matrix
    if is_factor_file(source):
        subject = factors_in(source)
    else:
        with naming(source.name):
            subject = graph_for(graph_or_points_in(source, reading))
    nodes = ids_or_numbers(subject.nodes, subject.n)
    known, about_truth = session.labels(truth, of_vectors, nodes) if truth else (None, None)

    found = mmfcli.cluster(subject, memberships=bool(memberships), truth=known, progress=session.progress, **choices)

    if output:
        write_by_node(session.writing(output), nodes, {"cluster": found.labels})
    if memberships and found.memberships is not None:
        shares = {str(label): column for label, column in enumerate(found.memberships.T)}
        write_by_node(session.writing(memberships), nodes, shares)
    if linkage:
        mmfcli.write(session.writing(linkage), found.linkage, format="npy")
    if newick:
        write_text(session.writing(newick), found.newick())
    if plot:
        mmfcli.plot(found, subject, path=session.writing(plot))
    report = {
        "n": subject.n,
        "clusters": len(found.sizes),
        **fields(found, "modularity", "sizes", "conductances", "conductance", "estimated", "taken_as", "unattached"),
        **fields(found, "chance_modularity", "has_structure"),
        "resolution": choices["resolution"],
        "isolated": found.isolated.sum(),
        "notes": _notes(found, choices["clusters"], reading, getattr(subject, "about", {})),
        "input": getattr(subject, "about", {"file": source.name, "format": "factors"}),
        "outputs": [name for name in (output, memberships, linkage, newick, plot) if name],
    }
    if found.agreement:
        report["agreement"] = found.agreement._asdict()
        report["truth"] = about_truth
    session.finish(report, partial(_show, found))


def _notes(found: "Clustering", count: int | None, reading: ReadOptions, about: Report) -> list[str]:
    from mmfcli.tables.names import END, is_called

    notes = []
    if about.get("as") == "knn" and not reading.derive:
        notes.append(
            f"The rows were taken as points, each joined to its {about['neighbors']:,} nearest (--as knn). "
            "For links between rows and columns, use --bipartite."
        )
    if about.get("as") == "knn" and count is None and len(found.sizes) > 1:
        notes.append("Modularity also divides a single large cloud; --clusters or a lower --resolution gives fewer.")
    if about.get("format") == "edge-list" and "header" in about and not (reading.text or reading.use or reading.derive):
        first, second = about["columns"][:2]
        if not is_called(END, str(first)):
            notes.append(f"Columns {first!r} and {second!r} were taken as the ends of edges; for points, use --as knn.")
    if found.has_structure is False and len(found.sizes) > 1:
        notes.append(
            f"No structure was found: a random graph with the same degrees has a modularity of "
            f"{found.chance_modularity:.3f}, and these clusters have {found.modularity:.3f}."
        )
    elif found.has_structure is False and count is None:
        notes.append("No structure was found: all nodes are in one cluster.")
    return notes


def _show(found: "Clustering", report: Report) -> list["RenderableType"]:
    from mmfcli.cli.common.cluster_tree import top_of_tree
    from mmfcli.cli.common.terminal import describe_input, facts

    scores = found.agreement
    overview = {
        "Input": describe_input(report["input"]),
        "Taken as": found.taken_as,
        "Clusters": f"{len(found.sizes):,}, of sizes {found.sizes[-1]:,} to {found.sizes[0]:,}",
        "Modularity": f"{found.modularity:.4g} (an estimate)" if found.estimated else found.modularity,
        "By chance": found.chance_modularity,
        "Resolution": report["resolution"],
        "Mean conductance": report["conductance"],
        "Unattached": f"{found.unattached:,} nodes in tiny components joined cluster 0" if found.unattached else None,
        "Isolated nodes": report["isolated"] or None,
        "Known labels": scores and describe_input(report["truth"]),
        "Agreement": scores and f"AMI {scores.ami:.3f}, NMI {scores.nmi:.3f}, ARI {scores.ari:.3f}",
        "Wrote": ", ".join(report["outputs"]) or None,
    }
    return [top_of_tree(found), facts(overview)]
