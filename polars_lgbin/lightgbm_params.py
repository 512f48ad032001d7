"""Fit from a LightGBM parameter dict."""

import re
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl

from polars_lgbin.api import fit
from polars_lgbin.binner import Binner
from polars_lgbin.columns.kinds import is_text
from polars_lgbin.columns.names import Columns, expand, listed
from polars_lgbin.export.forced_bins import read_forced_bins
from polars_lgbin.model.frame_model import check_frame
from polars_lgbin.options import LightGBM, Missing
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
_INTEGER = re.compile("[+-]?[0-9]+")
_FLAGS = {"true": True, "+": True, "false": False, "-": False}


def fit_like_lightgbm(
    frame: pl.DataFrame | pl.LazyFrame,
    params: Mapping[str, Any],
    categorical: Columns | int | Iterable[str | int] | None = None,
    *,
    missing: Missing = "auto",
) -> Binner:
    """The bins that `lightgbm.Dataset(frame, params=params)` makes.

    Every column is a feature, in order. Parameters that do not touch binning are ignored.
    `categorical` is the Dataset's `categorical_feature`: names or positions, which replace those in
    `params` unless there are none. With `missing="null"`, missing values stay null, so that a
    model trained on the bins can still send them either way.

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

    def given(**parsers: Callable[[str], Any]) -> dict[str, Any]:
        found = {}
        for name, parse in parsers.items():
            keys = [key for key in (name, *_ALIASES.get(name, ())) if params.get(key) is not None]
            if keys and (text := _text(params[keys[0]])):
                try:
                    found[name] = parse(text)
                except ValueError as error:
                    raise ValueError(
                        f"the parameter `{keys[0]}` cannot be {params[keys[0]]!r}: {error}"
                    ) from None
        return found

    def listed_features(text: str) -> list[str | int]:
        """LightGBM takes only positions here. Names are safe to allow, as it refuses them."""
        if text.startswith("name:"):
            return [*_items(text.removeprefix("name:"))]
        return [
            item if item in schema and not _INTEGER.fullmatch(item) else _integer(item)
            for item in _items("" if text == "auto" else text)
        ]

    extra = given(
        seed=_integer,
        # In a list, LightGBM drops a number's fraction.
        max_bin_by_feature=lambda text: [_integer(item.split(".")[0]) for item in _items(text)],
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
    chosen = [] if isinstance(categorical, str) and categorical == "auto" else listed(categorical)
    chosen = chosen or given(categorical_feature=listed_features).get("categorical_feature", [])
    # LightGBM passes over a position that no column has, such as -1.
    categories = expand(
        schema,
        [
            features[int(item)] if _is_position(item) else item
            for item in chosen
            if not _is_position(item) or item in range(len(features))
        ],
        "categorical",
    )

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
        missing=missing,
        **options,
    )


def _is_position(item: Any) -> bool:
    return isinstance(item, Integral) and not isinstance(item, bool)


def _text(value: Any) -> str:
    """LightGBM reads every parameter from its text, so "63" and [63] will do, and 63.0 will not."""
    is_list = isinstance(value, list | tuple | set | range) or np.ndim(value) == 1
    return (",".join(map(str, value)) if is_list else str(value)).rstrip().strip("'\"")


def _integer(text: str) -> int:
    if not _INTEGER.fullmatch(text):
        has_space = text != text.lstrip()
        raise ValueError(
            "LightGBM stops reading at a space" if has_space else f"{text!r} is not an integer"
        )
    return int(text)


def _flag(text: str) -> bool:
    if text.lower() not in _FLAGS:
        raise ValueError("it is neither true nor false")
    return _FLAGS[text.lower()]


def _items(text: str) -> list[str]:
    return [item for item in text.split(",") if item]
