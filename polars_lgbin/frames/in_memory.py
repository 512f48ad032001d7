"""Fit the columns of a DataFrame."""

import polars as pl

from polars_lgbin.fitting.categories import fit_categories
from polars_lgbin.fitting.numbers import fit_column, is_ordinary
from polars_lgbin.frames.assemble import Result, assemble
from polars_lgbin.frames.fitted import Fitted
from polars_lgbin.frames.plan import ColumnPlan, Plan
from polars_lgbin.frames.segments import Segments, group_order
from polars_lgbin.options import CategoryRule
from polars_lgbin.runtime.arrays import Indices, Ints, offsets_after, one_group
from polars_lgbin.runtime.threads import parallel_map


def fit_in_memory(frame: pl.DataFrame, plan: Plan) -> Fitted:
    segments = None
    layouts: list[tuple[Indices | None, Ints]] = []
    if plan.by:
        keys = frame[plan.by]
        segments = Segments.among(keys, plan.unseen)
        layouts.append(group_order(segments.find(keys.get_columns()), len(segments)))
    if segments is None or plan.unseen == "overall":
        layouts.append((None, one_group(len(frame))))

    def fit(column: ColumnPlan) -> list[Result]:
        return [_fit_groups(frame, column, order, offsets) for order, offsets in layouts]

    return assemble(plan, segments, parallel_map(fit, plan.columns))


def _fit_groups(
    frame: pl.DataFrame, plan: ColumnPlan, order: Indices | None, offsets: Ints
) -> Result:
    def read(name: str) -> pl.Series:
        return frame[name] if order is None else frame[name].gather(order)

    column, weights = read(plan.name), None if plan.weights is None else read(plan.weights)
    if isinstance(plan.rule, CategoryRule):
        return fit_categories(column, offsets, plan.rule, weights)
    if plan.special_values:
        ordinary = is_ordinary(column, plan.left_out)
        column, offsets = column.filter(ordinary), offsets_after(ordinary, offsets)
        weights = None if weights is None else weights.filter(ordinary)
    return fit_column(column, offsets, plan.rule, weights)
