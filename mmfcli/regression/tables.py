"""Reading just the columns that a regression needs, from the training table and from that of new points."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from mmfcli.errors import MMFError, OptionError, naming, option
from mmfcli.files.reading import from_file, matrix_in
from mmfcli.files.text_files import table_in
from mmfcli.formats.read_options import ReadOptions
from mmfcli.formats.selection import places_of, some_columns
from mmfcli.formats.source import Source
from mmfcli.matrices.conversion import loaded
from mmfcli.matrices.matrix import Matrix
from mmfcli.regression.columns import are_names, as_trained, labels_of, require_named
from mmfcli.regression.model import Columns, Label
from mmfcli.tables.column import MISSING, Column, NumberColumn
from mmfcli.tables.names import ID, UNNAMED, is_called
from mmfcli.tables.points import columns_called, matrix_of, may_have_decimal_commas

Found = TypeVar("Found")


def training_table_in(source: Source, options: ReadOptions, target: str) -> tuple[Matrix, Label]:
    """The features and the target, which is returned as the table labels it. `use` names only features."""
    with naming(source.name):
        if source.format != "text":
            whole = loaded(matrix_in(source, replace(options, use=None, ignore=None)))
            names = {
                number: label if isinstance(label, str) else None for number, label in enumerate(labels_of(whole), 1)
            }
            label = labels_of(whole)[_only(places_of([target], names, "target"))]
            chosen = [labels_of(whole)[place] for place in places_of(options.use or [], names, "use")]
            return some_columns(whole, _with_target(options, chosen, label)), label
        table = table_in(source, options)
        column = _only(columns_called(table, [target], "target"))
        if column.is_text:
            raise MMFError(f"{column} holds text, and regression predicts numbers")
        chosen = [used.label for used in columns_called(table, options.use, "use")]
        others = [other for other in table.columns if other is not column]
        is_lone = len(others) == 1 and not any(is_called(names, others[0].name) for names in (ID, UNNAMED))
        if is_lone and not (options.use or options.ignore or options.id):
            chosen = [others[0].label]  # the one feature, though it may count the rows, as a time does
        matrix = from_file(source, matrix_of(table, _with_target(options, chosen, column.label), is_of_points=True))
        if column.label not in matrix.about["columns"]:
            raise MMFError(
                f"the target, {column}, is left out or taken for ids; name the features with {option('use')}"
            )
        return matrix, column.label


def _only(found: list[Found]) -> Found:
    if len(found) > 1:
        raise OptionError(f"{option('target')} takes one column")
    return found[0]


def _with_target(options: ReadOptions, chosen: list[Label], target: Label) -> ReadOptions:
    return replace(options, use=[*map(str, chosen), str(target)]) if chosen and target not in chosen else options


def new_table_in(source: Source, options: ReadOptions, columns: Columns) -> Matrix:
    """Of text, only the features and any complete target are read, so other columns may hold anything."""
    with naming(source.name):
        if source.format != "text":
            return loaded(matrix_in(source, ReadOptions(dataset=options.dataset)))
        table = table_in(source, ReadOptions(header=options.header))
        if table.has_row_names and may_have_decimal_commas(table):
            raise MMFError("the commas may be decimal or may follow the rows' names; write decimal points")
        labels = as_trained([column.label for column in table.columns], columns)
        wanted: list[Label] = []
        if table.has_header and are_names(columns.features):
            require_named(columns.features, labels)
            wanted = list(columns.features)
        elif not table.has_header and len(labels) == columns.width and not are_names(columns.features):
            wanted = list(columns.features)
        if wanted and columns.target in labels and _is_complete(table.columns[labels.index(columns.target)]):
            wanted.append(columns.target)
        wanted = [table.columns[labels.index(label)].label for label in wanted]
        others = [column for column in table.columns if column.label not in wanted]
        ids = [name for name in options.id or [] if any(name in (other.name, str(other.number)) for other in others)]
        matrix = matrix_of(table, ReadOptions(use=list(map(str, wanted)), id=ids), is_of_points=True)
        named = [column for column in others if is_called(ID, column.name)]
        if wanted and named and matrix.nodes is None:  # they repeat, which does no harm here
            matrix.nodes = named[0].ids()
            matrix.about["id_column"] = named[0].label
            matrix.about["left_out"].remove(named[0].label)
        return from_file(source, matrix)


def _is_complete(column: Column) -> bool:
    if isinstance(column, NumberColumn):
        return bool(np.isfinite(column.values).all())
    return not column.is_text and MISSING.isdisjoint(column.texts())
