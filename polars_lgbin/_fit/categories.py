"""Count a column's categories, and choose those that get a bin.

Here a *tally* is a DataFrame of `group`, `category`, `weight` and `rows`, with a null category for
the missing rows. The tallies of a column's batches add up to the tally of all its rows.
"""

from dataclasses import replace
from typing import Literal

import numpy as np
import polars as pl

from polars_lgbin._bins.categories import Categories
from polars_lgbin._core.arrays import (
    Flags,
    Floats,
    Indices,
    Ints,
    group_ids_of,
    offsets_after,
    ranks_of,
    reduce_groups,
    sizes_of,
)
from polars_lgbin._core.dtypes import errors_about, is_text
from polars_lgbin._core.lookup import Lookup
from polars_lgbin._core.series import with_one_zero
from polars_lgbin._fit.plan import CategoryRecipe, KeptCategories
from polars_lgbin._fit.rows import prepare_rows, take_sample
from polars_lgbin._greedy.weights import WeightRounding, make_exact
from polars_lgbin.options import CategoryRule

_TEXTS_TRIED = 1000
# Such as $67,349, (1 250,50 €), R$ 12 or 7.5%.
_FORMATTED_NUMBER = r"^[(+-]*([A-Z]{0,3}\p{Sc})?[ +-]*\d[\d.,'\s]*[%\p{Sc}]?\)?$"


def tally_categories(
    column: pl.Series, group_ids: Indices | None, weights: Floats | None
) -> pl.DataFrame:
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
    column: pl.Series, group_ids: Indices | None, recipe: CategoryRecipe
) -> list[pl.DataFrame]:
    """A tally, with no weight, of each group's lowest category. Most fits need none.

    LightGBM can count missing rows as code 0, which is that category even if its sample leaves it
    out.
    """
    lightgbm = recipe.rule.lightgbm
    if lightgbm is None or lightgbm.separates_missing or _is_its_own_code(column.dtype):
        return []
    every = tally_categories(column, group_ids, None).drop_nulls().sort("category")
    if recipe.specials is not None:
        every = every.filter(~pl.col("category").is_in(recipe.specials.implode()))
    return [every.unique("group", keep="first").with_columns(weight=0.0)]


def fit_categories(
    column: pl.Series, offsets: Ints, recipe: CategoryRecipe, weight_column: pl.Series | None = None
) -> KeptCategories:
    """Choose each group's categories, from a column in memory."""
    groups = len(offsets) - 1

    def group_ids() -> Indices | None:
        return None if groups == 1 else group_ids_of(offsets)

    column, weights, *_ = prepare_rows(recipe, column, weight_column)
    firsts = first_codes(column, group_ids(), recipe)
    rounding = None
    if weights is None:
        column, offsets = take_sample(column, offsets, recipe.rule.lightgbm)
    else:
        weights, rounding = make_exact(weights, offsets)
    with errors_about(column.name):
        return choose(
            pl.concat([tally_categories(column, group_ids(), weights), *firsts]),
            groups,
            recipe,
            rounding,
        )


def choose(
    counted: pl.DataFrame,
    groups: int,
    recipe: CategoryRecipe,
    rounding: WeightRounding | None = None,
) -> KeptCategories:
    """Choose each group's categories, from a tally.

    Special ones skip the ranking, and come last.
    """
    row_weights = np.ones(groups) if rounding is None else rounding.row_weights
    if recipe.specials is None:
        chosen = _rank(counted, row_weights, recipe.rule)
    else:
        chosen = _rank_beside(recipe.specials, counted, row_weights, recipe.rule)
    if rounding is not None:
        lightest = reduce_groups(np.minimum, chosen.rows, chosen.categories.offsets)
        rounding.check(lightest * row_weights, False)
    return chosen


def _rank_beside(
    specials: pl.Series, counted: pl.DataFrame, row_weights: Floats, rule: CategoryRule
) -> KeptCategories:
    groups = len(row_weights)
    ranks = Lookup(specials).positions(counted["category"])
    is_special = ranks < len(specials)
    chosen = _rank(counted.filter(~is_special), row_weights, rule)
    ranked, rows = chosen.categories, chosen.rows
    special_rows = np.zeros((groups, len(specials)))
    special = counted.filter(is_special)
    places = special["group"].to_numpy(), ranks[is_special]
    np.add.at(special_rows, places, special["weight"].to_numpy())
    ends = ranked.offsets[1:].repeat(len(specials))
    at = np.insert(
        np.arange(len(rows)), ends, np.tile(len(rows) + np.arange(len(specials)), groups)
    )
    categories = replace(
        ranked,
        values=pl.concat([ranked.values, specials]).gather(at),
        offsets=ranked.offsets + len(specials) * np.arange(groups + 1),
        specials=specials,
    )
    rows = np.insert(rows, ends, (special_rows / row_weights[:, None]).ravel())
    return chosen._replace(categories=categories, rows=rows)


def _rank(counted: pl.DataFrame, row_weights: Floats, rule: CategoryRule) -> KeptCategories:
    """Order each group's categories by weight, and keep those that the rule allows."""
    dtype = counted.schema["category"]
    if rule.lightgbm and dtype != pl.Null:
        counted = _as_lightgbm_sees(counted, rule.lightgbm.separates_missing)
    has_missing = np.zeros(len(row_weights), np.bool_)
    if counted["category"].has_nulls():
        has_missing[counted.filter(pl.col("category").is_null())["group"].to_numpy()] = True
        counted = counted.drop_nulls()
    total, every = counted["weight"].to_numpy().sum(), counted

    counted = counted.filter(
        frequent(counted["weight"].to_numpy(), counted["group"].to_numpy(), rule)
    )
    counted = counted.sort("group", "weight", "category", descending=[False, True, False])
    group_ids = counted["group"].to_numpy()
    offsets = group_ids.searchsorted(np.arange(len(row_weights) + 1))
    rows = counted["weight"].to_numpy() / row_weights[group_ids]
    kept = leading(rows, offsets, has_missing, rule)
    values = with_one_zero(counted["category"].filter(kept))
    rare_share = 1 - counted["weight"].to_numpy()[kept].sum() / total if total else 0.0
    categories = Categories(values, offsets_after(kept, offsets), None, rule.max_cat_to_onehot)
    is_mostly_rare = bool(rare_share > 0.5) and not rule.lightgbm
    holds_numbers = _kind_of_numbers(every) if is_mostly_rare else None
    return KeptCategories(categories, rows[kept], rare_share, is_mostly_rare, holds_numbers)


def _kind_of_numbers(counted: pl.DataFrame) -> Literal["plain", "formatted"] | None:
    """Whether the texts are mostly numbers, as when blanks or symbols have misled a CSV reader."""
    if not is_text(counted.schema["category"]):
        return None
    texts = counted["category"].head(_TEXTS_TRIED).cast(pl.String).str.strip_chars()
    plain = texts.cast(pl.Float64, strict=False).is_not_null()
    formatted = texts.str.contains(_FORMATTED_NUMBER) & ~plain
    if 2 * (plain | formatted).sum() <= len(texts):
        return None
    return "formatted" if formatted.any() else "plain"


def _is_its_own_code(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype == pl.Boolean


def _as_lightgbm_sees(counted: pl.DataFrame, separates_missing: bool) -> pl.DataFrame:
    """Make negative codes missing, and unless `separates_missing`, count missing rows as code 0."""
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


def frequent(counts: Floats, group_ids: Indices, rule: CategoryRule) -> Flags:
    """Mark the categories that pass `min_frequency`. They need not be ranked yet."""
    if rule.lightgbm:
        return np.ones(len(counts), np.bool_)
    exempt = np.bincount(group_ids) < rule.max_cat_to_onehot
    # Not `counts >= min_frequency * total`: 0.07 * 100 is a little over 7.
    shares = counts / np.bincount(group_ids, counts)[group_ids]
    # Fractional weights were rounded, which must not cost a category at exactly the limit its bin.
    shares *= np.where(counts % 1, 1 + 1e-7, 1)
    return (shares >= rule.min_frequency) | exempt[group_ids]


def leading(rows: Floats, offsets: Ints, has_missing: Flags, rule: CategoryRule) -> Flags:
    """Mark the ranked, frequent categories that `max_bin` or LightGBM's 99% rule keeps."""
    ranks = ranks_of(offsets)
    if rule.max_bin is None:
        return np.ones(len(rows), np.bool_)
    if not rule.lightgbm:
        return ranks < rule.max_bin - 1
    group_ids = group_ids_of(offsets)
    totals = reduce_groups(np.add, rows, offsets)
    wanted = np.floor((totals.astype(np.float32) * np.float32(0.99)).astype(np.float64) + 0.5)
    covered = rows.cumsum() - rows
    covered -= covered[offsets[group_ids]]
    bins = np.minimum(rule.max_bin, sizes_of(offsets) + has_missing)
    has_space = (covered < wanted[group_ids]) | (ranks + 1 < bins[group_ids])
    return has_space & ((rows >= rule.min_data_in_bin) | (ranks < 2)) & (totals[group_ids] > 0)
