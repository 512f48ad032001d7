"""Fit from a LightGBM parameter dict."""

from collections.abc import Callable, Mapping
from typing import Any

import polars as pl

from polars_lgbin.api import fit
from polars_lgbin.binner import Binner
from polars_lgbin.columns.kinds import is_text
from polars_lgbin.columns.names import Columns, expand
from polars_lgbin.export.forced_bins import read_forced_bins
from polars_lgbin.model.frame_model import check_frame
from polars_lgbin.options import LightGBM
from polars_lgbin.rules.sample import data_seed_from

# LightGBM prefers the main name, then the shortest alias, then the first in the alphabet.
_ALIASES = {
    "max_bin": ("max_bins",),
    "bin_construct_sample_cnt": ("subsample_for_bin",),
    "data_random_seed": ("data_seed",),
    "seed": ("random_seed", "random_state"),
    "categorical_feature": (
        "cat_column",
        "cat_feature",
        "categorical_column",
        "categorical_features",
    ),
}


def fit_like_lightgbm(
    frame: pl.DataFrame | pl.LazyFrame,
    params: Mapping[str, Any],
    categorical: Columns | None = None,
) -> Binner:
    """The bins that `lightgbm.Dataset(frame, params=params)` makes.

    Every column is a feature, in order. Parameters that do not touch binning are ignored.

    Examples
    --------
    >>> df = pl.DataFrame({"x": [1, 2, 8, 9, None]})
    >>> fit_like_lightgbm(df, {"max_bins": 4, "min_data_in_bin": 2, "num_leaves": 7})["x"].bounds
    [1.0000000180025095e-35, 5.000000000000001, inf, nan]
    """
    schema = check_frame(frame).collect_schema()  # type: ignore[type-var]
    features = schema.names()
    if not isinstance(params, Mapping):
        raise TypeError(f"`params` must be a dict, not {type(params).__name__}")

    def given(**parsers: Callable[[Any], Any]) -> dict[str, Any]:
        found = {}
        for name, parse in parsers.items():
            for alias in (name, *_ALIASES.get(name, ())):
                if params.get(alias) is not None and name not in found:
                    try:
                        found[name] = parse(params[alias])
                    except (KeyError, IndexError, TypeError, ValueError):
                        raise ValueError(
                            f"the parameter `{alias}` cannot be {params[alias]!r}"
                        ) from None
        return found

    def named_features(value: Any) -> list[str]:
        if isinstance(value, str) and value.startswith("name:"):
            return _items(value.removeprefix("name:"))
        return [item if item in schema else features[_integer(item)] for item in _items(value)]

    extra = given(
        seed=_integer,
        categorical_feature=lambda value: [] if value == "auto" else named_features(value),
        max_bin_by_feature=lambda value: list(map(_integer, _items(value))),
        forcedbins_filename=str,
    )
    method: dict[str, Any] = (
        {"data_random_seed": data_seed_from(extra["seed"])} if "seed" in extra else {}
    )
    method |= given(
        bin_construct_sample_cnt=_integer,
        data_random_seed=_integer,
        use_missing=_flag,
        zero_as_missing=_flag,
    )
    categories = extra.get("categorical_feature", []) if categorical is None else categorical
    categories = expand(schema, categories, "categorical")

    settings: dict[str, dict[str, Any]] = {name: {} for name in features}
    if sizes := extra.get("max_bin_by_feature"):
        if len(sizes) != len(features):
            raise ValueError(
                f"`max_bin_by_feature` has {len(sizes)} values for {len(features)} columns"
            )
        for name, size in zip(features, sizes, strict=True):
            settings[name]["max_bin"] = size
    if path := extra.get("forcedbins_filename"):
        for name, bounds in read_forced_bins(path, features).items():
            if name not in categories and not is_text(schema[name]):
                settings[name]["forced_bounds"] = bounds
    options = given(max_bin=_integer, min_data_in_bin=_integer, max_cat_to_onehot=_integer)
    return fit(
        frame,
        features,
        method=LightGBM(**method),
        categorical=categories,
        settings=settings,
        **options,
    )


def _integer(value: Any) -> int:
    """LightGBM reads every parameter from its text, so "63" will do and 63.5 will not."""
    return int(str(value))


def _flag(value: Any) -> bool:
    return {"true": True, "+": True, "false": False, "-": False}[str(value).lower()]


def _items(value: Any) -> list[Any]:
    return (
        [item for item in str(value).split(",") if item]
        if isinstance(value, str | int)
        else list(value)
    )
