"""`mmf regress`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

import mmfcli
from mmfcli.cli.common import options, outputs
from mmfcli.cli.common.session import Report, Session
from mmfcli.errors import OptionError, naming, spelled_as_flags
from mmfcli.formats.read_options import ReadOptions
from mmfcli.options import MOST_KERNEL_ITERATIONS, RADIAL_KERNELS, REGRESSION_TOL

if TYPE_CHECKING:
    from rich.console import RenderableType

    from mmfcli.formats.source import Source
    from mmfcli.matrices.matrix import Matrix
    from mmfcli.regression.model import Columns, Label, Model
    from mmfcli.regression.regress import Regression

AT_LEAST_ZERO = click.FloatRange(min=0)
SOLVERS = {
    "none": "nothing to solve",
    "cholesky": "Cholesky",
    "mmf": "conjugate gradients with the MMF",
    "low-rank": "conjugate gradients with a low rank",
    "vecchia": "conjugate gradients with Vecchia's approximation",
}


@click.command()
@click.argument("file", metavar="TRAIN", type=options.FILE)
@click.option("--target", metavar="COLUMN", help="The column to predict, by name or by number from 1.")
@options.file_option("--at", help="A table of new points. Its columns are matched by name.")
@options.file_option("-o", "--output", help="Their means and deviations, or else those of --holdout: .csv or .tsv.")
@click.option(
    "--holdout",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    metavar="SHARE",
    help="Score on this share of the rows, such as 0.1, which the fit does not see.",
)
@options.file_option("--save", help="Write the model, which can later take the place of TRAIN.")
@click.option(
    "--as",
    "kind",
    type=click.Choice(RADIAL_KERNELS),
    metavar="KERNEL",
    help=f"{', '.join(RADIAL_KERNELS)}.  [default: the likeliest but for rbf]",
)
@click.option("--bandwidth", type=options.Bandwidths(), help="One, or one a feature.  [default: fitted]")
@click.option("--variance", type=AT_LEAST_ZERO, metavar="V", help="Of the function.  [default: fitted]")
@click.option("--noise", type=AT_LEAST_ZERO, metavar="N", help="The variance of the noise.  [default: fitted]")
@click.option(
    "--tol",
    type=click.FloatRange(0, 1, min_open=True),
    default=REGRESSION_TOL,
    metavar="E",
    help=f"The largest residual, in deviations of the noise.  [default: {REGRESSION_TOL}]",
)
@options.count_option(
    "--max-iterations",
    default=MOST_KERNEL_ITERATIONS,
    help=f"Give up after this many.  [default: {MOST_KERNEL_ITERATIONS}]",
)
@options.seed_option
@options.plot_option
@options.vector_options("", "the training table")
@click.option("--at-dataset", metavar="NAME", help="Where to find the new points, among several arrays.")
@options.session_options
def regress(
    session: Session,
    file: str,
    target: str | None,
    at: str | None,
    at_dataset: str | None,
    output: str | None,
    save: str | None,
    plot: str | None,
    of_vectors: ReadOptions,
    **choices: Any,
) -> None:
    """Predict one column of a table from the others, with a Gaussian process.

    Each new row gets a mean and a standard deviation, which includes the noise. Parameters are in the table's own
    units, and those that are not given are fitted. If the new table has the target too, the predictions are
    scored. If the solve does not converge, nothing is written and the exit status is 1.

    \b
    Examples:
      mmf regress sales.csv --target price --at new.csv -o predictions.csv
      mmf regress sales.csv --target price --holdout 0.1 --plot fit.png --save model.h5
      mmf regress model.h5 --at new.csv -o predictions.csv
    """
    if output and not (at or choices["holdout"]):
        raise OptionError("-o takes the predictions for --at or --holdout; to keep the model, use --save")
    of_vectors.check()
    session.check_files([file, at], outputs.table(output), outputs.binary(save), outputs.binary(plot))
    with spelled_as_flags({"kind": "--as"}):
        train, label, columns, about = _training(session.open(file), target, of_vectors)
        new = _new_points(session.open(at), replace(of_vectors, dataset=at_dataset), columns) if at else None
        has_targets = choices["holdout"] or (new is not None and new.shape[1] > len(columns.features))
        if at and not (output or plot or has_targets):
            raise OptionError("name a file for the predictions with -o, or - for standard output")
        if plot and len(columns.features) > 2 and not has_targets:
            from mmfcli.plots.regression import needs_targets

            raise needs_targets()

        result = mmfcli.regress(train, label, new, progress=session.progress, **choices)

    if output:
        _write(session.writing(output), result, about if new is None else new.about)
    if save:
        mmfcli.save_model(result.model, session.writing(save))
    if plot:
        mmfcli.plot(result, path=session.writing(plot))
    files = {"input": about, "at": None if new is None else new.about, "output": output, "saved": save}
    session.finish(_report(result) | files, _show)


def _training(
    source: "Source", target: str | None, reading: ReadOptions
) -> "tuple[Matrix | Model, Label | None, Columns, Report]":
    """A table with its target's label, or a saved model; then its columns, and how it was taken."""
    if source.format == "hdf5":
        from mmfcli.regression.model_file import MODEL_FILE, model_in

        if MODEL_FILE.holds(source):
            if reading.use or reading.ignore or reading.dataset:
                raise OptionError("a model has its columns already; leave out --use, --ignore and --dataset")
            model = model_in(source)
            return model, target, model.columns, {"file": source.name, "format": "model"}
    if target is None:
        raise OptionError("name the column to predict with --target")
    from mmfcli.regression.columns import split_off
    from mmfcli.regression.tables import training_table_in

    table, label = training_table_in(source, reading, target)
    with naming(source.name):
        return table, label, split_off(table, label)[2], table.about


def _new_points(source: "Source", reading: ReadOptions, columns: "Columns") -> "Matrix":
    from mmfcli.regression.columns import matched
    from mmfcli.regression.tables import new_table_in

    with spelled_as_flags({"dataset": "--at-dataset"}):
        table = new_table_in(source, reading, columns)
    with naming(source.name):
        matched(table, columns)
    return table


def _write(name: str, result: "Regression", about: Report) -> None:
    from mmfcli.files.writing import write_by_node

    found = result.new or result.held_out
    assert found
    ids = about.get("id_column")
    heading = ids if isinstance(ids, str) else "id" if ids or result.new else "row"
    write_by_node(name, found.nodes, {"mean": found.mean, "std": found.std}, heading)


def _report(result: "Regression") -> Report:
    model = result.model
    prior = model.prior._asdict()
    scored = {"at": result.new and result.new.scores, "holdout": result.held_out and result.held_out.scores}
    scores = {name: found._asdict() for name, found in scored.items() if found}
    first = next(iter(scores.values()), {})
    return {
        "n": len(model.points),
        "target": model.columns.target,
        "features": model.columns.features,
        "kernel": prior.pop("kind"),
        **prior,
        **model.convergence._asdict(),
        "exact_deviations": model.has_exact_deviations,
        "predicted": None if result.new is None else len(result.new.mean),
        "matched_by": result.matched_by,
        **{name: first.get(name) for name in ("rmse", "mae", "coverage")},
        "scores": scores,
        "notes": result.notes,
    }


def _show(report: Report) -> list["RenderableType"]:
    from mmfcli.cli.common.terminal import describe_input, facts, grid

    widths = ",".join(f"{width:.4g}" for width in report["bandwidth"])
    parameters = f"--as {report['kernel']} --bandwidth {widths} --variance {report['variance']:.4g}"
    lines = {
        "Input": describe_input(report["input"]),
        "New points": report["at"] and describe_input(report["at"]),
        "Target": f"{report['target']!r}, from {report['n']:,} rows",
        "Parameters": f"{parameters} --noise {report['noise']:.4g}",
        "Solved by": SOLVERS[report["preconditioner"]],
        "Iterations": report["iterations"],
        "Largest residual": report["residual"],
        "Deviations": "exact" if report["exact_deviations"] else "estimated from each point's neighbours",
        "Wrote": ", ".join(name for name in (report["output"], report["saved"]) if name) or None,
    }
    parts = [grid(("Feature", "Bandwidth"), zip(map(str, report["features"]), report["bandwidth"], strict=True), 1)]
    if report["scores"]:
        rows = ((f"--{name}", *scores.values()) for name, scores in report["scores"].items())
        parts.append(grid(("Scored on", "Rows", "RMSE", "Mean absolute error", "Within 95% intervals"), rows, 1))
    return [*parts, facts(lines)]
