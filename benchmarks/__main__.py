"""python -m benchmarks [SECTION ...] [FILE ...]"""

import sys
import tempfile
from pathlib import Path

from benchmarks import clustering, commands, factorizing, lowrank, points, regression, signals, solving, tables

SECTIONS = {
    section.__name__: section
    for section in (
        factorizing.orders,
        factorizing.tolerance,
        factorizing.methods,
        factorizing.scale,
        factorizing.budget,
        points.points,
        points.disk,
        factorizing.reading,
        tables.tables,
        factorizing.threads,
        lowrank.coherence,
        lowrank.nystrom,
        clustering.cluster,
        clustering.labelled,
        clustering.neighbours,
        solving.solve,
        solving.elasticity,
        solving.columns,
        solving.systems,
        signals.wavelets,
        regression.regression,
        regression.deviations,
        regression.products,
        commands.commands,
    )
}


def main(words):
    files = [Path(word) for word in words if word not in SECTIONS]
    if not all(file.exists() for file in files):
        listing = "\n".join(f"  {name:<11} {section.__doc__}" for name, section in SECTIONS.items())
        sys.exit(f"{__doc__}\n\nFiles take the place of a section's generated matrices.\n\n{listing}")
    for name in [word for word in words if word in SECTIONS] or (["orders"] if files else SECTIONS):
        with tempfile.TemporaryDirectory() as folder:
            SECTIONS[name](files, Path(folder))


if __name__ == "__main__":
    main(sys.argv[1:])
