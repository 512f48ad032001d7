"""Apply bounds or category bins that come from another expression."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from polars_lgbin.columns.callbacks import (
    ResultType,
    back_to_rows,
    map_checked_rows,
    map_groups,
    resolve_type,
)
from polars_lgbin.columns.floats import null_unless
from polars_lgbin.columns.kinds import describe
from polars_lgbin.columns.lists import flatten, nest
from polars_lgbin.runtime.arrays import Ints, blocks, one_group, sizes_of

Apply: TypeAlias = Callable[[pl.Series, pl.Series, Ints | None], pl.Series]
"""Takes a column, lists of fitted bins, and the offsets of the rows that each list is for.

Without offsets, each row has its own list.
"""


def unwrap_fit(fitted: Any, argument: str) -> Any:
    """The list inside the one-row result of a fit. Anything else comes back as it is."""
    if isinstance(fitted, pl.DataFrame) and fitted.width == 1:
        fitted = fitted.to_series()
    if not isinstance(fitted, pl.Series) or not isinstance(fitted.dtype, pl.List | pl.Array):
        return fitted
    if len(fitted) != 1:
        raise ValueError(
            f"`{argument}` holds {len(fitted)} lists; to use one for each segment,"
            " join them onto the rows and pass the column's name"
        )
    return pl.lit(None) if fitted.has_nulls() else fitted[0]


def apply_fitted(
    column: pl.Expr, fitted: pl.Expr, argument: str, apply: Apply, dtype: ResultType
) -> pl.Expr:
    """`fitted` gives one list for each group, or one for each row. A null list gives null."""

    def checked(values: pl.Series, lists: pl.Series, offsets: Ints | None) -> pl.Series:
        if not len(values) or lists.dtype == pl.Null:
            return pl.Series(values.name, dtype=resolve_type(dtype, values.dtype)).clear(
                len(values)
            )
        if not isinstance(lists.dtype, pl.List | pl.Array):
            raise TypeError(
                f"`{argument}` for {describe(values.name)} must be a list column, not {lists.dtype}"
            )
        bins = apply(values, lists, offsets)
        if not lists.has_nulls():
            return bins
        present = lists.is_not_null().to_numpy()
        return null_unless(
            bins, pl.Series(present if offsets is None else present.repeat(sizes_of(offsets)))
        )

    def mismatch(values: pl.Series) -> str:
        return f"`{argument}` for {describe(values.name)} must give one list, or one for each row"

    def by_row(values: pl.Series, lists: pl.Series) -> pl.Series:
        if len(lists) == 1:
            return checked(values, lists, one_group(len(values)))
        if len(values) == 1:
            values = values.new_from_index(0, len(lists))
        if len(values) != len(lists):
            raise ValueError(mismatch(values))
        # A block at a time, as the lists take many times the memory of the values.
        parts = [checked(values[rows], lists[rows], None) for rows in blocks(len(values))]
        return pl.concat(parts) if parts else checked(values, lists, None)

    def by_group(groups: pl.Series, lists_of_groups: pl.Series) -> pl.Series:
        values, offsets = flatten(groups)
        if len(lists_of_groups) == 1 != len(groups):
            lists_of_groups = lists_of_groups.new_from_index(0, len(groups))
        lists, list_offsets = flatten(lists_of_groups)
        if (sizes_of(list_offsets) == 1).all():
            return nest(checked(values, lists, offsets), offsets)
        if (sizes_of(offsets) == 1).all():
            values = values.gather(np.arange(len(values)).repeat(sizes_of(list_offsets)))
        elif not np.array_equal(offsets, list_offsets):
            raise ValueError(mismatch(values))
        return nest(by_row(values, lists), list_offsets)

    # Only a plain column is known to go row by row. Anything else may be a fit of whole groups.
    if fitted.meta.is_column():
        return map_checked_rows(by_row, [column, fitted], dtype)
    return back_to_rows(map_groups(by_group, [column, fitted], dtype))
