"""The columns of a report that say which bin each of its rows is about."""

from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from polars_lgbin.columns.floats import null_unless, nulls
from polars_lgbin.model.category_map import CategoryMap
from polars_lgbin.model.column_model import ColumnModel
from polars_lgbin.model.outputs import descriptions, labels
from polars_lgbin.model.text import bound_text, make_distinct
from polars_lgbin.runtime.arrays import Ints

GROUP = "lgbin:group"
IS_RANGE = "lgbin:is_range"
_SIDES = ("left", "right")
_described: WeakKeyDictionary[ColumnModel, dict[pl.DataType, tuple[Ints, pl.DataFrame]]] = (
    WeakKeyDictionary()
)


def bin_rows(model: ColumnModel, dtype: pl.DataType) -> tuple[Ints, pl.DataFrame]:
    """The layout's rows in the order that reports show them, and what describes each."""
    known = _described.setdefault(model, {})
    if dtype not in known:
        known[dtype] = _describe(model, dtype)
    return known[dtype]


def _describe(model: ColumnModel, dtype: pl.DataType) -> tuple[Ints, pl.DataFrame]:
    layout, rows = model.layout, shown_order(model)
    groups, bins = layout.locate(rows)
    is_range = np.zeros(len(rows), np.bool_)
    sides = [nulls(pl.Null(), len(rows))] * 2
    if not isinstance(model.matcher, CategoryMap):
        is_range[layout.cell_rows[: layout.offsets[-1]]] = True
        sides = descriptions(model, rows, dtype).get_columns()
    text = labels(model, rows, dtype)
    described = {
        GROUP: groups,
        "bin": null_unless(pl.Series(bins, dtype=pl.UInt32), pl.Series(~layout.null_rows[rows])),
        "label": make_distinct(text) if layout.groups == 1 else text,
        **dict(zip(_SIDES, sides, strict=True)),
        IS_RANGE: is_range,
    }
    return rows, pl.DataFrame(described)


def shown_order(model: ColumnModel) -> Ints:
    """By bin, except that an Enum's categories take their places in its declared order."""
    layout, matcher = model.layout, model.matcher
    rows = np.arange(layout.row_offsets[-1])
    if isinstance(matcher, CategoryMap) and isinstance(matcher.values.dtype, pl.Enum):
        codes = np.full(len(rows), np.inf)
        declared = matcher.values.to_physical().to_numpy()
        np.minimum.at(codes, layout.cell_rows[: len(declared)], declared)
        held = np.flatnonzero(codes < np.inf)
        rows[held] = held[np.lexsort((codes[held], layout.locate(held)[0]))]
    return rows


def unify_sides(tables: list[pl.DataFrame]) -> list[pl.DataFrame]:
    """Give `left` and `right` one type in all tables: their own if they agree, and else text."""
    dtypes = {table.schema["left"] for table in tables} - {pl.Null()}
    if len(dtypes) > 1:
        return [table.with_columns(bound_text(table[side]) for side in _SIDES) for table in tables]
    dtype = dtypes.pop() if dtypes else pl.Float64()
    return [
        table if table.schema["left"] == dtype else table.cast(dict.fromkeys(_SIDES, dtype))
        for table in tables
    ]
