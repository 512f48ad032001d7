"""Count a frame's rows, and sum its target, in every bin."""

from functools import partial

import numpy as np
import polars as pl

from polars_lgbin.apply.column_applier import ColumnApplier
from polars_lgbin.columns.callbacks import IntoColumn, as_expr
from polars_lgbin.columns.floats import null_unless
from polars_lgbin.columns.inputs import is_binary, read_target
from polars_lgbin.columns.lists import frame_of
from polars_lgbin.columns.names import unused_prefix
from polars_lgbin.model.column_model import ColumnModel
from polars_lgbin.model.frame_model import FrameModel, check_frame
from polars_lgbin.reports.bin_rows import GROUP, IS_RANGE, bin_rows, unify_sides
from polars_lgbin.runtime.arrays import Floats, Indices
from polars_lgbin.runtime.threads import parallel_map
from polars_lgbin.streaming.sources import batches

WITHIN = ("column", GROUP)
"""The rows of a table that share these make up one whole."""

_BATCH_ROWS = 1 << 20


def bin_table(
    model: FrameModel, frame: pl.DataFrame | pl.LazyFrame, target: IntoColumn | None
) -> pl.DataFrame:
    return with_keys(count_bins(model, frame, target).drop(IS_RANGE), model)


def count_bins(
    model: FrameModel, frame: pl.DataFrame | pl.LazyFrame, target: IntoColumn | None
) -> pl.DataFrame:
    """The table, with a `GROUP` number in place of the segments' keys."""
    schema = check_frame(frame).collect_schema()  # type: ignore[type-var]
    model.check(frame, schema)
    scratch = unused_prefix(schema)
    wanted: list[str | pl.Expr] = [*model.columns, *model.by]
    target_name = ""
    if target is not None:
        target_name = as_expr(target, "target").meta.output_name(raise_if_undetermined=False) or ""
        wanted.append(as_expr(target, "target").alias(scratch))
    frame = frame.select(wanted)

    segments = model.segments
    unbinned = len(segments) if segments and segments.unseen == "null" else None
    counters = {
        name: _Counter(column, schema[name], unbinned) for name, column in model.columns.items()
    }
    binary = True
    for batch in (
        batches(frame) if isinstance(frame, pl.LazyFrame) else frame.iter_slices(_BATCH_ROWS)
    ):
        group_ids = segments.group_ids([batch[key] for key in model.by]) if segments else None
        values = None
        if target is not None:
            values = read_target(batch[scratch].alias(target_name), allow_missing=True)
            binary = binary and is_binary(values[~np.isnan(values)])
        parallel_map(partial(_add, counters, batch, group_ids, values), list(counters))

    table = pl.concat(unify_sides([counter.rows(name) for name, counter in counters.items()]))
    count, known, total = pl.col("count"), pl.col("known"), pl.col("total")
    table = table.with_columns(share=share_of(count))
    if target is not None:
        table = table.with_columns(mean=pl.when(known > 0).then(total / known))
    if target is not None and binary:
        events, others = total.cast(pl.Int64), known - total.cast(pl.Int64)
        woe, iv = divergence(others, events)
        table = table.with_columns(events=events, non_events=others, woe=woe, iv=iv)
    return table.drop("known", "total")


def share_of(count: pl.Expr) -> pl.Expr:
    total = count.sum().over(WITHIN)
    return pl.when(total > 0).then(count / total)


def divergence(first: pl.Expr, second: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
    """The log ratio of two counts' shares, and each bin's part of their symmetric divergence.

    A count of 0 beside one that is not counts as half a row, but never as the larger share of the
    two. Both are null where a whole is empty.
    """
    totals = [count.sum().over(WITHIN) for count in (first, second)]
    shares = first / totals[0], second / totals[1]
    top, bottom = (
        pl.when(own > 0).then(own).otherwise(pl.min_horizontal(0.5 / total, other))
        for own, other, total in zip(shares, shares[::-1], totals, strict=True)
    )
    ratio = pl.when(first + second > 0).then((top / bottom).log()).otherwise(0.0)
    ratio = pl.when((totals[0] > 0) & (totals[1] > 0)).then(ratio)
    return ratio, ((top - bottom) * ratio).abs()


def with_keys(table: pl.DataFrame, model: FrameModel) -> pl.DataFrame:
    """Put the segments' keys in place of `GROUP`. Unseen segments share one set of rows."""
    segments = model.segments
    if segments is None:
        return table.drop(GROUP)
    groups = table[GROUP]
    seen = groups < len(segments)
    taken, keys = {*table.columns, "unseen"}, []
    for key in segments.keys:
        name = key.name
        while name in taken or (name != key.name and name in model.by):
            name += "_key"
        keys.append(key.gather(null_unless(groups, seen)).alias(name))
    if segments.unseen != "error":
        keys.append((~seen).alias("unseen"))
    return frame_of([table["column"], *keys, *table.drop(WITHIN)])


def _add(
    counters: dict[str, "_Counter"],
    batch: pl.DataFrame,
    group_ids: Indices | None,
    target: Floats | None,
    name: str,
) -> None:
    counters[name].add(batch[name], group_ids, target)


class _Counter:
    """The sums of one column: an entry for each bin, then one for rows that have no bins."""

    def __init__(self, model: ColumnModel, dtype: pl.DataType, unbinned: int | None) -> None:
        self._model, self._dtype, self._unbinned = model, dtype, unbinned
        self._applier = ColumnApplier(model)
        self._count, self._lacking = np.zeros((2, model.layout.row_offsets[-1] + 1), np.int64)
        self._total = np.zeros(len(self._count))

    def add(self, column: pl.Series, group_ids: Indices | None, target: Floats | None) -> None:
        groups, size = self._model.layout.groups, len(self._count)
        known = None if group_ids is None else np.minimum(group_ids, groups - 1)
        places = self._applier.table_rows(column, group_ids=known)
        if group_ids is not None:
            places[group_ids == groups] = size - 1
        self._count += np.bincount(places, minlength=size)
        if target is not None:
            lacking = np.isnan(target)
            if lacking.any():
                self._lacking += np.bincount(places[lacking], minlength=size)
                target = np.where(lacking, 0, target)
            self._total += np.bincount(places, target, size)

    def rows(self, name: str) -> pl.DataFrame:
        order, described = bin_rows(self._model, self._model.shown_type(self._dtype))
        if self._unbinned is not None:
            extra = {GROUP: pl.Series([self._unbinned], dtype=pl.UInt32), "label": "unseen segment"}
            described = pl.concat([described, pl.DataFrame(extra)], how="diagonal")
            order = np.append(order, len(order))
        sums = {"count": self._count, "known": self._count - self._lacking, "total": self._total}
        names = pl.Series("column", [name]).new_from_index(0, len(order))
        return pl.DataFrame(
            [names, *described, *(pl.Series(key, sums[key][order]) for key in sums)]
        )
