"""One column's fitted bins, for all segments: immutable, plain data."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import polars as pl

from polars_lgbin.apply.categories import Encoder
from polars_lgbin.apply.labels import to_enum
from polars_lgbin.apply.numbers import Bucketizer
from polars_lgbin.columns.floats import as_stored, null_unless
from polars_lgbin.columns.kinds import check_comparable, check_number_column
from polars_lgbin.columns.lists import nest
from polars_lgbin.fitting.category_fit import Categories
from polars_lgbin.options import IndexType, Missing, Output, Presentation
from polars_lgbin.rules.bounds import Bounds
from polars_lgbin.runtime.arrays import Indices, group_ids_of, ranks_of, sizes_of
from polars_lgbin.runtime.caching import cached


@dataclass(frozen=True, eq=False, repr=False)
class ColumnBins(ABC):
    dtype: pl.DataType
    """The column's type when it was fitted."""
    missing: Missing
    _cache: dict[Any, Any] = field(default_factory=dict, init=False)

    @property
    def labels(self) -> list[str]:
        """Each bin's label, in the order of the bins."""
        return self.shown("label").to_list()

    @abstractmethod
    def only(self, group: int) -> Self: ...

    @abstractmethod
    def listed(self) -> pl.Series:
        """A list of bounds or categories for each group."""

    @abstractmethod
    def _describe(self) -> pl.DataFrame: ...

    @cached
    def slots(self) -> pl.DataFrame:
        """The `label` of every group's every bin, and what else describes it."""
        return self._describe()

    @cached
    def never_null(self) -> Self:
        """These bins, with one for the missing rows that would otherwise be null."""
        return replace(self, missing="bin") if (self.applier().missing_bins < 0).any() else self

    @abstractmethod
    def _make_applier(
        self, presentation: Presentation, dtype: pl.DataType
    ) -> Bucketizer | Encoder: ...

    def applier(
        self, index_type: IndexType = pl.UInt32, dtype: pl.DataType | None = None
    ) -> Bucketizer | Encoder:
        """What bins a column of type `dtype`."""
        key = index_type, str(dtype) if dtype is not None and dtype.is_float() else None
        if key not in self._cache:
            presentation = Presentation(self.missing, "index", index_type)
            self._cache[key] = self._make_applier(presentation, dtype or pl.Float64())
        return self._cache[key]

    def check(self, name: str, dtype: pl.DataType) -> None:
        check_comparable(name, dtype, self.dtype, "its bins")

    def shown(
        self, output: Output, index_type: IndexType = pl.UInt32, as_enum: bool = False
    ) -> pl.Series:
        """The label or interval of every group's every bin."""
        key = output, index_type, as_enum
        if key not in self._cache:
            slots = self.slots
            if output == "label":
                shown = to_enum(slots["label"]) if as_enum else slots["label"]
            else:
                bins = pl.Series("bin", ranks_of(self.applier().slot_offsets))
                shown = pl.DataFrame([bins.cast(index_type), *slots.drop("label")]).to_struct()
            self._cache[key] = shown
        return self._cache[key]

    def apply(
        self, column: pl.Series, group_ids: Indices | None, output: Output, index_type: IndexType
    ) -> pl.Series:
        """`group_ids` is each row's group, where there are segments."""
        self.check(column.name, column.dtype)
        applier = self.applier(index_type if output == "index" else pl.UInt32, column.dtype)
        bins = applier.indices(column, group_ids=group_ids)
        if output == "index":
            return bins
        if group_ids is not None:
            bins = bins + pl.Series(applier.slot_offsets[group_ids])
        shown = self.shown(output, index_type, group_ids is None).gather(bins).alias(column.name)
        return null_unless(shown, bins.is_not_null()) if bins.has_nulls() else shown


@dataclass(frozen=True, eq=False, repr=False)
class NumberBins(ColumnBins):
    """The bins of a numeric or temporal column."""

    fitted: Bounds
    special_values: tuple[float, ...] = ()

    @property
    def bounds(self) -> list[float]:
        """Upper bounds, ending in `inf`, and then NaN where LightGBM has a missing bin."""
        return self.fitted.listed()[0].tolist()

    def __repr__(self) -> str:
        return f"NumberBins(bounds={_shortened(self.bounds)})"

    def only(self, group: int) -> Self:
        return replace(self, fitted=self.fitted.only(group))

    def listed(self) -> pl.Series:
        bounds, offsets = self.fitted.listed()
        return nest(pl.Series(bounds), offsets)

    def check(self, name: str, dtype: pl.DataType) -> None:
        super().check(name, dtype)
        check_number_column(name, dtype)

    def _describe(self) -> pl.DataFrame:
        bucketizer = self._make_applier(Presentation(self.missing), pl.Float64())
        return pl.DataFrame([bucketizer.labels(self.dtype).alias("label"), *bucketizer.sides()])

    def _make_applier(self, presentation: Presentation, dtype: pl.DataType) -> Bucketizer:
        return Bucketizer(self.fitted, presentation, as_stored(self.special_values, dtype))


@dataclass(frozen=True, eq=False, repr=False)
class CategoryBins(ColumnBins):
    """The bins of a categorical column. Bin 0 takes rare and unseen categories."""

    fitted: Categories
    max_cat_to_onehot: int = 4

    @property
    def categories(self) -> list[Any]:
        """The kept categories, in the order of their bins."""
        return self.fitted.as_python()

    @property
    def category_to_bin(self) -> dict[Any, int]:
        return {category: bin for bin, category in self.bin_to_category.items()}

    @property
    def bin_to_category(self) -> dict[int, Any]:
        return dict(enumerate(self.categories, start=1))

    @property
    def one_hot(self) -> bool:
        """Whether there are so few categories that a split tries each against the rest."""
        return len(self.fitted.values) < self.max_cat_to_onehot

    def one_vs_rest(self) -> list[tuple[Any, list[Any]]]:
        """Each category, with the others."""
        kept = self.categories
        return [(category, kept[:at] + kept[at + 1 :]) for at, category in enumerate(kept)]

    def __repr__(self) -> str:
        return f"CategoryBins(categories={_shortened(self.fitted.values.to_list())})"

    def only(self, group: int) -> Self:
        return replace(self, fitted=self.fitted.only(group))

    def listed(self) -> pl.Series:
        return nest(self.fitted.values, self.fitted.offsets)

    def _describe(self) -> pl.DataFrame:
        values, offsets = self.fitted.values, self.applier().slot_offsets
        group_ids, bins = group_ids_of(offsets), ranks_of(offsets)
        kept = (bins > 0) & (bins <= sizes_of(self.fitted.offsets)[group_ids])
        at = np.where(kept, self.fitted.offsets[group_ids] + bins - 1, len(values) + (bins > 0))
        is_duration = isinstance(values.dtype, pl.Duration)
        text = values.dt.to_string("polars") if is_duration else values.cast(pl.String)
        extras = pl.Series(["(other)", "(missing)"])
        while extras.is_in(text.implode()).any():
            extras = "(" + extras + ")"
        labels, categories = pl.concat([text, extras]), pl.concat([values, values.clear(2)])
        return pl.DataFrame({"label": labels.gather(at), "category": categories.gather(at)})

    def _make_applier(self, presentation: Presentation, dtype: pl.DataType) -> Encoder:
        return Encoder(self.fitted, presentation)


def _shortened(items: list[Any]) -> str:
    shown = (
        [*map(repr, items[:4]), "...", *map(repr, items[-2:])]
        if len(items) > 8
        else map(repr, items)
    )
    return f"[{', '.join(shown)}]"
