"""Give each row of a column an output: find its bin, and look that up."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import DTypeLike, NDArray

from polars_lgbin.apply.category_finder import CategoryFinder
from polars_lgbin.apply.range_finder import RangeFinder
from polars_lgbin.columns.floats import is_present, null_unless
from polars_lgbin.columns.kinds import blank_as_null, describe, is_number
from polars_lgbin.model.column_model import ColumnModel
from polars_lgbin.model.intervals import Intervals
from polars_lgbin.model.outputs import check_numbering, is_figure, output_table
from polars_lgbin.options import NUMPY_INDEX_TYPES, IndexType, check_index_type, polars_type
from polars_lgbin.runtime.arrays import Floats, Indices, Ints, blocks, group_ids_of
from polars_lgbin.runtime.memory import large_empty
from polars_lgbin.runtime.threads import parallel_map


class ColumnApplier:
    """Applies one model to any number of batches.

    Where the model has many groups, each call takes the `group_ids` of its rows, or their `offsets`
    if they lie group after group.
    """

    def __init__(
        self,
        model: ColumnModel,
        output: str = "index",
        index_type: IndexType = pl.UInt32,
        *,
        as_enum: bool = False,
        once: bool = False,
    ) -> None:
        """`once` says that there is one batch, so only the bins that it uses need describing."""
        self._model, self._output, self._index_type = model, output, index_type
        self._as_enum, self._once = as_enum, once
        self._finders: dict[pl.DataType | None, RangeFinder | CategoryFinder] = {}
        self._tables: dict[pl.DataType | None, pl.Series] = {}
        self._is_by_type = isinstance(model.matcher, Intervals)

    def check_fits(self, subject: str) -> None:
        if self._output in ("index", "interval") and self._index_type != pl.UInt32:
            highest = self._model.layout.bin_counts.max(initial=1) - 1
            check_index_type(self._index_type, highest, subject)

    def result_type(self, dtype: pl.DataType) -> pl.DataType:
        """The type of the output for a column of type `dtype`."""
        if self._output == "index":
            return polars_type(self._index_type)
        return self.table(dtype).dtype

    def table(self, dtype: pl.DataType) -> pl.Series:
        """The output of every bin, for a column of type `dtype`."""
        shown = self._shown_type(dtype)
        key = shown if self._is_by_type and not is_figure(self._output) else None
        if key not in self._tables:
            self._tables[key] = output_table(
                self._model, self._output, shown, self._index_type, as_enum=self._as_enum
            )
        return self._tables[key]

    def __call__(
        self,
        column: pl.Series,
        offsets: Ints | None = None,
        group_ids: Indices | None = None,
        ranges: Indices | None = None,
    ) -> pl.Series:
        """`ranges`, from the fit of these very rows, spares the search. It is overwritten."""
        layout, where = self._model.layout, _Where(offsets, group_ids, ranges)
        if self._once:
            self.check_fits(describe(column.name))
        if self._output == "index":  # Its table holds each bin's own number, so it is skipped.
            return self._indices(column, where)
        check_numbering(self._model)
        rows = self._table_rows(column, where)
        if is_figure(self._output):
            return pl.Series(column.name, _look_up(self.table(column.dtype).to_numpy(), rows))
        if not self._once or layout.groups == 1:
            return self.table(column.dtype).gather(rows).alias(column.name)
        used = np.zeros(layout.row_offsets[-1], np.bool_)
        used[rows] = True
        shown = self._shown_type(column.dtype)
        table = output_table(
            self._model, self._output, shown, self._index_type, rows=np.flatnonzero(used)
        )
        return table.gather((used.cumsum() - 1)[rows]).alias(column.name)

    def table_rows(self, column: pl.Series, group_ids: Indices | None) -> Indices:
        """Where each row looks in an output's table. Missing rows have a place too."""
        return self._table_rows(column, _Where(None, group_ids, None))

    def _table_rows(self, column: pl.Series, where: "_Where") -> Indices:
        bins, _ = self._find(column, np.uint32, where)
        if self._model.layout.groups > 1:
            bins += self._model.layout.row_offsets.astype(np.uint32).take(where.ids())
        return bins

    def _shown_type(self, given: pl.DataType) -> pl.DataType:
        if self._output == "value" and self._model.fitted and self._model.dtype != pl.Null:
            return self._model.dtype
        if self._output == "value" and is_number(given) and given != pl.Null:
            with suppress(TypeError):  # The rows will be refused, unless they are all null.
                self._model.check("", given)
                return given
        return self._model.shown_type(given)

    def _indices(self, column: pl.Series, where: "_Where") -> pl.Series:
        bins, missing = self._find(column, NUMPY_INDEX_TYPES[self._index_type], where)
        result, null_missing = pl.Series(column.name, bins), self._model.layout.null_missing
        if not missing or not null_missing.any():
            return result
        keep = column.is_not_nan() if missing > column.null_count() else is_present(column)
        if not null_missing.all():
            keep |= pl.Series(~null_missing[where.ids()])
        return null_unless(result, keep)

    def _find(
        self, column: pl.Series, dtype: DTypeLike, where: "_Where"
    ) -> tuple[NDArray[Any], int]:
        """Each row's bin, and how many rows are missing."""
        column = blank_as_null(column)
        key = column.dtype if self._is_by_type or column.dtype.is_float() else None
        if key is None or key not in self._finders:
            self._model.check(column.name, column.dtype)
        if key not in self._finders:
            self._finders[key] = (
                RangeFinder(self._model, column.dtype)
                if self._is_by_type
                else CategoryFinder(self._model, key)
            )
        finder = self._finders[key]
        if where.ranges is not None and isinstance(finder, RangeFinder):
            group_ids = None if self._model.layout.groups == 1 else where.ids()
            missing = finder.fill_from_fit(where.ranges, group_ids)
            return where.ranges.astype(dtype, copy=False), missing
        bins = large_empty(len(column), dtype)
        return bins, finder.fill(column, bins, where.offsets, where.group_ids) if len(bins) else 0


def _look_up(table: Floats, rows: Indices) -> Floats:
    found = large_empty(len(rows), np.float64)
    parallel_map(
        lambda part: table.take(rows[part], out=found[part], mode="clip"), blocks(len(rows))
    )
    return found


class _Where(NamedTuple):
    """What is known of where some rows belong."""

    offsets: Ints | None
    group_ids: Indices | None
    ranges: Indices | None

    def ids(self) -> Indices:
        if self.group_ids is not None:
            return self.group_ids
        assert self.offsets is not None
        return group_ids_of(self.offsets)
