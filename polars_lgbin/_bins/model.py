"""One column's bins, for all its groups."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import polars as pl

from polars_lgbin._bins.categories import Categories
from polars_lgbin._bins.layout import Layout
from polars_lgbin._bins.ranges import Ranges
from polars_lgbin._bins.segments import Segments
from polars_lgbin._bins.totals import Totals
from polars_lgbin._core.arrays import (
    Flags,
    Floats,
    Ints,
    cached,
    group_ids_of,
    items_of,
    reduce_groups,
)
from polars_lgbin._core.dtypes import check_comparable, describe, is_number
from polars_lgbin._core.floats import to_floats
from polars_lgbin._core.inputs import Columns, expand, hint
from polars_lgbin._core.series import nulls
from polars_lgbin.options import Missing, check_choice


@dataclass(frozen=True, eq=False)
class ColumnModel:
    """A group is a segment of a Binner, or a group of a query. A whole column is one group."""

    dtype: pl.DataType
    matcher: Ranges | Categories
    layout: Layout
    missing: Missing
    """Where missing rows go when the layout is made anew."""
    fitted: bool = True
    """Whether `dtype` is that of a column. Typed bounds only suggest one."""
    names: pl.Series | None = None
    """The user's label for each row of the layout, or null."""
    weights: str | None = None
    """The weights column of the fit."""
    totals: Totals | None = None
    values: dict[str, Floats] = field(default_factory=dict)
    """The user's numbers for each row of the layout, by their name. NaN where one is not set."""
    min_share: float | None = None
    """That of the last merge against a target. A side bin under it may be neutral."""
    monitor: "ColumnModel | None" = None
    """The ranges as they were first measured, once a merge or an edit has changed them."""

    @classmethod
    def of(
        cls,
        dtype: pl.DataType,
        matcher: Ranges | Categories,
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
        totals = [part.totals for part in parts if part.totals is not None]
        monitors = [part.monitor for part in parts if part.monitor is not None]
        return replace(
            parts[0],
            monitor=ColumnModel.concat(monitors) if len(monitors) == len(parts) else None,
            matcher=matchers[0].concat(matchers),
            layout=Layout.concat([part.layout for part in parts]),
            names=pl.concat([part.names_or_nulls() for part in parts]) if named else None,
            totals=Totals.concat(totals) if len(totals) == len(parts) else None,
            values={
                name: np.concatenate([part.values_or_nans(name) for part in parts])
                for name in dict.fromkeys(name for part in parts for name in part.values)
            },
        )

    def take(self, groups: Ints) -> Self:
        names, values = self.names, {}
        if names is not None or self.values:
            bin_ids = items_of(groups, self.layout.bin_offsets)[0]
            names = None if names is None else names.gather(bin_ids)
            values = {name: table[bin_ids] for name, table in self.values.items()}
        return replace(
            self,
            matcher=self.matcher.take(groups),
            layout=self.layout.take(groups),
            names=names if names is not None and names.count() else None,
            totals=self.totals and self.totals.take(groups, self.layout),
            monitor=self.monitor and self.monitor.take(groups),
            values={name: table for name, table in values.items() if not np.isnan(table).all()},
        )

    @property
    def has_ranges(self) -> bool:
        return isinstance(self.matcher, Ranges)

    @property
    def ranges(self) -> Ranges:
        assert isinstance(self.matcher, Ranges)
        return self.matcher

    @property
    def categories(self) -> Categories:
        assert isinstance(self.matcher, Categories)
        return self.matcher

    def with_monitor(self) -> Self:
        """Keep the ranges for drift, before they change. Totals list all categories anyway."""
        if self.monitor is not None or not self.has_ranges:
            return self
        matcher = replace(self.ranges, bounds=replace(self.ranges.bounds, forced=None))
        totals = self.totals and self.totals.without_target()
        plain = ColumnModel(self.dtype, matcher, self.layout, self.missing, self.fitted, self.names)
        return replace(self, monitor=replace(plain, weights=self.weights, totals=totals))

    def names_or_nulls(self) -> pl.Series:
        if self.names is not None:
            return self.names
        return nulls(pl.String(), int(self.layout.bin_offsets[-1]))

    def values_or_nans(self, name: str) -> Floats:
        return self.values.get(name, np.full(self.layout.bin_offsets[-1], np.nan))

    @cached
    def labels(self) -> dict[pl.DataType, pl.Series]:
        """Those that `bin_labels` has worked out, by the type that they show bounds in."""
        return {}

    @cached
    def ordinary_members(self) -> Flags:
        """For each cell, whether it is neither a special value nor the missing rows."""
        layout, matcher = self.layout, self.matcher
        if not isinstance(matcher, Categories):
            return layout.is_entry
        flags = layout.is_entry.copy()
        if matcher.specials is not None:
            flags[layout.is_entry] = ~matcher.values.is_in(matcher.specials.implode()).to_numpy()
        flags[self.rare_members] = True
        return flags

    def ordinary_bins(self) -> Flags:
        """For each row of the layout, whether it holds more than special values or missing rows."""
        return self.layout.bins_with(self.ordinary_members)

    @property
    def measured(self) -> Totals:
        """The totals, where they are known to be there."""
        assert self.totals is not None
        return self.totals

    @property
    def rare_members(self) -> Ints:
        """For categories, each group's cell of the rare and unseen ones. See `member_offsets`."""
        return self.layout.missing_members - 1

    @property
    def rare_bin_ids(self) -> Ints:
        """For categories, each group's row of the rare and unseen ones."""
        return self.layout.extra_bin_ids[:, 0]

    @property
    def is_enum(self) -> bool:
        return not self.has_ranges and self.categories.values.dtype == pl.Enum

    def places(self) -> Floats:
        """For each row of the layout, where its first entry stands in their order, or inf.

        An Enum's order is the declared one.
        """
        layout = self.layout
        order = np.arange(float(layout.offsets[-1]))
        if self.is_enum:
            order = to_floats(self.categories.values.to_physical())
        places = np.full(layout.bin_offsets[-1], np.inf)
        np.minimum.at(places, layout.entry_bin_ids, order)
        return places

    def in_order(self) -> Flags:
        """For each group, whether its bins are ranges, or stretches of an Enum's own order."""
        layout = self.layout
        if not self.is_enum:
            return np.full(layout.groups, self.has_ranges)
        codes = self.categories.values.to_physical().to_numpy()
        bin_ids = layout.entry_bin_ids[np.lexsort((codes, group_ids_of(layout.offsets)))]
        stretches = np.bincount(
            bin_ids[np.diff(bin_ids, prepend=-1) != 0], minlength=layout.bin_offsets[-1]
        )
        return reduce_groups(np.maximum, stretches, layout.bin_offsets) <= 1

    @cached
    def shown_order(self) -> Ints:
        """The layout's rows by bin, or for an Enum in its own order if they follow that."""
        bin_ids = np.arange(self.layout.bin_offsets[-1])
        if self.is_enum:
            places = self.places()
            held = np.flatnonzero(
                (places < np.inf) & self.in_order().repeat(self.layout.bin_counts)
            )
            bin_ids[held] = held[np.lexsort((places[held], self.layout.locate(held)[0]))]
        return bin_ids

    @property
    def by_member(self) -> "ColumnModel":
        """The model in which each member is a bin of its own, so its bin ids number the members."""
        return ColumnModel(self.dtype, self.matcher, self.layout.apart(), self.missing, self.fitted)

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


@dataclass(frozen=True, eq=False)
class FrameModel:
    columns: dict[str, ColumnModel]
    segments: Segments | None = None

    @property
    def by(self) -> list[str]:
        return [] if self.segments is None else self.segments.keys.columns

    def column(self, name: str) -> ColumnModel:
        if name not in self.columns:
            raise KeyError(f"the Binner has no column {name!r}{hint(name, self.columns)}")
        return self.columns[name]

    def only(self, names: list[str]) -> Self:
        return replace(self, columns={name: self.column(name) for name in names})

    def select(self, columns: Iterable[Columns], argument: str) -> Self:
        schema = pl.Schema({name: model.dtype for name, model in self.columns.items()})
        names = [name for each in columns for name in expand(schema, each, argument, (), "Binner")]
        if not names:
            raise ValueError(f"`{argument}` matches none of the Binner's columns")
        return self.only(names)

    @property
    def member_count(self) -> int:
        """The ranges, categories and side bins of all columns and segments."""
        return sum(int(each.layout.member_offsets[-1]) for each in self.columns.values())

    def without_weights(self) -> Self:
        def unweighted(column: ColumnModel) -> ColumnModel:
            return replace(
                column, weights=None, monitor=column.monitor and unweighted(column.monitor)
            )

        return replace(
            self, columns={name: unweighted(each) for name, each in self.columns.items()}
        )

    def union(self, other: Self) -> Self:
        """The columns of both. Bins without segments then hold in every segment."""
        segments = self.segments or other.segments
        if segments is None:
            return replace(self, columns=self.columns | other.columns)
        columns: dict[str, ColumnModel] = {}
        for side in (self, other):
            if side.segments is not None:
                segments.check_same(side.segments)
                columns |= side.columns
                continue
            everywhere = np.zeros(segments.groups, np.int64)
            for name, column in side.columns.items():
                if name in segments.keys:
                    raise ValueError(f"{describe(name)} is in `by`, so it cannot be binned too")
                columns[name] = column.take(everywhere)
        return type(self)(columns, segments)

    def check(self, schema: pl.Schema, frame: pl.DataFrame | pl.LazyFrame | None) -> None:
        """Refuse a frame that lacks a fitted column or key, or holds another kind of data in it.

        Without the frame, types are left to be checked when its rows are read.
        """
        for name in (*self.columns, *self.by):
            if name not in schema:
                raise pl.exceptions.ColumnNotFoundError(
                    f"the frame lacks column {name!r}, which the Binner needs{hint(name, schema)}"
                )
            reader = self.columns.get(name, self.segments)
            assert reader is not None
            try:
                reader.check(name, schema[name])
            except TypeError:
                if frame is None:
                    continue
                first_value = frame.lazy().select(name).drop_nulls().head(1)
                if not first_value.collect(engine="streaming").is_empty():
                    raise
