"""Join a measured column's bins into a few: against its target, or evenly."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np
import polars as pl

from polars_lgbin.columns.callbacks import IntoColumn, Weights
from polars_lgbin.columns.kinds import describe, errors_about
from polars_lgbin.columns.names import check_options, hint
from polars_lgbin.measuring.measure import measure, remembered
from polars_lgbin.measuring.search import Task, best_bins
from polars_lgbin.model.category_map import CategoryMap
from polars_lgbin.model.column_model import ColumnModel
from polars_lgbin.model.frame_model import FrameModel
from polars_lgbin.model.joins import join_bins
from polars_lgbin.model.layout import Layout
from polars_lgbin.model.totals import Histogram
from polars_lgbin.options import MergeRule, check_settings
from polars_lgbin.runtime.arrays import Flags, Floats, group_ids_of, ranks_of
from polars_lgbin.streaming.sources import Rows


def merge(
    model: FrameModel,
    rows: Rows,
    target: IntoColumn | None,
    weights: Weights,
    rule: MergeRule,
    settings: Mapping[str, Mapping[str, Any]] | None,
) -> FrameModel:
    settings = check_settings(settings)
    rules = _rules(model, rule, settings)
    in_order = {
        name for name, own in settings.items() if "trend" in own and model.columns[name].is_enum
    }
    spelled_out = {name: _with_every_category(model.columns[name]) for name in in_order}
    model = replace(model, columns=model.columns | spelled_out)
    measured = measure(model, rows, target, weights, role="reference", only_features=True)
    if measured.target and len(measured.targets) == 2 and measured.targets != {0, 1}:
        low, high = (int(each) if each % 1 == 0 else each for each in sorted(measured.targets))
        raise ValueError(
            f"`target` ({describe(measured.target.name)}) has the two values {low} and {high}, not"
            f" 0 and 1; say which rows are the events, as in `{measured.target.shown} == {high}`"
        )
    model = remembered(measured)
    columns = model.columns
    numbers = best_bins(
        {name: _task(columns[name], rules[name], name in in_order) for name in columns}
    )
    merged = {name: join_bins(each, numbers[name]) for name, each in columns.items()}
    return replace(model, columns=merged)


def _rules(
    model: FrameModel, rule: MergeRule, settings: Mapping[str, Mapping[str, Any]]
) -> dict[str, MergeRule]:
    rules, allowed = dict.fromkeys(model.columns, rule), [each.name for each in fields(rule)]
    for name, own in settings.items():
        if name not in rules:
            raise ValueError(
                f"`settings` names {name!r}, which the Binner lacks{hint(name, rules)}"
            )
        with errors_about(name):
            check_options(own, allowed, "of `merge`")
            rules[name], column = replace(rule, **own), model.columns[name]
            is_unordered = isinstance(column.matcher, CategoryMap) and not column.is_enum
            if is_unordered and own.get("trend") in ("descending", "peak", "valley"):
                raise ValueError(
                    f"its categories have no order, so their trend cannot be {own['trend']!r};"
                    " fit it as an Enum"
                )
    return rules


def _with_every_category(model: ColumnModel) -> ColumnModel:
    """An Enum's rare categories lie anywhere in its order, so each needs a bin of its own."""
    old, matcher = model.layout, model.matcher
    assert isinstance(matcher, CategoryMap)
    dtype = matcher.values.dtype
    assert isinstance(dtype, pl.Enum)
    declared = dtype.categories.cast(dtype)
    bins = np.full((old.groups, len(declared)), -1)
    bins[group_ids_of(old.offsets), matcher.values.to_physical().to_numpy()] = old.entry_bins
    if (bins >= 0).all():
        return model
    bins = np.where(bins < 0, old.row_counts[:, None] + (bins < 0).cumsum(axis=1) - 1, bins)
    offsets = np.arange(old.groups + 1) * len(declared)
    return replace(
        model,
        matcher=replace(matcher, values=declared.gather(ranks_of(offsets)), offsets=offsets),
        layout=Layout(offsets, bins.ravel(), old.extra_bins, old.null_missing),
        names=None,
        totals=None,
        values={},
    )


def _task(model: ColumnModel, rule: MergeRule, in_order: bool) -> Task:
    layout, target = model.layout, model.measured.target
    bins, ordinary, places = model.measured.by_bin(layout), model.ordinary_rows(), model.places()
    keys: tuple[Flags | Floats, ...] = (places,)
    if isinstance(model.matcher, CategoryMap) and target != "none":
        if in_order:
            unplaced = ordinary & np.isinf(places)
        else:
            places, unplaced = bins.means(), ordinary & (bins.known == 0)
            rule = replace(rule, trend="ascending")
        places = np.where(unplaced, _place_beside(bins, ordinary & ~unplaced, places), places)
        keys = ~unplaced, np.where(ordinary, places, 0)
    ranked = np.lexsort((*keys, ~ordinary, group_ids_of(layout.row_offsets)))
    return Task(bins, ranked, ordinary, target, rule)


def _place_beside(bins: Histogram, placed: Flags, places: Floats) -> Floats:
    """For bins with no place of their own, that of the bin whose mean is nearest to the whole's.

    So a category that was never seen is taken for an average one.
    """
    distances = np.abs(bins.means() - bins.spread(bins.whole_means()))
    nearest = np.lexsort((np.where(placed, distances, np.nan), group_ids_of(bins.offsets)))
    return bins.spread(places[nearest[bins.offsets[:-1]]])
