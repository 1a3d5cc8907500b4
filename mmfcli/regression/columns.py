"""Finding the features and the target among a table's columns."""

from typing import Any

import numpy as np

from mmfcli.errors import MMFError, OptionError, option
from mmfcli.formats.selection import listing
from mmfcli.matrices.conversion import MatrixLike, as_matrix, is_from
from mmfcli.matrices.matrix import Matrix
from mmfcli.matrices.validation import require_finite
from mmfcli.regression.model import Columns, Label
from mmfcli.runtime import memory
from mmfcli.runtime.arrays import Floats


def labels_of(table: Matrix) -> list[Label]:
    if "columns" in table.about:
        return list(table.about["columns"])
    return list(range(1, table.shape[1] + 1)) if table.column_ids is None else list(map(str, table.column_ids.tolist()))


def are_names(labels: list[Label]) -> bool:
    return all(isinstance(label, str) for label in labels)


def features_of(table: Matrix) -> Floats:
    """All of a training table's columns."""
    labels = labels_of(table)
    if repeated := sorted({str(label) for label in labels if labels.count(label) > 1}):
        raise MMFError(f"several columns are called {listing(repeated)}, so they cannot be matched by name")
    values = _values_of(table)
    require_finite(values)
    return values


def split_off(table: Matrix, target: Label) -> tuple[Floats, Floats, Columns]:
    """The features, the target, and what they are called."""
    labels = labels_of(table)
    texts = list(map(str, labels))
    if str(target) not in texts:
        raise OptionError(f"{option('target')}: there is no column {target!r}, only {listing(labels)}")
    if len(labels) < 2:
        raise MMFError("the table has no column beside the target")
    place = texts.index(str(target))
    values = features_of(table)
    columns = Columns(labels[:place] + labels[place + 1 :], labels[place], _width_of(table))
    return np.delete(values, place, axis=1), values[:, place].copy(), columns


def new_table(a: MatrixLike, columns: Columns) -> Matrix:
    """Of a DataFrame with all the features, only those and a target of numbers, so that the rest may be anything."""
    frame: Any = a
    if (
        not is_from("pandas", "DataFrame", a)
        or not are_names(columns.features)
        or not {*columns.features} <= {*frame.columns}
    ):
        return as_matrix(a)
    has_target = columns.target in frame and frame[[columns.target]].dtypes.iloc[0].kind in "biuf"
    return as_matrix(frame[[*columns.features, columns.target] if has_target else columns.features])


def matched(table: Matrix, columns: Columns) -> tuple[Floats, Floats | None, str]:
    """New points' features, their targets if the table has them, and whether by "name" or by "position"."""
    labels = as_trained(labels_of(table), columns)
    values = _values_of(table)
    is_by_name = are_names(labels) and are_names(columns.features)
    if is_by_name:
        require_named(columns.features, labels)
    elif len(labels) == len(columns.features):
        labels = columns.features if {*labels} != {*columns.features} else labels
    elif _width_of(table) != columns.width or not {*columns.features} <= {*labels}:
        raise MMFError(
            f"it has {len(labels):,} columns, which cannot be matched to the training table's by name; "
            f"give both a header, or give it just the features {listing(columns.features)}, in that sequence"
        )
    points = values[:, [labels.index(feature) for feature in columns.features]]
    require_finite(points)
    actual = values[:, labels.index(columns.target)] if columns.target in labels else None
    return points, actual, "name" if is_by_name else "position"


def as_trained(labels: list[Label], columns: Columns) -> list[Label]:
    """With the training table's spelling, for a name that is there only in another case."""
    missing = {
        name.casefold(): name
        for name in (*columns.features, columns.target)
        if isinstance(name, str) and name not in labels
    }
    known = {*columns.features, columns.target}
    return [label if label in known else missing.get(str(label).casefold(), label) for label in labels]


def require_named(features: list[Label], labels: list[Label]) -> None:
    if missing := [feature for feature in features if feature not in labels]:
        raise MMFError(f"it lacks the training table's column {listing(missing)}; it has {listing(labels)}")
    if repeated := [feature for feature in features if labels.count(feature) > 1]:
        raise MMFError(f"several of its columns are called {listing(repeated)}")


def _width_of(table: Matrix) -> int:
    """With the columns that its file has beside these."""
    return table.shape[1] + len(table.about.get("left_out", [])) + ("id_column" in table.about)


def _values_of(table: Matrix) -> Floats:
    memory.require(4 * 8 * table.n * table.shape[1], "the table")
    return np.array(table.toarray(), np.float64, order="C")
