"""Fit the columns of a DataFrame."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

import polars as pl

from polars_lgbin.columns.floats import stack, to_floats
from polars_lgbin.counts.grouping import RowGrouper
from polars_lgbin.fitting.assemble import Result, assemble
from polars_lgbin.fitting.category_fit import fit_categories
from polars_lgbin.fitting.number_fit import NumberFit, fit_numbers
from polars_lgbin.fitting.plan import ColumnPlan, Plan
from polars_lgbin.fitting.recipes import CategoryRecipe, Chosen, NumberRecipe
from polars_lgbin.fitting.short_groups import fit_groups
from polars_lgbin.model.frame_model import FrameModel
from polars_lgbin.model.segments import Segments
from polars_lgbin.runtime.arrays import Indices, Ints, blocks, one_group
from polars_lgbin.runtime.threads import parallel_map

T = TypeVar("T")

_ROWS_FOR_A_THREAD = 20_000
_MOST_ROWS_TO_STACK = 100_000
_ROWS_IN_A_STACK = 1 << 19


class Grouping(NamedTuple):
    """A frame's segments, and which rows are in each."""

    segments: Segments
    group_ids: Indices
    grouper: RowGrouper

    @classmethod
    def of(cls, frame: pl.DataFrame, plan: Plan) -> "Grouping":
        segments, group_ids = Segments.with_rows(frame[plan.by], plan.unseen)
        return cls(segments, group_ids, RowGrouper(group_ids, len(segments)))


class Job(NamedTuple):
    """One column, or several short ones as the groups of one."""

    plans: list[ColumnPlan]
    column: pl.Series
    offsets: Ints | None


def fit_in_memory(frame: pl.DataFrame, plan: Plan) -> FrameModel:
    grouping = Grouping.of(frame, plan) if plan.by else None
    groupings = [grouping, None] if grouping and plan.unseen == "overall" else [grouping]

    def results_of(job: Job, fit: NumberFit | Chosen) -> Iterable[Result]:
        if isinstance(fit, Chosen):
            return [fit]
        return fit.cuts.split() if len(job.plans) > 1 else [fit.cuts]

    fits = [fit_columns(frame, plan, each, results_of, with_ranges=False) for each in groupings]
    results = [[each[column.name] for each in fits] for column in plan.columns]
    return assemble(plan, grouping.segments if grouping else None, results)


def fit_columns(
    frame: pl.DataFrame,
    plan: Plan,
    grouping: Grouping | None,
    use: Callable[[Job, NumberFit | Chosen], Iterable[T]],
    *,
    with_ranges: bool,
) -> dict[str, T]:
    """What `use` makes of each fit, for each of the job's columns, by their names."""
    results: dict[str, T] = {}

    columns = dict(zip(frame.columns, frame.get_columns(), strict=True))

    def run(plans: list[ColumnPlan]) -> None:
        name, _, recipe, weights = plans[0]
        if len(plans) == 1:
            job = Job(plans, columns[name], None)
            beside = None if weights is None else columns[weights]
            fit = _fit_column(job.column, beside, recipe, grouping, with_ranges)
        else:
            assert isinstance(recipe, NumberRecipe)
            stacked, offsets = stack([columns[each.name] for each in plans])
            job = Job(plans, stacked, offsets)
            fit = fit_numbers(stacked, offsets, recipe, with_ranges=with_ranges, at_once=True)
        results.update(zip([each.name for each in plans], use(job, fit), strict=True))

    parallel_map(run, _jobs(plan, len(frame)))
    return results


def _jobs(plan: Plan, rows: int) -> list[list[ColumnPlan]]:
    """Short columns with one recipe are fitted in one go, as the groups of one long column.

    That pays only in the kernel, where a call costs about as much as a short fit.
    """
    if plan.by or not rows or rows > _MOST_ROWS_TO_STACK or not fit_groups.chosen_for(0):
        return [[column] for column in plan.columns]
    jobs: list[list[ColumnPlan]] = []
    alike: dict[NumberRecipe, list[ColumnPlan]] = {}
    for column in plan.columns:
        recipe = column.recipe
        if isinstance(recipe, NumberRecipe) and recipe.suits_any_type and column.weights is None:
            alike.setdefault(recipe, []).append(column)
        else:
            jobs.append([column])
    for columns in alike.values():
        threads = pl.thread_pool_size()
        rounds = -(-len(columns) * rows // (threads * _ROWS_IN_A_STACK))
        size = max(-(-len(columns) // (threads * rounds)), _ROWS_FOR_A_THREAD // rows)
        jobs += [columns[part] for part in blocks(len(columns), size)]
    return jobs


def _fit_column(
    column: pl.Series,
    weights: pl.Series | None,
    recipe: NumberRecipe | CategoryRecipe,
    grouping: Grouping | None,
    with_ranges: bool,
) -> NumberFit | Chosen:
    offsets = one_group(len(column))
    if grouping:
        grouper = grouping.grouper
        offsets, weights = (
            grouper.offsets,
            None if weights is None else weights.gather(grouper.order),
        )
        if isinstance(recipe, CategoryRecipe) or len(recipe.specials):  # These need their own type.
            column = column.gather(grouper.order)
        else:
            column = pl.Series(column.name, grouper.arrange(to_floats(column)))
    if isinstance(recipe, CategoryRecipe):
        return fit_categories(column, offsets, recipe, weights)
    cuts, ranges = fit_numbers(column, offsets, recipe, weights, with_ranges=with_ranges)
    return NumberFit(cuts, grouper.restore(ranges) if grouping and ranges is not None else ranges)
