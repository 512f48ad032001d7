"""One column's bins, for all its groups."""

from dataclasses import dataclass, replace
from typing import Any, Self

import polars as pl

from polars_lgbin.columns.kinds import check_comparable, is_number
from polars_lgbin.model.category_map import CategoryMap
from polars_lgbin.model.intervals import Intervals
from polars_lgbin.model.layout import Layout
from polars_lgbin.options import Missing, check_choice
from polars_lgbin.runtime.arrays import Ints, items_of


@dataclass(frozen=True, eq=False)
class ColumnModel:
    """A group is a segment of a Binner, or a group of a query. A whole column is one group."""

    dtype: pl.DataType
    matcher: Intervals | CategoryMap
    layout: Layout
    missing: Missing
    """Where missing rows go when the layout is made anew."""
    fitted: bool = True
    """Whether `dtype` is that of a column. Typed bounds only suggest one."""
    names: pl.Series | None = None
    """The user's label for each row of the layout, or null."""

    @classmethod
    def of(
        cls,
        dtype: pl.DataType,
        matcher: Intervals | CategoryMap,
        missing: Missing,
        fitted: bool = True,
    ) -> Self:
        """The model in which nothing has been joined or named."""
        check_choice("missing", missing, Missing)
        return cls(dtype, matcher, matcher.layout(missing), missing, fitted)

    @classmethod
    def concat(cls, parts: list[Self]) -> Self:
        """The groups of models that differ in nothing else."""
        matchers: list[Any] = [part.matcher for part in parts]
        named = any(part.names is not None for part in parts)
        return replace(
            parts[0],
            matcher=matchers[0].concat(matchers),
            layout=Layout.concat([part.layout for part in parts]),
            names=pl.concat([part.names_or_nulls() for part in parts]) if named else None,
        )

    def take(self, groups: Ints) -> Self:
        names = self.names
        if names is not None:
            names = names.gather(items_of(groups, self.layout.row_offsets)[0])
            names = names if names.count() else None
        matcher, layout = self.matcher.take(groups), self.layout.take(groups)
        return replace(self, matcher=matcher, layout=layout, names=names)

    def names_or_nulls(self) -> pl.Series:
        if self.names is not None:
            return self.names
        return pl.Series(dtype=pl.String).clear(int(self.layout.row_offsets[-1]))

    def check(self, name: str, dtype: pl.DataType) -> None:
        """Refuse a column of another kind than the bins are for."""
        if self.fitted:
            check_comparable(name, dtype, self.dtype, "its bins")
        self.matcher.check(name, dtype)

    def shown_type(self, given: pl.DataType) -> pl.DataType:
        """The type in which outputs show bounds, for a column of the `given` type."""
        if given == self.dtype or given == pl.Null or not is_number(given):
            return self.dtype
        try:
            self.check("", given)
        except TypeError:  # The rows will be refused, unless they are all null.
            return self.dtype
        return self.matcher.shown_type(self.dtype, given) if self.fitted else given
