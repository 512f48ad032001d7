"""LightGBM's feature binning for Polars. Importing it registers the `.lgbin` namespaces."""

from polars_lgbin import namespaces as namespaces
from polars_lgbin.api import bin, fit, transform
from polars_lgbin.binner import Binner
from polars_lgbin.boosters.booster_bins import booster_splits
from polars_lgbin.column_bins import CategoryBins, NumberBins
from polars_lgbin.counts import exact_sums  # noqa: F401  `warm_up` must know its kernel.
from polars_lgbin.expressions.category_exprs import cat_bins, cat_dicts, cat_splits, encode
from polars_lgbin.expressions.number_exprs import bucketize, fit_bounds
from polars_lgbin.fitting.from_counts import greedy_find_bin
from polars_lgbin.lightgbm_params import fit_like_lightgbm
from polars_lgbin.options import LightGBM
from polars_lgbin.rules import merge_search  # noqa: F401  `warm_up` must know its kernel.
from polars_lgbin.runtime.jit import warm_up

__all__ = [
    "Binner",
    "CategoryBins",
    "LightGBM",
    "NumberBins",
    "bin",
    "booster_splits",
    "bucketize",
    "cat_bins",
    "cat_dicts",
    "cat_splits",
    "encode",
    "fit",
    "fit_bounds",
    "fit_like_lightgbm",
    "greedy_find_bin",
    "transform",
    "warm_up",
]
