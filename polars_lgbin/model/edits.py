"""New models from old: other bounds, category groups, joined bins and names.

Each edit applies to every group of the model that it is given.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from polars_lgbin.columns.floats import null_unless
from polars_lgbin.columns.kinds import check_comparable
from polars_lgbin.columns.lists import nest
from polars_lgbin.columns.typed import as_list, as_ordered, read_values
from polars_lgbin.model.category_input import as_categories, read_bins
from polars_lgbin.model.category_map import CategoryMap
from polars_lgbin.model.column_model import ColumnModel
from polars_lgbin.model.intervals import Intervals
from polars_lgbin.model.layout import Layout
from polars_lgbin.model.number_input import typed_model
from polars_lgbin.model.outputs import labels
from polars_lgbin.options import check_integer
from polars_lgbin.runtime.arrays import (
    Flags,
    Ints,
    group_ids_of,
    offsets_after,
    offsets_of,
    one_group,
    ranks_of,
    reduce_groups,
    sizes_of,
)

_ONE_AT_A_TIME = "pass `segment` to edit one at a time"


def in_one_group(
    model: ColumnModel, group: int, edit: Callable[[ColumnModel], ColumnModel]
) -> ColumnModel:
    """The edited group comes first, as an edit may settle a type that was open."""
    order = 1 + np.arange(model.layout.groups)
    order[group] = 0
    return ColumnModel.concat([edit(model.take(np.array([group]))), model]).take(order)


def with_bounds(model: ColumnModel, name: str, typed: Intervals) -> ColumnModel:
    """`typed` has one group. Joins and names are dropped, unless the bounds are the same."""
    old = model.matcher
    assert isinstance(old, Intervals)
    new = typed.take(np.zeros(model.layout.groups, np.int64))
    new = replace(new, ends_in_nan=new.ends_in_nan | old.ends_in_nan)
    if _same_bounds(old, new):
        return model
    if not model.fitted and not model.dtype.is_temporal():
        return typed_model(new, model.missing)
    new.check(name, model.dtype)
    return ColumnModel.of(model.dtype, new, model.missing, model.fitted)


def with_groups(model: ColumnModel, name: str, groups: Iterable[Iterable[Any]]) -> ColumnModel:
    """Special values that no group names keep a bin each, after the groups."""
    old = model.matcher
    assert isinstance(old, CategoryMap)
    problem = "`groups` must be a list of lists of categories"
    lists = [as_list(group, problem) for group in as_ordered(groups, problem)]
    if not all(lists):
        raise ValueError("`groups` must not hold an empty group")
    given = read_values([category for group in lists for category in group], "groups")
    if given.has_nulls():
        raise ValueError("`groups` hold None, which is no category; use `with_merged` for it")
    check_comparable(name, model.dtype, given.dtype, "`groups`")
    dtype = given.dtype if model.dtype == pl.Null else model.dtype
    values = as_categories(given, dtype, "`groups`")
    bins = 1 + group_ids_of(offsets_of(np.array(list(map(len, lists)), np.int64))).astype(np.int64)
    if old.specials is not None:
        apart = old.specials.filter(~old.specials.is_in(values.implode()))
        values = pl.concat([values, apart])
        bins = np.concatenate([bins, len(lists) + 1 + np.arange(len(apart))])
    read_bins(values, one_group(len(values)), "`groups`", model.missing)
    new = replace(old, values=values, offsets=one_group(len(values)))
    edited = ColumnModel(dtype, new, new.layout(model.missing, bins), model.missing)
    return edited.take(np.zeros(model.layout.groups, np.int64))


def with_merged(model: ColumnModel, bins: Iterable[int | None]) -> ColumnModel:
    """None stands for the missing rows alone, even where they share a bin now."""
    layout, listed = model.layout, as_list(bins, "`bins` must be a list of bin numbers")
    highest = int(layout.bin_counts.max()) - 1
    numbers = {check_integer("bins", bin, 0, highest) for bin in listed if bin is not None}
    if max(numbers, default=0) >= layout.bin_counts.min():
        raise ValueError(f"some segments have no bin {max(numbers)}; {_ONE_AT_A_TIME}")
    with_missing = any(bin is None for bin in listed)
    if len(numbers) + with_missing < 2:
        raise ValueError(f"`bins` must name at least two bins to join, not {listed}")
    joined = np.array(sorted(numbers))
    if np.isin(layout.missing_bins[layout.null_missing], joined).any():
        raise ValueError("`bins` names a number that no row gets; write None for missing rows")

    if with_missing:
        model = _with_missing_apart(model)
        layout = model.layout

    def moved(old: Ints) -> Ints:
        return np.where(np.isin(old, joined), joined[0], old)

    entry_bins, extra_bins = moved(layout.entry_bins), moved(layout.extra_bins)
    if with_missing:
        extra_bins[:, -1] = joined[0]
    null_missing = layout.null_missing & (not with_missing)
    extra_bins[null_missing, -1] = layout.row_counts[null_missing]  # It must leave no gap.
    gapped = Layout(layout.offsets, entry_bins, extra_bins, null_missing)
    new_rows, new_layout = _without_gaps(gapped)

    matcher = model.matcher
    if isinstance(matcher, Intervals):
        matcher, new_layout = _join_ranges(matcher, new_layout, np.isin(layout.entry_bins, joined))
    else:
        order = np.lexsort((new_layout.entry_bins, group_ids_of(layout.offsets)))
        matcher = replace(matcher, values=matcher.values.gather(order))
        new_layout = replace(new_layout, reordered=new_layout.entry_bins[order])
    merged = replace(model, matcher=matcher, layout=new_layout, names=None)
    if model.names is None:
        return merged
    destinations = np.empty(layout.row_offsets[-1], np.int64)
    destinations[layout.cell_rows] = new_rows
    return replace(merged, names=_joined_names(model, destinations))


def with_labels(model: ColumnModel, names: Iterable[str]) -> ColumnModel:
    """The last bins, those of special values and missing rows, may be left as they are."""
    layout, listed = model.layout, as_ordered(names, "`labels` must be a list of texts")
    for label in listed:
        if not isinstance(label, str):
            raise TypeError(f"`labels` must be texts, not {label!r}")
    fewest = _ordinary_bins(model)
    wrong = (fewest != len(listed)) & (layout.bin_counts != len(listed))
    if wrong.any():
        group = wrong.argmax()
        least, most = fewest[group], layout.bin_counts[group]
        raise ValueError(
            f"`labels` must name {least} bins"
            + (f", or {most} with the special and missing ones" if least < most else "")
            + f", not {len(listed)}"
            + (
                ""
                if wrong.all() and np.ptp(fewest) == 0
                else f", in some segments; {_ONE_AT_A_TIME}"
            )
        )
    bins = np.minimum(ranks_of(layout.row_offsets), len(listed))
    named = replace(model, names=pl.Series([*listed, None], dtype=pl.String).gather(bins))
    check_labels_differ(named)
    return named


def check_labels_differ(model: ColumnModel) -> None:
    layout = model.layout
    rows = np.flatnonzero(~layout.null_rows)
    shown = pl.DataFrame(
        {"group": layout.locate(rows)[0], "label": labels(model, rows, model.dtype)}
    )
    repeated = shown.filter(shown.is_duplicated() & model.names_or_nulls()[rows].is_not_null())
    if len(repeated):
        raise ValueError(f"`labels` must differ, but two bins are called {repeated['label'][0]!r}")


def _same_bounds(old: Intervals, new: Intervals) -> bool:
    """Whether `new` holds the bounds as users read them from `old`."""
    exact = new.bounds.exact
    return (
        old.left_closed == new.left_closed
        and np.array_equal(old.ends_in_nan, new.ends_in_nan)
        and np.array_equal(old.bounds.offsets, new.bounds.offsets)
        and old.bounds.as_python() == new.bounds.as_python()
        and (
            exact is None or not exact.dtype.is_temporal() or _same_values(old.bounds.exact, exact)
        )
    )


def _same_values(old: pl.Series | None, new: pl.Series) -> bool:
    return old is not None and old.equals(new, check_dtypes=True)


def _with_missing_apart(model: ColumnModel) -> ColumnModel:
    """Missing rows that share a bin get one after the last, and drop out of that bin's name."""
    layout, separator = model.layout, model.matcher.separator
    shares = np.bincount(layout.cell_rows)[layout.missing_rows] > 1
    extra_bins = layout.extra_bins.copy()
    extra_bins[shares, -1] = layout.row_counts[shares]
    names = model.names
    if names is not None:
        left = layout.missing_rows[shares]
        missing = separator + model.matcher.extra_labels(model.dtype)[-1]
        names = names.clone().scatter(
            left, names.gather(left).str.replace(missing, "", literal=True)
        )
        rows = np.insert(np.arange(len(names)), layout.row_offsets[1:][shares], len(names))
        names = names.extend_constant(None, 1).gather(rows)
    return replace(model, layout=replace(layout, extra_bins=extra_bins), names=names)


def _without_gaps(layout: Layout) -> tuple[Ints, Layout]:
    """Number each group's bins from 0 again. Also gives the new row of each cell."""
    used = np.zeros(layout.row_offsets[-1], np.bool_)
    used[layout.cell_rows] = True
    rows = (used.cumsum() - 1)[layout.cell_rows]
    starts, entries = offsets_after(used, layout.row_offsets)[:-1], layout.offsets[-1]
    entry_bins = rows[:entries] - starts.repeat(sizes_of(layout.offsets))
    extra_bins = rows[entries:].reshape(layout.extra_bins.shape) - starts[:, None]
    return rows, Layout(layout.offsets, entry_bins, extra_bins, layout.null_missing)


def _join_ranges(matcher: Intervals, layout: Layout, joined: Flags) -> tuple[Intervals, Layout]:
    """Drop the bounds between the `joined` ranges."""
    inner = joined & np.roll(joined, -1)
    inner[layout.offsets[1:] - 1] = False
    if (reduce_groups(np.add, (joined & ~inner).astype(np.int64), layout.offsets) > 1).any():
        raise ValueError("`bins` must be neighbouring ranges, with none left out between them")
    bounds = matcher.bounds.filter(~inner)
    kept = layout.entry_bins[~inner]
    new_layout = Layout.of(bounds.offsets, kept, layout.extra_bins, layout.null_missing)
    return replace(matcher, bounds=bounds), new_layout


def _joined_names(model: ColumnModel, destinations: Ints) -> pl.Series:
    """A bin made from any named one lists the labels of its parts."""
    order = destinations.argsort(kind="stable")
    offsets = offsets_of(np.bincount(destinations))
    parts = nest(labels(model, order, model.dtype), offsets).list.join(model.matcher.separator)
    named = model.names_or_nulls().is_not_null().to_numpy()
    return null_unless(parts, pl.Series(np.bincount(destinations, named) > 0))


def _ordinary_bins(model: ColumnModel) -> Ints:
    """For each group, how many bins come before those of only special values or missing rows."""
    layout, matcher = model.layout, model.matcher
    bins, least = layout.entry_bins + 1, np.ones(layout.groups, np.int64)
    if isinstance(matcher, CategoryMap):
        least = layout.extra_bins[:, 0] + 1
        if matcher.specials is not None:
            bins = bins * ~matcher.values.is_in(matcher.specials.implode()).to_numpy()
    return np.maximum(reduce_groups(np.maximum, bins, layout.offsets), least)
