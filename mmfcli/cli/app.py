"""The group of subcommands."""

import click

from mmfcli import __version__
from mmfcli.cli.commands.apply import apply
from mmfcli.cli.commands.cluster import cluster
from mmfcli.cli.commands.coherence import coherence
from mmfcli.cli.commands.compare_nystrom import compare_nystrom
from mmfcli.cli.commands.factorize import factorize
from mmfcli.cli.commands.generate import generate
from mmfcli.cli.commands.info import info
from mmfcli.cli.commands.nystrom import nystrom
from mmfcli.cli.commands.reconstruct import reconstruct
from mmfcli.cli.commands.regress import regress
from mmfcli.cli.commands.solve import solve


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="mmf")
def mmf() -> None:
    """Multiresolution Matrix Factorization for graphs, kernels and sparse systems.

    Reports go to standard output: a table on a terminal, otherwise JSON. Progress and messages go to
    standard error. A file named - is standard input or output.

    \b
    Examples:
      mmf info graph.mtx
      mmf factorize graph.mtx -L 20 -o out.h5
      mmf reconstruct out.h5 --against graph.mtx
    """


for command in (
    factorize,
    reconstruct,
    coherence,
    compare_nystrom,
    nystrom,
    cluster,
    regress,
    apply,
    solve,
    generate,
    info,
):
    mmf.add_command(command)
