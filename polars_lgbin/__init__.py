"""LightGBM's feature binning for Polars. Importing it registers the `.lgbin` namespaces."""

from polars_lgbin import namespaces as namespaces
from polars_lgbin.expressions.categories import cat_bins, cat_dicts, cat_splits, encode
from polars_lgbin.expressions.numbers import bin, bucketize, fit_bounds
from polars_lgbin.options import LightGBM
from polars_lgbin.rules.bare import greedy_find_bin

__all__ = [
    "LightGBM",
    "bin",
    "bucketize",
    "cat_bins",
    "cat_dicts",
    "cat_splits",
    "encode",
    "fit_bounds",
    "greedy_find_bin",
]
