"""Read LightGBM's parameters as it does, and read and write its file of forced bins."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from polars_lgbin._bins.model import FrameModel
from polars_lgbin._core.dtypes import is_text
from polars_lgbin._core.files import write_safely
from polars_lgbin._core.inputs import expand, listed
from polars_lgbin._greedy.lightgbm import data_seed_from
from polars_lgbin.options import ZERO, LightGBM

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

# Two bounds around zero, the final inf, and a bin for missing values.
_LIGHTGBMS_OWN_BINS = 4


def fit_options(schema: pl.Schema, params: Mapping[str, Any], categorical: Any) -> dict[str, Any]:
    """The options of `fit` that bin as LightGBM does under `params`."""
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
    return options | {"method": LightGBM(**method), "categorical": categories, "settings": settings}


def _is_position(item: Any) -> bool:
    return isinstance(item, Integral) and not isinstance(item, bool)


def _text(value: Any) -> str:
    """A parameter as the text that LightGBM parses.

    So "63" and [63] are integers, and 63.0 is not.
    """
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


def write_forced_bins(model: FrameModel, path: str | Path, features: Sequence[str]) -> int:
    """Write the numeric columns' bounds. Return the `max_bin` that keeps them all."""
    if model.segments:
        raise ValueError("LightGBM has one set of bins; pick a segment with `Binner.segment`")
    if isinstance(features, str):
        raise TypeError("`features` must be a list of names")
    if not any(name in model.columns for name in features):
        raise ValueError("`features` names none of the Binner's columns")
    _check_path(path)
    entries, most = [], 0
    for feature, name in enumerate(features):
        column = model.columns.get(name)
        if column is not None and column.has_ranges:
            uppers = column.ranges.thresholds(column.dtype)  # LightGBM closes bins on the right.
            kept = uppers[np.isfinite(uppers) & (np.abs(uppers) > ZERO)]
            entries.append({"feature": feature, "bin_upper_bound": kept.tolist()})
            most = max(most, len(kept))
    write_safely(path, json.dumps(entries, indent=2) + "\n")
    return most + _LIGHTGBMS_OWN_BINS


def read_forced_bins(path: str | Path, features: Sequence[str]) -> dict[str, list[float]]:
    _check_path(path)
    forced: dict[str, list[float]] = {}
    try:
        for entry in json.loads(Path(path).read_bytes()):
            if entry["feature"] not in range(len(features)):
                raise ValueError(f"there is no feature {entry['feature']!r} among {len(features)}")
            forced.setdefault(features[entry["feature"]], []).extend(entry["bin_upper_bound"])
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"`forcedbins_filename` {path} cannot be used: {error!r}") from None
    return forced


def _check_path(path: str | Path) -> None:
    """Refuse a path that LightGBM would misread in its one text of `key=value` parameters."""
    if found := re.search(r"""[\s=]|^['"]|['"]$""", str(path), re.ASCII):
        raise ValueError(
            f"LightGBM would ignore the forced bins at {str(path)!r}, as it cannot read the"
            f" {found[0]!r} in that path; use another path, or a relative one"
        )
