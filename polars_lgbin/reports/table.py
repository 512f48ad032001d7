"""Count a frame's rows, and sum its target, in every bin."""

from functools import partial

import numpy as np
import polars as pl

from polars_lgbin.columns.floats import null_unless
from polars_lgbin.columns.inputs import is_binary, read_target
from polars_lgbin.columns.lists import frame_of
from polars_lgbin.expressions.callbacks import IntoColumn, as_expr
from polars_lgbin.frames.bins import ColumnBins
from polars_lgbin.frames.fitted import Fitted, check_frame
from polars_lgbin.runtime.arrays import Floats, Indices, group_ids_of, ranks_of
from polars_lgbin.runtime.threads import parallel_map
from polars_lgbin.streaming.sources import batches

GROUP = "lgbin:group"
WITHIN = ("column", GROUP)
"""The rows of a table that share these make up one whole."""

_TARGET = "lgbin:target"
_BATCH_ROWS = 1 << 20


def bin_table(
    fitted: Fitted, frame: pl.DataFrame | pl.LazyFrame, target: IntoColumn | None
) -> pl.DataFrame:
    return with_keys(count_bins(fitted, frame, target), fitted)


def count_bins(
    fitted: Fitted, frame: pl.DataFrame | pl.LazyFrame, target: IntoColumn | None
) -> pl.DataFrame:
    """The table, with a `GROUP` number in place of the segments' keys."""
    fitted.check(check_frame(frame).collect_schema())  # type: ignore[type-var]
    wanted: list[str | pl.Expr] = [*fitted.bins, *fitted.by]
    target_name = ""
    if target is not None:
        target_name = as_expr(target, "target").meta.output_name(raise_if_undetermined=False) or ""
        wanted.append(as_expr(target, "target").alias(_TARGET))
    frame = frame.select(wanted)

    segments = fitted.segments
    unbinned = len(segments) if segments and segments.unseen == "null" else None
    counters = {name: _Counter(bins, unbinned) for name, bins in fitted.bins.items()}
    binary = True
    for batch in (
        batches(frame) if isinstance(frame, pl.LazyFrame) else frame.iter_slices(_BATCH_ROWS)
    ):
        group_ids = segments.group_ids([batch[key] for key in fitted.by]) if segments else None
        values = None
        if target is not None:
            values = read_target(batch[_TARGET].alias(target_name), allow_missing=True)
            binary = binary and is_binary(values[~np.isnan(values)])
        parallel_map(partial(_add, counters, batch, group_ids, values), list(counters))

    table = pl.concat([counter.rows(name) for name, counter in counters.items()])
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


def with_keys(table: pl.DataFrame, fitted: Fitted) -> pl.DataFrame:
    """Put the segments' keys in place of `GROUP`. Unseen segments share one set of rows."""
    segments = fitted.segments
    if segments is None:
        return table.drop(GROUP)
    groups = table[GROUP]
    seen = groups < len(segments)
    taken, keys = {*table.columns, "unseen"}, []
    for key in segments.keys:
        name = key.name
        while name in taken or (name != key.name and name in fitted.by):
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
    """The sums of one column: a slot for each bin, then one for rows that have no bins."""

    def __init__(self, bins: ColumnBins, unbinned: int | None) -> None:
        self._null_when_missing = bins.applier().missing_bins < 0
        self._bins = bins.never_null
        self._unbinned = unbinned
        self._offsets = self._bins.applier().slot_offsets
        self._count, self._lacking = np.zeros((2, self._offsets[-1] + 1), np.int64)
        self._total = np.zeros(len(self._count))

    def add(self, column: pl.Series, group_ids: Indices | None, target: Floats | None) -> None:
        known = None if group_ids is None else np.minimum(group_ids, len(self._offsets) - 2)
        slots = self._bins.apply(column, known, "index", pl.Int64).to_numpy()
        if group_ids is not None:
            slots = np.minimum(self._offsets[group_ids] + slots, self._offsets[-1])
        size = len(self._count)
        self._count += np.bincount(slots, minlength=size)
        if target is not None:
            lacking = np.isnan(target)
            if lacking.any():
                self._lacking += np.bincount(slots[lacking], minlength=size)
                target = np.where(lacking, 0, target)
            self._total += np.bincount(slots, target, size)

    def rows(self, name: str) -> pl.DataFrame:
        groups, bins = group_ids_of(self._offsets), ranks_of(self._offsets)
        is_null = self._null_when_missing[groups] & (
            bins == self._bins.applier().missing_bins[groups]
        )
        slots = self._bins.slots
        described = pl.DataFrame(
            {
                GROUP: groups,
                "bin": null_unless(pl.Series(bins, dtype=pl.UInt32), pl.Series(~is_null)),
                "label": slots["label"],
            }
        ).with_columns(
            slots.get_column(side, default=pl.lit(None, pl.Float64).alias(side))
            for side in ("left", "right")
        )
        if self._unbinned is not None:
            extra = {GROUP: pl.Series([self._unbinned], dtype=pl.UInt32), "label": "unseen segment"}
            described = pl.concat([described, pl.DataFrame(extra)], how="diagonal")
        sums = pl.DataFrame(
            {"count": self._count, "known": self._count - self._lacking, "total": self._total}
        )
        return described.hstack(sums.head(len(described))).select(
            pl.lit(name).alias("column"), pl.all()
        )
