"""The matcher of categorical columns."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from polars_lgbin._bins.layout import Layout
from polars_lgbin._bins.text import value_text
from polars_lgbin._core.arrays import (
    Flags,
    Ints,
    items_of,
    joined_offsets,
    ranks_of,
    reduce_groups,
    sizes_of,
)
from polars_lgbin._core.dtypes import check_category_column, check_comparable
from polars_lgbin._core.series import nest
from polars_lgbin.options import Missing, record


@record
class Categories:
    """Entry `i` is the kept category `values[i]`. `Ranges` has the same methods for its entries."""

    values: pl.Series
    offsets: Ints
    specials: pl.Series | None = None
    """The categories that every group keeps, however rare. They are among `values` too."""
    max_cat_to_onehot: int = 4

    kind: ClassVar[str] = "categories"
    separator: ClassVar[str] = ", "

    @classmethod
    def concat(cls, parts: list[Self]) -> Self:
        return replace(
            parts[0],
            values=pl.concat([part.values.cast(parts[0].values.dtype) for part in parts]),
            offsets=joined_offsets([part.offsets for part in parts]),
        )

    def take(self, groups: Ints) -> Self:
        at, offsets = items_of(groups, self.offsets)
        return replace(self, values=self.values.gather(at), offsets=offsets)

    def layout(self, missing: Missing, entry_bins: Ints | None = None) -> Layout:
        """Put rare categories in bin 0, the kept ones next or in `entry_bins`, and missing last."""
        if entry_bins is None:
            entry_bins = ranks_of(self.offsets) + 1
        extra_bins = np.zeros((len(self.offsets) - 1, 2), np.int64)
        if missing != "lightgbm":
            extra_bins[:, 1] = reduce_groups(np.maximum, entry_bins, self.offsets) + 1
        null = np.full(len(extra_bins), missing in ("auto", "null"))
        return Layout(self.offsets, entry_bins, extra_bins, null)

    def implies_missing(self, layout: Layout) -> Flags:
        """For each group, whether missing rows are in the rare bin, as LightGBM counts them."""
        return layout.missing_bins == layout.extra_bins[:, 0]

    def check(self, name: str, dtype: pl.DataType) -> None:
        check_category_column(name, dtype)
        check_comparable(name, dtype, self.values.dtype, "its bins")

    def as_python(self) -> list[Any]:
        dtype = self.values.dtype
        in_nanoseconds = dtype == pl.Time or getattr(dtype, "time_unit", None) == "ns"
        if in_nanoseconds and (self.values.to_physical() % 1000 != 0).any():
            raise ValueError(
                "Python's times cannot hold these categories' nanoseconds; keep them in Polars"
            )
        return self.values.to_list()

    def to_lists(self, layout: Layout) -> pl.Series:
        return nest(self.values, self.offsets)

    def shown_type(self, fitted: pl.DataType, given: pl.DataType) -> pl.DataType:
        return fitted

    def entry_labels(self, at: Ints, dtype: pl.DataType) -> pl.Series:
        return value_text(self.values.gather(at))

    def extra_labels(self, dtype: pl.DataType) -> pl.Series:
        """The labels of the rare and the missing rows.

        They gain brackets until no category has that name.
        """
        extras, text = pl.Series(["(other)", "(missing)"]), value_text(self.values)
        while text.is_in(extras.implode()).any():
            extras = "(" + extras + ")"
        return extras

    def fields(self, contents: Ints, offsets: Ints, dtype: pl.DataType) -> list[pl.Series]:
        """The `category` of some bins, whose members are listed as by `Layout.contents`.

        It is null unless that is the bin's only member.
        """
        at = np.where(sizes_of(offsets) == 1, contents[offsets[:-1]], len(self.values))
        return [pl.concat([self.values, self.values.clear(2)]).gather(at).alias("category")]
