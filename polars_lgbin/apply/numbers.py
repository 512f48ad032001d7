"""Put rows into fitted bounds, and give the bins back as indices, intervals or labels.

A group's bins are numbered in this order: the intervals, the missing bin of bounds that end in
NaN, the special values, and the bin that `missing="bin"` adds where there is no other.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_lgbin.apply.labels import MISSING_LABEL, interval_labels, value_text
from polars_lgbin.apply.search import Search
from polars_lgbin.columns.floats import null_unless, to_floats
from polars_lgbin.columns.kinds import describe
from polars_lgbin.options import NUMPY_INDEX_TYPES, Presentation, check_index_type
from polars_lgbin.rules.bounds import Bounds
from polars_lgbin.runtime.arrays import (
    Indices,
    Ints,
    aligned_empty,
    group_ids_of,
    offsets_of,
    sizes_of,
)
from polars_lgbin.runtime.caching import cached


def result_type(presentation: Presentation) -> pl.DataType:
    """The type of the result, except that labels of fixed bounds are an Enum."""
    if presentation.output == "label":
        return pl.String()
    if presentation.output == "interval":
        return pl.Struct({"bin": presentation.dtype, "left": pl.Float64, "right": pl.Float64})
    return presentation.index_type


@dataclass(frozen=True, eq=False)
class Bucketizer:
    bounds: Bounds
    presentation: Presentation
    specials: tuple[float, ...] = ()

    @cached
    def missing_bins(self) -> Ints:
        """Where each group's missing rows go, or -1 for null."""
        sizes, missing = sizes_of(self.bounds.offsets), self.presentation.missing
        if missing == "null":
            return np.full(len(sizes), -1)
        otherwise: Ints | int = -1
        if missing == "bin":
            otherwise = sizes + len(self.specials)
        elif missing == "lightgbm":
            otherwise = self.bounds.zero_bins()
        return np.where(self.bounds.has_missing_bin, sizes, otherwise)

    @cached
    def bin_counts(self) -> Ints:
        """How many bins each group has."""
        used = sizes_of(self.bounds.offsets)
        if self.specials:
            used = self.bounds.listed_sizes + len(self.specials)
        return np.maximum(used, self.missing_bins + 1)

    def check_fits(self, subject: str) -> None:
        if self.presentation.output != "label" and self.presentation.dtype != pl.UInt32:
            check_index_type(self.presentation.dtype, self.bin_counts.max(initial=1) - 1, subject)

    def indices(
        self, column: pl.Series, offsets: Ints | None = None, group_ids: Indices | None = None
    ) -> pl.Series:
        """Each row's bin. With many groups, give their `offsets` or the `group_ids` of the rows."""
        self.check_fits(describe(column.name))
        as_given = self.presentation.output != "label"
        dtype = NUMPY_INDEX_TYPES[self.presentation.dtype] if as_given else np.uint32
        bins = aligned_empty(len(column), dtype)
        if self.bounds.groups == 1:
            nans = self._search.one_group(column, bins)
        elif offsets is not None:
            nans = self._search.in_runs(column, offsets, bins)
        else:
            assert group_ids is not None
            nans = self._search.by_row(column, group_ids, bins)

        result = pl.Series(column.name, bins)
        if not nans or (self.missing_bins >= 0).all():
            return result
        keep = column.is_not_null()
        if nans > column.null_count():
            keep &= column.is_not_nan()
        if (self.missing_bins >= 0).any():
            keep |= pl.Series(
                self.missing_bins[self._group_ids(len(column), offsets, group_ids)] >= 0
            )
        return null_unless(result, keep)

    def apply(
        self,
        column: pl.Series,
        offsets: Ints | None = None,
        group_ids: Indices | None = None,
        shown_as: pl.DataType | None = None,
    ) -> pl.Series:
        """Each row's bin in the chosen output. Labels show bounds as `shown_as` would."""
        bins = self.indices(column, offsets, group_ids)
        if self.presentation.output == "index":
            return bins
        slots, table = bins, np.arange(self.bin_counts.sum())
        if self.bounds.groups != 1:
            slots, table = self._used_slots(bins, self._group_ids(len(column), offsets, group_ids))
        if self.presentation.output == "label":
            return self.labels(shown_as or column.dtype, table).gather(slots).alias(column.name)
        fields = [bins.alias("bin"), *(side.gather(slots) for side in self.sides(table))]
        intervals = pl.DataFrame(fields).to_struct(column.name)
        return null_unless(intervals, bins.is_not_null()) if bins.has_nulls() else intervals

    def labels(self, dtype: pl.DataType, slots: Ints | None = None) -> pl.Series:
        """The labels of some *slots*, which number all groups' bins in one sequence."""
        groups, bins, extra = self._locate(slots)
        plain = extra < 0
        at = self.bounds.offsets[groups[plain]] + bins[plain]
        text = interval_labels(self.bounds, at, bins[plain] == 0, dtype)
        if plain.all():
            return text
        text.append(value_text(np.array(self.specials), dtype)).append(pl.Series([MISSING_LABEL]))
        return text.gather(np.where(plain, plain.cumsum() - 1, len(at) + extra))

    def sides(self, slots: Ints | None = None) -> tuple[pl.Series, pl.Series]:
        """The left and right of some slots: both a special value, or null for the missing bin."""
        groups, bins, extra = self._locate(slots)
        at = self.bounds.offsets[groups] + np.where(extra < 0, bins, 0)
        point = np.array([*self.specials, np.nan])[extra]
        left = np.where(bins == 0, -np.inf, self.bounds.uppers[at - 1])
        return (
            pl.Series("left", np.where(extra < 0, left, point), nan_to_null=True),
            pl.Series(
                "right", np.where(extra < 0, self.bounds.uppers[at], point), nan_to_null=True
            ),
        )

    def with_leeway_of(self, column: pl.Series, offsets: Ints) -> Self:
        """Let labels round each bound as far as leaves every row of `column` on its side."""
        values = to_floats(column)
        present = ~np.isnan(values)
        plain = type(self)(self.bounds, Presentation(missing="bin"))
        at = plain.indices(column, offsets).to_numpy() + self.bounds.offsets[group_ids_of(offsets)]
        values, at, uppers = values[present], at[present], self.bounds.uppers
        lowest, highest = np.full(len(uppers) + 1, np.inf), np.full(len(uppers), -np.inf)
        np.minimum.at(lowest, at, values)
        np.maximum.at(highest, at, values)
        with np.errstate(invalid="ignore", over="ignore"):
            leeway = np.fmin(uppers - highest, lowest[1:] - uppers)
        return replace(self, bounds=replace(self.bounds, leeway=np.where(leeway > 0, leeway, 0.0)))

    @cached
    def _search(self) -> Search:
        return Search(self.bounds, self.missing_bins, self.specials)

    @cached
    def slot_offsets(self) -> Ints:
        return offsets_of(self.bin_counts)

    def _group_ids(self, rows: int, offsets: Ints | None, group_ids: Indices | None) -> Indices:
        if group_ids is not None:
            return group_ids
        return np.zeros(rows, np.uint32) if offsets is None else group_ids_of(offsets)

    def _used_slots(self, bins: pl.Series, group_ids: Indices) -> tuple[pl.Series, Ints]:
        """The slots that rows fall into, and each row's place among them."""
        slots = self.slot_offsets[group_ids] + bins.fill_null(0).cast(pl.Int64).to_numpy()
        used = np.zeros(self.slot_offsets[-1], np.bool_)
        used[slots] = True
        places = pl.Series((used.cumsum() - 1)[slots])
        return null_unless(places, bins.is_not_null()), np.flatnonzero(used)

    def _locate(self, slots: Ints | None) -> tuple[NDArray[Any], Ints, Ints]:
        """Each slot's group and bin, and which of the specials and then missing it is, or -1."""
        if slots is None:
            slots = np.arange(self.slot_offsets[-1])
        groups = self.slot_offsets.searchsorted(slots, side="right") - 1
        bins = slots - self.slot_offsets[groups]
        beyond = bins - sizes_of(self.bounds.offsets)[groups]
        extra = (beyond - self.bounds.has_missing_bin[groups]) % (len(self.specials) + 1)
        return groups, bins, np.where(beyond < 0, -1, extra)
