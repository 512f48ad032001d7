"""How far current rows have moved from the reference, by the population stability index (PSI).

By default, drift does not use the Binner's own bins, in which a merge could hide it. Numbers are
compared in about ten even pools of the ranges as they were first measured. Categories are compared
in bins that `CategoryPools` makes from all of them.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from polars_lgbin._bins.edits import join_bins
from polars_lgbin._bins.model import ColumnModel, FrameModel
from polars_lgbin._bins.text import make_distinct, value_text
from polars_lgbin._bins.totals import (
    Histogram,
    SectionStats,
    digests_of,
    divergence_by_group,
    quotient,
)
from polars_lgbin._core.arrays import (
    Floats,
    Ints,
    cached,
    group_ids_of,
    offsets_after,
    offsets_of,
    reduce_groups,
    sizes_of,
    sum_by,
)
from polars_lgbin._core.batches import AnyFrame
from polars_lgbin._core.callbacks import Weights
from polars_lgbin._core.inputs import Columns
from polars_lgbin._core.series import nulls
from polars_lgbin._greedy.cuts import EVEN_BINS, MOST_UNPOOLED, even_pools
from polars_lgbin._measure.measure import Measured, measure, with_unseen_group
from polars_lgbin._measure.terms import CategoryCounts
from polars_lgbin._reports.shared import (
    IS_ORDINARY,
    OUTSIDE,
    SECTION,
    bins_and_labels,
    count_column,
    figure,
    saved,
    weighted_as_measured,
    with_keys,
)

_even_columns: WeakKeyDictionary[ColumnModel, ColumnModel] = WeakKeyDictionary()

_ROWS_FOR_A_BIN = 100
"""Categories are pooled once there are more than 10 to 20, with this many rows for each.

A small reference cannot afford 20 bins, as chance would then pass the customary PSI of 0.1.
"""
_NAMES_IN_A_LABEL = 3
# A rare category is named only if it is this frequent now, so that no report spells out a person.
_NAMED_SHARE, _NAMED_ROWS = 0.001, 10


class Comparison(NamedTuple):
    """One column's reference and current weights, in the bins that its PSI is summed over.

    Each group ends in an extra bin, for rows outside the reference that its other bins would hide.
    """

    reference: Floats
    current: Floats
    """Of shape (periods, bins)."""
    offsets: Ints
    outside: Floats
    """The weight outside the reference, of shape (periods, groups).

    It is NaN if that cannot be known.
    """
    describe: Callable[[], pl.DataFrame]
    """Gives each bin's `bin`, `label` and `IS_ORDINARY`. Only a detailed report calls it."""


class Drift(NamedTuple):
    reference_pass: Measured
    current_pass: Measured
    comparisons: list[Comparison]


def compare_frames(
    model: FrameModel,
    reference: AnyFrame | None,
    current: AnyFrame,
    by: Columns | None,
    weights: Weights,
    pool: bool,
) -> Drift:
    """Measure `current` against `reference`, or if that is None against the Binner's own totals."""
    if pool:
        model = replace(
            model, columns={name: each.monitor or each for name, each in model.columns.items()}
        )
    if reference is None:
        reference_pass = saved(with_unseen_group(model), "drift from the measured rows")
    else:
        reference_pass = measure(model, reference, None, weights, role="reference")
    model = reference_pass.model
    if pool:
        model = replace(model, columns={name: _even(each) for name, each in model.columns.items()})
    like = model if reference is not None else weighted_as_measured(model, current)
    current_pass = measure(like, current, None, weights, by, role="current")
    comparisons = [
        _compared(name, column, reference_pass.schema[name], current_pass, pool)
        for name, column in model.columns.items()
    ]
    return Drift(reference_pass._replace(model=model), current_pass, comparisons)


def drift_figures(drift: Drift, detail: bool) -> pl.DataFrame:
    """The report, with a `SECTION` number in place of the column's name and the keys."""
    reference_pass, current_pass, comparisons = drift
    periods = current_pass.periods
    offsets = offsets_of(
        np.concatenate([np.tile(sizes_of(each.offsets), periods) for each in comparisons])
    )
    old = _histogram(
        [np.tile(each.reference, periods) for each in comparisons], offsets, reference_pass, periods
    )
    new = _histogram([each.current.ravel() for each in comparisons], offsets, current_pass, 1)
    psi = divergence_by_group(
        new.count, old.count, new.stats.row_weight, old.stats.row_weight, offsets
    )[1]
    if not detail:
        total, freedom = new.sum(psi), new.sum((old.count + new.count > 0).astype(float)) - 1
        noise = np.add(*(quotient(freedom, each.stats.effective_rows) for each in (old, new)))
        outside = np.concatenate([each.outside for each in comparisons], axis=None)
        # All rows of a segment that the reference lacks are outside it.
        outside = np.where(old.sum(old.count) > 0, outside, new.sum(new.count))
        figures = {"psi": total, "noise": noise, "outside": quotient(outside, new.sum(new.count))}
        return pl.DataFrame(
            {SECTION: np.arange(len(total))}
            | {name: figure(each) for name, each in figures.items()}
        )

    tables = [each.describe() for each in comparisons]
    bins = pl.concat(table[np.tile(np.arange(len(table)), periods)] for table in tables)
    found = {
        SECTION: pl.Series(group_ids_of(offsets)),
        "reference_count": count_column(reference_pass, old.count),
        "current_count": count_column(current_pass, new.count),
        "reference_share": figure(old.shares()),
        "current_share": figure(new.shares()),
        "psi": figure(psi),
    }
    is_shown = np.ones(len(bins), np.bool_)
    is_shown[offsets[1:] - 1] = new.count[offsets[1:] - 1] > 0
    return bins.hstack(pl.DataFrame(found)).filter(is_shown)


def drift_table(drift: Drift, detail: bool) -> pl.DataFrame:
    return with_keys(
        drift_figures(drift, detail).drop(IS_ORDINARY, strict=False), drift.current_pass
    )


def _even(column: ColumnModel) -> ColumnModel:
    """Pool many ranges into about ten even ones. The result is cached.

    This uses the greedy rule. The exact search that `summary` uses would take a short script 10 ms
    a column.
    """
    if not column.has_ranges:
        return column
    layout, is_range = column.layout, column.ordinary_bins()
    offsets = offsets_after(is_range, layout.bin_offsets)
    is_fine = sizes_of(offsets) > MOST_UNPOOLED
    if not is_fine.any():
        return column
    if column not in _even_columns:
        weights, begins = (
            layout.sum_by_bin(column.measured.sums[0, 0]),
            np.ones(len(is_range), np.bool_),
        )
        begins[is_range] = even_pools(weights[is_range], offsets, EVEN_BINS, is_fine)
        numbers = begins.cumsum()
        firsts = numbers[layout.bin_offsets[:-1]].repeat(layout.bins_per_group)
        _even_columns[column] = join_bins(column, numbers - firsts)
    return _even_columns[column]


def _histogram(counts: list[Floats], offsets: Ints, measured: Measured, repeats: int) -> Histogram:
    stats = [
        each.measured.stats.repeat(repeats, axis=1).reshape(len(SectionStats._fields), -1)
        for each in measured.model.columns.values()
    ]
    weights = np.concatenate(counts)
    return Histogram.without_target(weights, offsets, SectionStats(*np.concatenate(stats, axis=1)))


def _compared(
    name: str, reference: ColumnModel, dtype: pl.DataType, current_pass: Measured, pool: bool
) -> Comparison:
    """Line up one column's reference weights with the current ones."""
    layout, members = reference.layout, current_pass.model.columns[name].measured.sums[0]
    # The weight of outside rows that stay in a lone bin, which would hide them. They are moved to
    # the extra bin.
    hidden = np.zeros_like(members)
    if name in current_pass.outside:
        outside = sum_by(
            current_pass.outside[name], group_ids_of(layout.member_offsets), layout.groups
        )
        if pool:
            hidden = current_pass.outside[name] * _in_only_filled_bin(reference)
    elif reference.measured.categories is None:  # Format version 2 did not list them all.
        outside = np.full((current_pass.periods, layout.groups), np.nan)
    else:
        pools = CategoryPools(
            reference, current_pass.model.columns[name], current_pass.categories[name]
        )
        outside = pools.outside()
        if pool:
            return Comparison(*pools.weights(), outside, pools.describe)

    order, ends = reference.shown_order, layout.bin_offsets[1:]
    old, new = (
        layout.sum_by_bin(each)[..., order]
        for each in (reference.measured.sums[0, 0], np.maximum(members - hidden, 0))
    )
    hidden = sum_by(hidden, group_ids_of(layout.member_offsets), layout.groups)
    old, new = np.insert(old, ends, 0), np.insert(new, ends, hidden, axis=1)
    offsets = offsets_of(layout.bins_per_group + 1)
    return Comparison(old, new, offsets, outside, partial(_describe_bins, reference, dtype))


def _in_only_filled_bin(reference: ColumnModel) -> Floats:
    """For each member, 1 if its bin holds all of the reference's values, and otherwise 0.

    That is so for a constant, whose rows could move any distance without leaving the bin.
    """
    layout = reference.layout
    filled = layout.bins_with(layout.is_entry & (reference.measured.sums[0, 0] > 0))
    is_only = reduce_groups(np.add, filled.astype(float), layout.bin_offsets) == 1
    return (filled * is_only.repeat(layout.bins_per_group))[layout.member_bin_ids].astype(float)


def _describe_bins(model: ColumnModel, dtype: pl.DataType) -> pl.DataFrame:
    is_ordinary = pl.Series(IS_ORDINARY, model.ordinary_bins()[model.shown_order])
    table = bins_and_labels(model, dtype).hstack([is_ordinary])
    places = np.insert(np.arange(len(table)), model.layout.bin_offsets[1:], len(table))
    return pl.concat(
        [table, pl.DataFrame({"label": [OUTSIDE], IS_ORDINARY: False})], how="diagonal"
    )[places]


class CategoryPools:
    """The bins in which one categorical column's drift is measured, whatever its own bins are.

    A few categories get a bin each. Many are pooled evenly, in the order of their digests. Pooling
    by their counts would show drift by chance, as a sample's largest counts fall back in the next
    one.

    Each segment's bins end in one for the missing rows, and one for categories outside the
    reference.
    """

    def __init__(
        self, reference: ColumnModel, current: ColumnModel, counts: CategoryCounts
    ) -> None:
        assert reference.measured.categories is not None
        self._reference, self._current, self._current_weights = reference, current.measured, counts
        self._reference_weights, self._matcher = reference.measured.categories, reference.categories
        self._shape = self._current.periods, reference.layout.groups
        self._periods, self._segments = np.divmod(counts.sections, reference.layout.groups)
        self._positions, self._is_seen = self._reference_weights.find(
            self._segments, counts.digests
        )
        sizes, rows = (
            sizes_of(self._reference_weights.offsets),
            reference.measured.reference_stats.effective_rows,
        )
        most = np.clip(np.nan_to_num(rows) / _ROWS_FOR_A_BIN, EVEN_BINS, MOST_UNPOOLED)
        self._is_many = (sizes > most) | self._reference_weights.bucketed

    def outside(self) -> Floats:
        """Of shape (periods, segments): the weight of categories that the reference lacks."""
        return np.where(self._reference_weights.bucketed, np.nan, self._unseen)

    def weights(self) -> tuple[Floats, Floats, Ints]:
        """Return each bin's weight in the reference and in each period, and their offsets."""
        bins, offsets = self._bins_of_reference
        size, missing = int(offsets[-1]), self._reference.layout.missing_members
        old = sum_by(self._reference_weights.weights, bins, size)
        places = self._periods * size + self._bins_of_current
        new = sum_by(self._current_weights.weights, places, self._shape[0] * size).reshape(-1, size)
        old[offsets[1:] - 2] = self._reference.measured.sums[0, 0, missing]
        new[:, offsets[1:] - 2] = self._current.sums[0][:, missing]
        return old, new, offsets

    def describe(self) -> pl.DataFrame:
        """Label each bin by the categories in it whose shares moved most. `bin` is left null."""
        bins, offsets = self._bins_of_reference
        names = self._movers().group_by("at").agg(pl.col("name").head(_NAMES_IN_A_LABEL))
        segments = group_ids_of(offsets)
        from_the_end = np.arange(offsets[-1]) - offsets[1:][segments]
        table = pl.DataFrame(
            {
                "at": np.arange(offsets[-1]),
                "size": np.bincount(bins, minlength=offsets[-1]),
                "is_bucketed": self._reference_weights.bucketed[segments],
                "from_the_end": from_the_end,
            }
        ).join(names, "at", "left", maintain_order="left")
        listed, size = pl.col("name").list.join(", "), pl.col("size")
        rest = size - pl.col("name").list.len().fill_null(0)
        others = pl.when("is_bucketed").then(pl.lit("many")).otherwise(rest.cast(pl.String))
        label = (
            pl.when(from_the_end=-2)
            .then(pl.lit(self._matcher.extra_labels(self._reference.dtype)[-1]))
            .when(from_the_end=-1)
            .then(pl.concat_str(pl.lit(OUTSIDE), listed, separator=" ", ignore_nulls=True))
            .when(listed.is_null())
            .then("(" + others + " rare)")
            .when((rest > 0) | pl.col("is_bucketed"))
            .then(listed + " and " + others + " more")
            .otherwise(listed)
        )
        labels = make_distinct(table.select(label).to_series(), segments)
        described = {"bin": nulls(pl.UInt32(), len(labels)), "label": labels}
        return pl.DataFrame(described | {IS_ORDINARY: from_the_end < -2})

    @cached
    def _unseen(self) -> Floats:
        weights = self._current_weights.weights * ~self._is_seen
        return sum_by(weights, self._current_weights.sections, math.prod(self._shape)).reshape(
            self._shape
        )

    @cached
    def _bins_of_reference(self) -> tuple[Ints, Ints]:
        """Return the bin of each known digest, and the offsets of the bins.

        The heaviest bins come first.
        """
        reference = self._reference_weights
        begins = even_pools(reference.weights, reference.offsets, EVEN_BINS, self._is_many)
        if self._matcher.specials is not None:
            specials = digests_of(self._matcher.specials, self._reference.dtype)
            is_special = np.isin(reference.digests, specials)
            # A special value is a pool by itself.
            begins |= is_special | np.roll(is_special, 1)
        pools, starts = begins.cumsum() - 1, offsets_after(begins, reference.offsets)
        segments = group_ids_of(starts).astype(np.int64)
        order = np.lexsort((-np.bincount(pools, reference.weights), segments))
        return (order.argsort() + 2 * segments)[pools], offsets_of(sizes_of(starts) + 2)

    @cached
    def _bins_of_current(self) -> Ints:
        """The bin of each current category.

        In a column such as ids, unseen categories are normal, and fall into the pools by their
        digests. They go to the outside bin only if there are far more than chance brings. By Good
        and Turing, that is the share of the reference's rows that were the only one of their
        category.
        """
        reference, (bins, offsets) = self._reference_weights, self._bins_of_reference
        reference_stats, current_stats = (
            self._reference.measured.reference_stats,
            SectionStats(*self._current.stats),
        )
        rows = reference.weights / reference_stats.row_weight.repeat(sizes_of(reference.offsets))
        alone = reduce_groups(np.add, rows * (rows < 1.5), reference.offsets)
        # Both counts are small and uncertain, so each gets a few rows to spare before the factor.
        by_chance = (
            3 * quotient(alone + 5, reference_stats.effective_rows) * current_stats.effective_rows
            + 2
        )
        is_beyond = quotient(self._unseen, current_stats.row_weight) > by_chance
        stands_apart = (~self._is_many | (is_beyond & ~reference.bucketed)).ravel()[
            self._current_weights.sections
        ]
        is_outside = stands_apart & ~self._is_seen
        return np.where(
            is_outside, offsets[1:][self._segments] - 1, np.append(bins, [0])[self._positions]
        )

    def _movers(self) -> pl.DataFrame:
        """The `name` of each category that may be shown and the bin it is `at`, by its move."""
        current, reference = self._current_weights, self._reference_weights
        reference_stats, current_stats = (
            self._reference.measured.reference_stats,
            SectionStats(*self._current.stats),
        )
        rows = quotient(current.weights, current_stats.row_weight.ravel()[current.sections])
        shares = np.nan_to_num(
            quotient(rows, current_stats.effective_rows.ravel()[current.sections])
        )
        were = np.append(reference.weights, 0)[self._positions] * self._is_seen
        were = quotient(
            were, (reference_stats.row_weight * reference_stats.effective_rows)[self._segments]
        )
        moves = np.abs(shares - np.nan_to_num(were))
        is_named = (shares >= _NAMED_SHARE) & (rows >= _NAMED_ROWS)
        is_named[: current.kept] = (self._is_seen | (current.weights > 0))[: current.kept]
        kept = value_text(self._matcher.values)
        names = pl.concat(
            [
                kept.gather(np.flatnonzero(is_named[: current.kept]) % max(1, len(kept))),
                value_text(current.rare.filter(is_named[current.kept :])),
            ]
        )
        table = {"at": self._bins_of_current[is_named], "move": moves[is_named], "name": names}
        ranked = pl.DataFrame(table).sort("move", "name", descending=[True, False])
        return ranked.unique(["at", "name"], keep="first", maintain_order=True)
