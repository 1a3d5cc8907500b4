"""Reading tables and edge lists, beside pandas."""

from functools import partial

import numpy as np
import scipy.sparse as sp

import mmfcli
from benchmarks.common import table, timed


def tables(files, folder):
    """Against `pandas.read_csv`, alone and with the steps from its data frame to a matrix."""
    import pandas as pd

    def written():
        rng = np.random.default_rng(0)
        points = pd.DataFrame(rng.standard_normal((10**6, 10)), columns=list("abcdefghij"))
        named = points.round(4).assign(name=[f"cell-{row}" for row in range(len(points))])
        ends = pd.DataFrame(rng.integers(10**6, size=(5 * 10**6, 2)), columns=["source", "target"])
        wide = pd.DataFrame(rng.standard_normal((1000, 10_000))).round(4).add_prefix("gene")
        for name, frame, options in (
            ("1,000,000 × 10, header", points, {"index": False}),
            ("1,000,000 × 10, only numbers", points, {"index": False, "header": False}),
            ("1,000,000 × 10 of 4 decimals, text ids", named, {"index": False}),
            ("1,000 × 10,000, header", wide, {}),
            ("1,000 × 10,000, only numbers", wide, {"index": False, "header": False}),
            ("5,000,000 edges, text ids", "user" + ends.astype(str), {"index": False}),
            ("5,000,000 edges, integers, header", ends, {"index": False}),
            ("5,000,000 edges, only integers", ends, {"index": False, "header": False}),
        ):
            frame.to_csv(folder / "table.csv", **options)
            yield name, folder / "table.csv", "edges" if "edges" in name else "table"

    def to_matrix(file, text):
        frame = pd.read_csv(file)
        if text != "edges":
            return np.ascontiguousarray(frame.select_dtypes("number"))
        places, nodes = pd.factorize(pd.concat([frame.iloc[:, 0], frame.iloc[:, 1]]), sort=True)
        a = sp.csr_array((np.ones(len(frame)), tuple(places.reshape(2, -1))), (len(nodes), len(nodes)))
        return a + a.T

    def rows():
        for name, file, text in [(file.name, file, None) for file in files] or written():
            jobs = partial(mmfcli.read, file, text=text), partial(pd.read_csv, file), partial(to_matrix, file, text)
            yield name, *(timed(job)[0] for job in jobs)

    table("Tables, in seconds", ("File", "`mmfcli.read`", "`read_csv`", "`read_csv`, then a matrix"), rows())
