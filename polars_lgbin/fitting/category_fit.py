"""Count a column's categories and choose those that get a bin.

A *tally* is a DataFrame of `group`, `category`, `weight` and `rows`, with null for missing.
Tallies of parts of a column add up to the tally of the whole.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from polars_lgbin.columns.floats import to_floats, with_one_zero
from polars_lgbin.columns.inputs import read_weights
from polars_lgbin.columns.kinds import describe, is_number, is_text
from polars_lgbin.counts.weights import make_exact
from polars_lgbin.fitting.number_fit import take_sample
from polars_lgbin.options import INT32_MAX, CategoryRule
from polars_lgbin.rules.ranking import frequent, leading
from polars_lgbin.runtime.arrays import (
    Floats,
    Indices,
    Ints,
    group_ids_of,
    offsets_after,
    offsets_of,
    ranks_of,
    sizes_of,
)


@dataclass(frozen=True, eq=False)
class Categories:
    """The kept categories of many groups."""

    values: pl.Series
    bins: Ints
    offsets: Ints

    @classmethod
    def ranked(cls, values: pl.Series, offsets: Ints) -> Self:
        return cls(values, ranks_of(offsets) + 1, offsets)

    @classmethod
    def concat(cls, parts: list[Self]) -> Self:
        return cls(
            pl.concat([part.values for part in parts]),
            np.concatenate([part.bins for part in parts]),
            offsets_of(np.concatenate([sizes_of(part.offsets) for part in parts])),
        )

    @property
    def groups(self) -> int:
        return len(self.offsets) - 1

    def as_python(self) -> list[Any]:
        dtype = self.values.dtype
        in_nanoseconds = dtype == pl.Time or getattr(dtype, "time_unit", None) == "ns"
        if in_nanoseconds and (self.values.to_physical() % 1000 != 0).any():
            raise ValueError(
                "Python's times cannot hold these categories' nanoseconds; keep them in Polars"
            )
        return self.values.to_list()

    def only(self, group: int) -> Self:
        start, stop = self.offsets[group : group + 2].tolist()
        return type(self)(
            self.values[start:stop], self.bins[start:stop], np.array([0, stop - start])
        )


class Chosen(NamedTuple):
    categories: Categories
    rows: Floats
    """Of each kept category."""
    rare_share: float
    """Of all rows that are not missing, those in bin 0."""


def check_category_column(name: str, dtype: pl.DataType) -> None:
    if not (is_text(dtype) or is_number(dtype)):
        raise TypeError(f"{describe(name)} has type {dtype}, which cannot be a category")


def nan_to_null(column: pl.Series) -> pl.Series:
    return column.fill_nan(None) if column.dtype.is_float() else column


def read_categories(column: pl.Series, rule: CategoryRule) -> pl.Series:
    """The column with null for whatever is missing, once it is known to suit the rule."""
    check_category_column(column.name, column.dtype)
    column = nan_to_null(column)
    if rule.lightgbm and column.dtype.is_numeric():
        codes = to_floats(column)
        bad = (codes > INT32_MAX) | ((np.floor(codes) != codes) & (codes > -1))
        if bad.any():
            raise ValueError(
                f"{describe(column.name)} holds {column[int(bad.argmax())]}, but LightGBM's"
                f" categories are whole numbers up to {INT32_MAX:,}; cast it to String"
            )
    return column


def tally(column: pl.Series, group_ids: Indices | None, weights: Floats | None) -> pl.DataFrame:
    rows = pl.DataFrame({"category": column})
    if group_ids is not None:
        rows = rows.with_columns(group=pl.Series(group_ids))
    keys = rows.columns
    weight = pl.len()
    if weights is not None:
        rows = rows.with_columns(weight=pl.Series(weights)).filter(pl.col("weight") > 0)
        weight = pl.col("weight").sum()
    counted = rows.group_by(keys).agg(weight=weight, rows=pl.len())
    group = pl.lit(0, pl.UInt32) if group_ids is None else pl.col("group")
    return counted.select(
        group.alias("group"), "category", pl.col("weight", "rows").cast(pl.Float64)
    )


def add_tallies(tallies: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(tallies).group_by("group", "category").sum()


def first_codes(
    column: pl.Series, group_ids: Indices | None, rule: CategoryRule
) -> list[pl.DataFrame]:
    """A weightless tally of each group's first category, where missing rows will count as it.

    LightGBM's sample may leave that category out.
    """
    if rule.lightgbm is None or rule.lightgbm.separates_missing or _is_its_own_code(column.dtype):
        return []
    every = tally(column, group_ids, None).drop_nulls().sort("category")
    return [every.unique("group", keep="first").with_columns(weight=0.0)]


def category_weights(column: pl.Series, weights: Floats, rule: CategoryRule) -> Floats:
    """Each row's weight, and 0 for the rows that take no part in the fit."""
    return weights if rule.lightgbm else weights * column.is_not_null().to_numpy()


def fit_categories(
    column: pl.Series, offsets: Ints, rule: CategoryRule, weights: pl.Series | None = None
) -> Chosen:
    """Each group's kept categories."""
    groups = len(offsets) - 1

    def group_ids() -> Indices | None:
        return None if groups == 1 else group_ids_of(offsets)

    column = read_categories(column, rule)
    firsts = first_codes(column, group_ids(), rule)
    exact, units = None, np.ones(groups)
    if weights is None:
        column, offsets = take_sample(column, offsets, rule.lightgbm)
    else:
        given = category_weights(column, read_weights(weights, column.name), rule)
        exact, units = make_exact(given, offsets)
    return choose(pl.concat([tally(column, group_ids(), exact), *firsts]), units, rule)


def choose(counted: pl.DataFrame, units: Floats, rule: CategoryRule) -> Chosen:
    """Each group's kept categories, from a tally."""
    dtype = counted.schema["category"]
    if rule.lightgbm and dtype != pl.Null:
        counted = _as_lightgbm_sees(counted, rule.lightgbm.separates_missing)
    has_missing = np.zeros(len(units), np.bool_)
    if counted["category"].has_nulls():
        has_missing[counted.filter(pl.col("category").is_null())["group"].to_numpy()] = True
        counted = counted.drop_nulls()
    total = counted["weight"].to_numpy().sum()

    counted = counted.filter(
        frequent(counted["weight"].to_numpy(), counted["group"].to_numpy(), rule)
    )
    counted = counted.sort("group", "weight", "category", descending=[False, True, False])
    group_ids = counted["group"].to_numpy()
    offsets = group_ids.searchsorted(np.arange(len(units) + 1))
    rows = counted["weight"].to_numpy() / units[group_ids]
    kept = leading(rows, offsets, has_missing, rule)
    values = with_one_zero(counted["category"].filter(kept))
    rare_share = 1 - counted["weight"].to_numpy()[kept].sum() / total if total else 0.0
    return Chosen(Categories.ranked(values, offsets_after(kept, offsets)), rows[kept], rare_share)


def _is_its_own_code(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype == pl.Boolean


def _as_lightgbm_sees(counted: pl.DataFrame, separates_missing: bool) -> pl.DataFrame:
    """Negative codes are missing, and missing rows may count as code 0."""
    category, weight = pl.col("category"), pl.col("weight")
    dtype = counted.schema["category"]
    if _is_its_own_code(dtype):
        zero = pl.lit(0).cast(dtype)
    elif isinstance(dtype, pl.Enum):
        zero = pl.lit(dtype.categories.head(1).cast(dtype)).first()
    else:
        zero = category.sort(nulls_last=True).first().over("group")
    if not separates_missing:
        counted = counted.with_columns(category.fill_null(zero))
    counted = counted.filter(weight > 0)
    if dtype.is_numeric():
        both_signs = counted.filter(((category < 0).any() & (category > 0).any()).over("group"))
        counted = pl.concat(
            [
                counted.with_columns(pl.when(category >= 0).then(category)),
                both_signs.with_columns(category=zero, weight=0.0),
            ]
        )
    return add_tallies([counted])
