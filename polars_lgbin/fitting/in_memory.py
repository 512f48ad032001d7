"""Fit the columns of a DataFrame."""

import polars as pl

from polars_lgbin.columns.floats import stack, to_floats
from polars_lgbin.columns.inputs import read_weights
from polars_lgbin.counts.grouping import RowGrouper
from polars_lgbin.fitting.assemble import Result, assemble
from polars_lgbin.fitting.category_fit import fit_categories
from polars_lgbin.fitting.number_fit import fit_column, is_ordinary
from polars_lgbin.fitting.plan import ColumnPlan, Plan
from polars_lgbin.frames.fitted import Fitted
from polars_lgbin.frames.segments import Segments
from polars_lgbin.options import CategoryRule, NumberRule
from polars_lgbin.runtime.arrays import BLOCK_ROWS, blocks, offsets_after, one_group
from polars_lgbin.runtime.threads import parallel_map


def fit_in_memory(frame: pl.DataFrame, plan: Plan) -> Fitted:
    segments = None
    groupers: list[RowGrouper | None] = []
    if plan.by:
        keys = frame[plan.by]
        segments = Segments.among(keys, plan.unseen)
        groupers.append(RowGrouper(segments.find(keys.get_columns()), len(segments)))
    if segments is None or plan.unseen == "overall":
        groupers.append(None)

    results: dict[str, list[Result]] = {}

    def fit(columns: list[ColumnPlan]) -> None:
        if len(columns) == 1:
            results[columns[0].name] = [_fit_groups(frame, columns[0], each) for each in groupers]
            return
        assert isinstance(columns[0].rule, NumberRule)
        stacked, offsets = stack([frame[column.name] for column in columns])
        bounds = fit_column(stacked, offsets, columns[0].rule)
        results.update({column.name: [bounds.only(at)] for at, column in enumerate(columns)})

    parallel_map(fit, _jobs(plan, len(frame)))
    return assemble(plan, segments, [results[column.name] for column in plan.columns])


def _jobs(plan: Plan, rows: int) -> list[list[ColumnPlan]]:
    """Short columns with one rule are fitted in one go, as the groups of one long column."""
    jobs: list[list[ColumnPlan]] = []
    alike: dict[NumberRule, list[ColumnPlan]] = {}
    for column in plan.columns:
        rule = column.rule
        sampled = rule.lightgbm and rows > rule.lightgbm.bin_construct_sample_cnt
        alone = sampled or plan.by or column.weights is not None or column.special_values
        if isinstance(rule, NumberRule) and not alone:
            alike.setdefault(rule, []).append(column)
        else:
            jobs.append([column])
    step = max(1, BLOCK_ROWS // max(rows, 1))
    return jobs + [
        columns[part] for columns in alike.values() for part in blocks(len(columns), step)
    ]


def _fit_groups(frame: pl.DataFrame, plan: ColumnPlan, grouper: RowGrouper | None) -> Result:
    column, offsets = frame[plan.name], one_group(len(frame))
    weights = None if plan.weights is None else frame[plan.weights]
    if grouper:
        offsets = grouper.offsets
        if weights is not None:
            weights = pl.Series(weights.name, grouper.arrange(read_weights(weights, plan.name)))
        if isinstance(plan.rule, CategoryRule):
            column = column.gather(grouper.order)
        else:
            column = pl.Series(plan.name, grouper.arrange(to_floats(column)))
    if isinstance(plan.rule, CategoryRule):
        return fit_categories(column, offsets, plan.rule, weights)
    if plan.special_values:
        ordinary = is_ordinary(column, plan.left_out)
        column, offsets = column.filter(ordinary), offsets_after(ordinary, offsets)
        weights = None if weights is None else weights.filter(ordinary)
    return fit_column(column, offsets, plan.rule, weights)
