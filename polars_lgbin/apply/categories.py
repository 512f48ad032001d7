"""Give each row the bin of its category. Bin 0 takes rare and unseen ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_lgbin.columns.floats import null_unless
from polars_lgbin.columns.kinds import check_comparable, describe
from polars_lgbin.columns.lookup import Lookup, pair_up
from polars_lgbin.fitting.category_fit import Categories, check_category_column, nan_to_null
from polars_lgbin.options import NUMPY_INDEX_TYPES, Presentation, check_index_type
from polars_lgbin.runtime.arrays import Indices, Ints, group_ids_of, offsets_of, reduce_groups
from polars_lgbin.runtime.caching import cached


@dataclass(frozen=True, eq=False)
class Encoder:
    categories: Categories
    presentation: Presentation

    @cached
    def bin_counts(self) -> Ints:
        """How many bins each group has."""
        highest = reduce_groups(np.maximum, self.categories.bins, self.categories.offsets)
        return highest + 1 + (self.presentation.missing == "bin")

    @cached
    def missing_bins(self) -> Ints:
        """Where each group's missing rows go, or -1 for null."""
        if self.presentation.missing == "bin":
            return self.bin_counts - 1
        return np.full(self.categories.groups, 0 if self.presentation.missing == "lightgbm" else -1)

    @cached
    def slot_offsets(self) -> Ints:
        return offsets_of(self.bin_counts)

    def check_fits(self, subject: str) -> None:
        if self.presentation.dtype != pl.UInt32:
            check_index_type(self.presentation.dtype, self.bin_counts.max(initial=1) - 1, subject)

    def indices(self, column: pl.Series, group_ids: Indices | None = None) -> pl.Series:
        """Each row's bin. With many groups, give the `group_ids` of the rows."""
        check_category_column(column.name, column.dtype)
        check_comparable(column.name, column.dtype, self.categories.values.dtype, "its bins")
        self.check_fits(describe(column.name))
        if not len(column):
            return pl.Series(column.name, dtype=self.presentation.dtype)
        column = nan_to_null(column)
        table = self._table
        if self.categories.groups == 1:
            bins = self._distinct.translate(column, table)
        else:
            assert group_ids is not None
            pairs = pair_up(group_ids, self._distinct.positions(column), self._distinct.size)
            bins = self._pairs.translate(pairs, table)
            absent = column.is_null().arg_true().to_numpy()
            bins[absent] = np.maximum(self.missing_bins[group_ids[absent]], 0)
        result = pl.Series(column.name, bins)
        if column.has_nulls() and self.missing_bins[0] < 0:
            return null_unless(result, column.is_not_null())
        return result

    @cached
    def _table(self) -> NDArray[Any]:
        table = np.append(self.categories.bins, [0, max(self.missing_bins[0], 0)])
        return table.astype(NUMPY_INDEX_TYPES[self.presentation.dtype])

    @cached
    def _distinct(self) -> Lookup:
        values = self.categories.values
        return Lookup(values if self.categories.groups == 1 else values.unique())

    @cached
    def _pairs(self) -> Lookup:
        codes = self._distinct.positions(self.categories.values)
        return Lookup(pair_up(group_ids_of(self.categories.offsets), codes, self._distinct.size))
