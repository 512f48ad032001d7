"""Put a histogram to the search for its best few bins."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from polars_lgbin.fitting.from_counts import greedy_find_bin
from polars_lgbin.model.column_model import ColumnModel
from polars_lgbin.model.intervals import Intervals
from polars_lgbin.model.totals import Histogram, TargetKind, Wholes, quotient
from polars_lgbin.options import MergeRule
from polars_lgbin.rules.frontiers import EVENNESS, INFORMATION, SQUARES
from polars_lgbin.rules.merge_search import Problem, best_joins
from polars_lgbin.runtime.arrays import (
    Flags,
    Floats,
    Ints,
    group_ids_of,
    offsets_after,
    offsets_of,
    reduce_groups,
    sizes_of,
    sum_by,
)

_MOST_TO_SEARCH = 512
_BINS_IN_A_BATCH = 1 << 16
_MOST_UNPOOLED = 20
_POOLING = MergeRule(max_bin=10, min_share=0, min_events=0, trend="any")
_OBJECTIVES = {"none": EVENNESS, "binary": INFORMATION, "number": SQUARES}
# Shares of a sum that rounding alone can account for.
_OF_A_WEIGHT = 1e-13
_OF_A_MEAN = 1e-14


class Task(NamedTuple):
    """One column's bins. Those that are `free` may join their neighbours in `ranked`."""

    bins: Histogram
    ranked: Ints
    free: Flags
    target: TargetKind
    rule: MergeRule


def best_bins(tasks: dict[str, Task]) -> dict[str, Ints]:
    """The new number of each bin. Small tasks that are alike go together, which spares calls."""
    batches: dict[tuple[Any, ...], list[str]] = defaultdict(list)
    sizes = offsets_of(np.array([len(task.free) for task in tasks.values()]))
    for (name, task), before in zip(tasks.items(), sizes, strict=False):
        batches[task.target, task.rule, before // _BINS_IN_A_BATCH].append(name)
    numbers: dict[str, Ints] = {}
    for names in batches.values():
        alike = [tasks[name] for name in names]
        starts = offsets_of(np.array([len(task.free) for task in alike]))
        joint = alike[0]._replace(
            bins=Histogram.concat([task.bins for task in alike]),
            ranked=np.concatenate(
                [task.ranked + at for task, at in zip(alike, starts, strict=False)]
            ),
            free=np.concatenate([task.free for task in alike]),
        )
        numbers.update(zip(names, np.split(_solve(*joint), starts[1:-1]), strict=True))
    return numbers


def _solve(bins: Histogram, ranked: Ints, free: Flags, target: TargetKind, rule: MergeRule) -> Ints:
    free, begins = free[ranked], np.ones(len(ranked), np.bool_)
    offsets = offsets_after(free, bins.offsets)
    # In rows, so that weights of any scale meet `min_events` alike.
    known, total = np.array([bins.known, bins.total]) / bins.spread(bins.wholes.known_row_weight)
    limits = _limits(bins.sum(known), bins.sum(total), target, rule)[sizes_of(offsets) > 0]
    known, total, offsets = known[ranked[free]], total[ranked[free]], np.unique(offsets)
    pools = _pools(known, offsets)
    known, total = np.add.reduceat([known, total], np.flatnonzero(pools), axis=1)
    offsets = offsets_after(pools, offsets)
    if target == "binary":
        known = np.maximum(known - total, 0)
    elif target == "number":
        squares = np.nan_to_num(quotient(total, known)) * total
        limits[:, -1] = _OF_A_MEAN**2 * reduce_groups(np.add, squares, offsets)
        mean = quotient(*(reduce_groups(np.add, each, offsets) for each in (total, known)))
        total = total - known * np.nan_to_num(mean).repeat(sizes_of(offsets))
    most = min(rule.max_bin, int(1 / max(rule.min_share, 1 / _MOST_TO_SEARCH) + 1e-6))
    problem = Problem(_OBJECTIVES[target], known, total, offsets, limits)
    pools[pools] = best_joins(problem, most, "any" if target == "none" else rule.trend)
    begins[free] = pools
    counted, numbers = begins.cumsum(), np.empty(len(ranked), np.int64)
    numbers[ranked] = counted - bins.spread(counted[bins.offsets[:-1]])
    return numbers


def pooling(model: ColumnModel) -> Task | None:
    """The task of making ten even ranges out of many, if any group has many."""
    if not isinstance(model.matcher, Intervals):
        return None
    layout, free = model.layout, model.ordinary_rows()
    is_fine = reduce_groups(np.add, free.astype(np.int64), layout.row_offsets) > _MOST_UNPOOLED
    if not is_fine.any():
        return None
    weights = sum_by(model.measured.sums[0].sum(axis=0), layout.grouped_cell_rows, len(free))
    wholes = Wholes(*np.ones((len(Wholes._fields), layout.groups)))
    bins = Histogram(weights, weights, np.zeros(len(free)), layout.row_offsets, wholes)
    ranked = np.lexsort((model.places(), group_ids_of(layout.row_offsets)))
    return Task(bins, ranked, free & bins.spread(is_fine), "none", _POOLING)


def _limits(known: Floats, events: Floats, target: TargetKind, rule: MergeRule) -> Floats:
    """As `Problem.limits`."""
    slack, limits = _OF_A_WEIGHT * known, np.zeros((len(known), 5))
    limits[:, 0] = np.maximum(rule.min_share * known - slack, np.finfo(float).tiny)
    limits[:, 1] = -np.inf
    if target == "binary":
        limits[:, 1:4] = np.transpose([rule.min_events - slack, known - events, events])
        limits[(events <= 0) | (events >= known), 0] = np.inf
    return limits


def _pools(weights: Floats, offsets: Ints) -> Flags:
    """Whether each bin begins a pool. Groups too long to search are pooled by the greedy rule."""
    begins = np.ones(len(weights), np.bool_)
    for group in np.flatnonzero(sizes_of(offsets) > _MOST_TO_SEARCH):
        own = slice(*offsets[group : group + 2])
        filled = np.flatnonzero(weights[own])
        bounds = greedy_find_bin(np.arange(len(filled)), weights[own][filled], _MOST_TO_SEARCH, 0)
        begins[own][1:] = False
        begins[own][filled[np.array(bounds[:-1], np.int64)] + 1] = True
    return begins
