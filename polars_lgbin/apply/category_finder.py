"""Each row's bin among categories."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_lgbin.columns.floats import nan_to_null
from polars_lgbin.columns.lookup import Lookup, narrower_float, pair_up
from polars_lgbin.model.category_map import CategoryMap
from polars_lgbin.model.column_model import ColumnModel
from polars_lgbin.runtime.arrays import Indices, Ints, group_ids_of
from polars_lgbin.runtime.caching import cached


class CategoryFinder:
    """Finds the bins of columns of any type that can be compared with the categories."""

    def __init__(self, model: ColumnModel, dtype: pl.DataType | None) -> None:
        """`dtype` is that of the columns, if they are floats."""
        assert isinstance(model.matcher, CategoryMap)
        self._values, self._layout = model.matcher.values, model.layout
        if dtype is not None and self._values.dtype.is_float() and model.layout.groups > 1:
            # Floats meet at the narrower width, where categories of two groups can be one.
            self._values = self._values.cast(narrower_float(dtype, self._values.dtype))

    def fill(
        self, column: pl.Series, bins: NDArray[Any], offsets: Ints | None, group_ids: Indices | None
    ) -> int:
        """Write each row's bin, and return how many rows are null or NaN."""
        column, layout = nan_to_null(column), self._layout
        table = self._table.astype(bins.dtype, copy=False)
        if layout.groups == 1:
            self._distinct.translate(column, table, bins)
            return column.null_count()
        if group_ids is None:
            assert offsets is not None
            group_ids = group_ids_of(offsets)
        pairs = pair_up(group_ids, self._distinct.positions(column), self._distinct.size)
        if self._others_share_a_number:
            self._pairs.translate(pairs, table, bins)
        else:
            entries = self._pairs.positions(pairs)
            others = layout.extra_bins[:, 0].take(group_ids)
            bins[:] = np.where(entries < len(self._values), table.take(entries), others)
        absent = column.is_null().arg_true().to_numpy()
        bins[absent] = layout.missing_bins[group_ids[absent]]
        return len(absent)

    @cached
    def _table(self) -> Indices:
        return np.append(self._layout.entry_bins, self._layout.extra_bins[0]).astype(np.uint32)

    @cached
    def _others_share_a_number(self) -> bool:
        return not np.ptp(self._layout.extra_bins[:, 0])

    @cached
    def _distinct(self) -> Lookup:
        return Lookup(self._values if self._layout.groups == 1 else self._values.unique())

    @cached
    def _pairs(self) -> Lookup:
        codes = self._distinct.positions(self._values)
        pairs = pair_up(group_ids_of(self._layout.offsets), codes, self._distinct.size)
        unmatched = pl.Series(-1 - np.arange(len(pairs)))  # Of two that became one, the first wins.
        return Lookup(pairs.zip_with(pairs.is_first_distinct(), unmatched))
