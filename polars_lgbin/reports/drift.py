"""How far rows have moved between bins: the population stability index."""

from dataclasses import replace

import numpy as np
import polars as pl

from polars_lgbin.columns.callbacks import Weights
from polars_lgbin.columns.names import Columns
from polars_lgbin.measuring.measure import Measured, measure, with_unseen_group
from polars_lgbin.model.category_map import CategoryMap
from polars_lgbin.model.column_model import ColumnModel
from polars_lgbin.model.frame_model import FrameModel
from polars_lgbin.model.totals import quotient
from polars_lgbin.reports.bin_rows import bin_rows
from polars_lgbin.reports.wholes import (
    WHOLE,
    count,
    figure,
    for_each_bin,
    histogram,
    pooled,
    saved,
    weighted_as_measured,
)
from polars_lgbin.runtime.arrays import (
    Flags,
    group_ids_of,
    offsets_of,
    reduce_groups,
    sizes_of,
    sum_by,
)
from polars_lgbin.streaming.sources import Rows


def compare(
    model: FrameModel,
    reference: Rows | None,
    current: Rows,
    by: Columns | None,
    weights: Weights,
    pool: bool,
) -> tuple[Measured, Measured]:
    if reference is None:
        before = saved(with_unseen_group(model), "drift from the measured rows")
    else:
        before = measure(model, reference, None, weights, role="reference")
    before = pooled(before) if pool else before
    model = before.model if reference is not None else weighted_as_measured(before.model, current)
    return before, measure(model, current, None, weights, by, role="current")


def drift_figures(before: Measured, after: Measured, detail: bool) -> pl.DataFrame:
    """The report, with a `WHOLE` number in place of the column's name and the keys."""
    columns = {
        name: replace(each, totals=each.measured.repeated(after.parts))
        for name, each in before.model.columns.items()
    }
    repeated = after._replace(model=replace(before.model, columns=columns))
    old, new = histogram(repeated), histogram(after)

    # Each whole gains a last cell, for the outside rows that its bins would hide.
    outside, hidden = new.sum(new.total), new.known * for_each_bin(repeated, _blind_rows)
    new_counts, hidden = np.maximum(new.count - hidden, 0), new.sum(hidden)
    ends, offsets = new.offsets[1:], offsets_of(sizes_of(new.offsets) + 1)
    old = old._replace(count=np.insert(old.count, ends, 0), offsets=offsets)
    new = new._replace(count=np.insert(new_counts, ends, hidden), offsets=offsets)
    psi = new.compare(new.count, old.count, new.wholes.row_weight, old.wholes.row_weight)[1]
    if not detail:
        total, freedom = new.sum(psi), new.sum((old.count + new.count > 0).astype(float)) - 1
        noise = quotient(freedom, old.wholes.effective_rows) + quotient(
            freedom, new.wholes.effective_rows
        )
        # All rows of a segment that the reference lacks are outside it.
        outside = np.where(old.sum(old.count) > 0, outside, new.sum(new.count))
        figures = {"psi": total, "noise": noise, "outside": quotient(outside, new.sum(new.count))}
        return pl.DataFrame(
            {WHOLE: np.arange(len(total))} | {name: figure(each) for name, each in figures.items()}
        )

    described = bin_rows(after._replace(schema=before.schema))["bin", "label"]
    places = np.insert(np.arange(len(described)), ends, len(described))
    described = pl.concat([described, pl.DataFrame({"label": ["(outside)"]})], how="diagonal")
    found = {
        WHOLE: pl.Series(group_ids_of(offsets)),
        "reference_count": count(before, old.count),
        "current_count": count(after, new.count),
        "reference_share": figure(old.shares()),
        "current_share": figure(new.shares()),
        "psi": figure(psi),
    }
    is_shown = (places < len(described) - 1) | (new.count > 0)
    return described[places].hstack(pl.DataFrame(found)).filter(is_shown)


def _blind_rows(reference: ColumnModel) -> Flags:
    """The bin of each group, if any, in which rows could move far without leaving it.

    That is the only one that holds values, or a rare bin that holds most of them.
    """
    layout, cells = reference.layout, reference.measured.sums[0, 0].copy()
    cells[layout.missing_cells] = 0
    offsets = layout.row_offsets
    filled = (sum_by(cells, layout.grouped_cell_rows, offsets[-1]) > 0) & reference.ordinary_rows()
    blind = filled & (reduce_groups(np.add, filled.astype(np.int64), offsets) == 1).repeat(
        layout.row_counts
    )
    if isinstance(reference.matcher, CategoryMap):
        values = reduce_groups(np.add, cells, layout.cell_offsets)
        blind[reference.rare_rows] |= 2 * cells[reference.rare_cells] > values
    return blind & ~layout.null_rows
