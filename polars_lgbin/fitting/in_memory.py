"""Fit the columns of a DataFrame."""

import polars as pl

from polars_lgbin.columns.floats import stack, to_floats
from polars_lgbin.counts.grouping import RowGrouper
from polars_lgbin.fitting.assemble import Result, assemble
from polars_lgbin.fitting.category_fit import fit_categories
from polars_lgbin.fitting.number_fit import fit_numbers
from polars_lgbin.fitting.plan import ColumnPlan, Plan
from polars_lgbin.fitting.recipes import CategoryRecipe, NumberRecipe
from polars_lgbin.model.frame_model import FrameModel
from polars_lgbin.model.segments import Segments
from polars_lgbin.options import NumberRule
from polars_lgbin.runtime.arrays import BLOCK_ROWS, blocks, one_group
from polars_lgbin.runtime.threads import parallel_map


def fit_in_memory(frame: pl.DataFrame, plan: Plan) -> FrameModel:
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
        assert isinstance(columns[0].recipe, NumberRecipe)
        stacked, offsets = stack([frame[column.name] for column in columns])
        bounds = fit_numbers(stacked, offsets, columns[0].recipe)
        results.update({column.name: [bounds.only(at)] for at, column in enumerate(columns)})

    parallel_map(fit, _jobs(plan, len(frame)))
    return assemble(plan, segments, [results[column.name] for column in plan.columns])


def _jobs(plan: Plan, rows: int) -> list[list[ColumnPlan]]:
    """Short columns with one rule are fitted in one go, as the groups of one long column."""
    jobs: list[list[ColumnPlan]] = []
    alike: dict[NumberRule, list[ColumnPlan]] = {}
    for column in plan.columns:
        recipe, lightgbm = column.recipe, column.recipe.rule.lightgbm
        sampled = lightgbm and rows > lightgbm.bin_construct_sample_cnt
        alone = sampled or plan.by or column.weights is not None
        if isinstance(recipe, NumberRecipe) and not alone and not len(recipe.specials):
            alike.setdefault(recipe.rule, []).append(column)
        else:
            jobs.append([column])
    step = max(1, BLOCK_ROWS // max(rows, 1))
    return jobs + [
        columns[part] for columns in alike.values() for part in blocks(len(columns), step)
    ]


def _fit_groups(frame: pl.DataFrame, plan: ColumnPlan, grouper: RowGrouper | None) -> Result:
    column, offsets, recipe = frame[plan.name], one_group(len(frame)), plan.recipe
    weights = None if plan.weights is None else frame[plan.weights]
    if grouper:
        offsets = grouper.offsets
        weights = None if weights is None else weights.gather(grouper.order)
        if isinstance(recipe, CategoryRecipe) or len(recipe.specials):
            column = column.gather(grouper.order)
        else:
            column = pl.Series(plan.name, grouper.arrange(to_floats(column)))
    if isinstance(recipe, CategoryRecipe):
        return fit_categories(column, offsets, recipe, weights)
    return fit_numbers(column, offsets, recipe, weights)
