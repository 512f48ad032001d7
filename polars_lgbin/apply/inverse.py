"""From bin numbers back to a value in each bin."""

from functools import partial

import numpy as np
import polars as pl

from polars_lgbin.apply.frame_applier import FrameApplier
from polars_lgbin.columns.callbacks import map_checked_rows
from polars_lgbin.columns.floats import null_unless, to_floats
from polars_lgbin.columns.kinds import describe
from polars_lgbin.model.frame_model import Frame, FrameModel, check_frame


def inverse(applier: FrameApplier, binned: Frame) -> Frame:
    """`applier` gives the output "value"."""
    model: FrameModel = applier.model
    schema = check_frame(binned).collect_schema()
    model.check(schema, None)
    exprs = []
    for name, column in model.columns.items():
        if not schema[name].is_numeric() and schema[name] != pl.Null:
            raise TypeError(f"{describe(name)} must hold bin numbers, not {schema[name]}")
        table = applier.appliers[name].table(column.dtype)
        inputs = [pl.col(each) for each in (name, *model.by)]
        exprs.append(map_checked_rows(partial(_values, applier, name, table), inputs, table.dtype))
    return binned.with_columns(exprs)


def _values(
    applier: FrameApplier, name: str, table: pl.Series, column: pl.Series, *keys: pl.Series
) -> pl.Series:
    layout, segments = applier.model.columns[name].layout, applier.model.segments
    bins = to_floats(column)
    has_bin = ~np.isnan(bins)
    groups = np.zeros(1, np.uint32)
    if segments:
        groups = segments.group_ids(list(keys))
        has_bin &= groups < layout.groups
        groups = np.minimum(groups, layout.groups - 1)
    bins = np.where(has_bin, bins, 0)
    is_wrong = has_bin & (
        (bins < 0) | (bins >= layout.bin_counts[groups]) | (np.floor(bins) != bins)
    )
    if is_wrong.any():
        raise ValueError(
            f"{describe(name)} holds {column[int(is_wrong.argmax())]}, which is none of its bins"
        )
    rows = pl.Series(layout.row_offsets[groups] + bins.astype(np.int64))
    return table.gather(null_unless(rows, pl.Series(has_bin))).alias(name)
