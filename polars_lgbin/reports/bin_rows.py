"""The columns of a report that say which bin each of its rows is about."""

from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from polars_lgbin.columns.floats import null_unless, nulls
from polars_lgbin.measuring.measure import Measured
from polars_lgbin.model.category_map import CategoryMap
from polars_lgbin.model.column_model import ColumnModel
from polars_lgbin.model.layout import Layout
from polars_lgbin.model.outputs import descriptions, labels
from polars_lgbin.model.text import bound_text, make_distinct

IS_RANGE = "lgbin:is_range"
_SIDES = ("left", "right")
_described: WeakKeyDictionary[Layout, dict[pl.DataType, tuple[object, pl.DataFrame]]] = (
    WeakKeyDictionary()
)
"""A layout outlasts new totals, and belongs to one matcher. Only the names beside it can change."""


def bin_rows(measured: Measured) -> pl.DataFrame:
    """In the order of `histogram`."""
    tables = []
    for name, model in measured.model.columns.items():
        known, dtype = (
            _described.setdefault(model.layout, {}),
            model.shown_type(measured.schema[name]),
        )
        names, table = known.get(dtype, (..., None))
        if table is None or names is not model.names:
            known[dtype] = model.names, (table := _describe(model, dtype))
        tables.append(
            table if measured.parts == 1 else table[np.tile(np.arange(len(table)), measured.parts)]
        )
    return pl.concat(_unify_sides(tables))


def _describe(model: ColumnModel, dtype: pl.DataType) -> pl.DataFrame:
    layout, rows = model.layout, model.shown_order
    is_numbered = pl.Series(~layout.null_rows[rows])
    is_range = np.zeros(len(rows), np.bool_)
    sides = [nulls(pl.Null(), len(rows))] * 2
    if not isinstance(model.matcher, CategoryMap):
        is_range = model.ordinary_rows() & ~layout.null_rows
        sides = [null_unless(side, is_numbered) for side in descriptions(model, rows, dtype)]
    text = labels(model, rows, dtype)
    described = {
        "bin": null_unless(pl.Series(layout.locate(rows)[1], dtype=pl.UInt32), is_numbered),
        "label": make_distinct(text) if layout.groups == 1 else text,
        **dict(zip(_SIDES, sides, strict=True)),
        IS_RANGE: is_range,
    }
    return pl.DataFrame(described)


def _unify_sides(tables: list[pl.DataFrame]) -> list[pl.DataFrame]:
    """Give `left` and `right` one type in all tables: their own if they agree, and else text."""
    dtypes = {table.schema["left"] for table in tables} - {pl.Null()}
    if len(dtypes) > 1:
        return [table.with_columns(bound_text(table[side]) for side in _SIDES) for table in tables]
    dtype = dtypes.pop() if dtypes else pl.Float64()
    return [
        table if table.schema["left"] == dtype else table.cast(dict.fromkeys(_SIDES, dtype))
        for table in tables
    ]
