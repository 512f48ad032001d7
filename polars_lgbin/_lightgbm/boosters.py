"""The bins of a trained model: the fewest whose rows every split sends the same way."""

import reprlib
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from polars_lgbin._bins.categories import Categories
from polars_lgbin._bins.layout import Layout
from polars_lgbin._bins.model import ColumnModel, FrameModel
from polars_lgbin._bins.numbers import Numbers
from polars_lgbin._bins.ranges import Ranges
from polars_lgbin._bins.text import value_text
from polars_lgbin._core.arrays import Floats, one_group
from polars_lgbin._core.dtypes import errors_about
from polars_lgbin._core.inputs import Columns, as_ordered, check_name, expand, typed_series
from polars_lgbin._lightgbm.model_file import Booster, Feature, read_booster
from polars_lgbin.options import ZERO


def booster_model(
    model: Any, features: Sequence[str] | None, categorical: Columns | None
) -> FrameModel:
    booster = _renamed(read_booster(model), features)
    known = categories_of(booster, categorical, guess_text=True)
    columns = {}
    for feature in booster.features:
        is_number = not feature.is_categorical and feature.name not in known
        columns[feature.name] = (
            _ranges(feature) if is_number else _groups(feature, known.get(feature.name))
        )
    return FrameModel(columns)


def split_table(
    model: Any, features: Sequence[str] | None, categorical: Columns | None
) -> pl.DataFrame:
    booster = _renamed(read_booster(model), features)
    known, rows = categories_of(booster, categorical, guess_text=False), []
    for feature in booster.features:
        gains: dict[Any, list[float]] = defaultdict(list)
        for place, gain in zip(
            feature.code_sets or feature.thresholds.tolist(), feature.gains, strict=True
        ):
            gains[place].append(gain)
        texts = value_text(known[feature.name]).to_list() if feature.name in known else None
        for place in sorted(gains):
            bound, left = (None, place) if feature.is_categorical else (place, None)
            if texts is not None and bound is not None:
                bound, left = None, [code for code in range(len(texts)) if code <= place]
            shown = None if left is None else [texts[code] if texts else str(code) for code in left]
            rows.append((feature.name, bound, shown, len(gains[place]), sum(gains[place])))
    schema: Any = {
        "column": str,
        "bound": float,
        "categories": pl.List(pl.String),
        "splits": int,
        "gain": float,
    }
    return pl.DataFrame(rows, schema, orient="row")


def _renamed(booster: Booster, names: Sequence[str] | None) -> Booster:
    own = [feature.name for feature in booster.features]
    names = own if names is None else as_ordered(names, "`features` must be a list of names")
    for name in names:
        check_name(name)
    if len(names) != len(own) or len(set(names)) < len(names):
        raise ValueError(f"`features` must hold {len(own)} different names, one for each feature")
    features = [
        replace(each, name=name) for each, name in zip(booster.features, names, strict=True)
    ]
    return booster._replace(features=features)


def _ways(feature: Feature, values: Floats) -> list[Hashable]:
    """For each value, a key that is equal for values which every numeric split sends the same way.

    That is the number of thresholds below it. Zero and NaN can go where no other number does, and
    then get a key of their own.
    """
    thresholds = np.unique(feature.thresholds)
    ways: list[Hashable] = thresholds.searchsorted(values).tolist()
    for is_nan, rows in ((False, np.abs(values) <= ZERO), (True, np.isnan(values))):
        goes_left = feature.zero_goes_left(is_nan)
        passed = np.unique(feature.thresholds[~goes_left])
        is_plain = np.array_equal(goes_left, feature.thresholds > passed.max(initial=-np.inf))
        for at in np.flatnonzero(rows):
            ways[at] = len(passed) if is_plain else goes_left.tobytes()
    return ways


def _numbered(ways: list[Hashable]) -> list[int]:
    """Number the distinct keys in the order in which they first come."""
    numbers: dict[Hashable, int] = {}
    return [numbers.setdefault(way, len(numbers)) for way in ways]


def _ranges(feature: Feature) -> ColumnModel:
    """The bins of a numeric feature."""
    around_zero = [-ZERO, ZERO] * (
        feature.takes_zero_for_missing or bool((np.abs(feature.thresholds) <= ZERO).any())
    )
    uppers = np.unique([*feature.thresholds, *around_zero, np.inf])
    inside = np.where(uppers == -ZERO, np.nextafter(uppers, -np.inf), uppers)
    *bins, of_zero, of_missing = _numbered(_ways(feature, np.append(inside, [0, np.nan])))
    parts = np.diff(bins, append=-1) != 0
    # LightGBM takes -ZERO itself for zero, so where that is a bound it must be a special value too.
    edge = np.array([-ZERO] * bool((uppers[parts] == -ZERO).any()))
    bounds, specials = (
        Numbers(each, one_group(len(each)), np.ones(1, np.bool_)) for each in (uppers[parts], edge)
    )
    is_apart = of_missing not in bins
    extra_bins = np.array([[*[of_zero] * len(specials), of_missing]])
    layout = Layout.of(bounds.offsets, np.array(bins)[parts], extra_bins, np.array([is_apart]))
    ranges = Ranges(bounds, np.zeros(1, np.bool_), specials)
    return ColumnModel(
        pl.Float64(), ranges, layout, "auto" if is_apart else "lightgbm", fitted=False
    )


def _groups(feature: Feature, categories: pl.Series | None) -> ColumnModel:
    """The bins of a categorical feature.

    Bin 0 takes the missing rows, and all categories that go with them.
    """
    if feature.is_categorical:
        sets: dict[int, list[int]] = defaultdict(list)
        for number, left in enumerate(set(feature.code_sets)):
            for code in left:
                sets[code].append(number)
        codes = np.array(sorted(sets), np.int64)
        ways: list[Hashable] = [(), *(tuple(sets[code]) for code in codes)]
    else:  # An ordered `category` is split by its codes, as numbers.
        assert categories is not None
        codes = np.arange(len(categories))
        ways = _ways(feature, np.append([np.nan], codes))
    bins = np.array(_numbered(ways))[1:]
    order = bins.argsort(kind="stable")[np.count_nonzero(bins == 0) :]
    if categories is not None and codes.max(initial=-1) >= len(categories):
        raise ValueError(
            f"column {feature.name!r} has more codes than categories; check `categorical`"
        )
    values = pl.Series(codes[order]) if categories is None else categories.gather(codes[order])
    matcher = Categories(values, one_group(len(values)))
    return ColumnModel(values.dtype, matcher, matcher.layout("lightgbm", bins[order]), "lightgbm")


def categories_of(
    booster: Booster, named: Columns | None, *, guess_text: bool
) -> dict[str, pl.Series]:
    """Find the features that were pandas `category` columns, and return the categories of each.

    A model lists those categories, but not which features they belong to. `guess_text` allows a
    guess about text, as a Binner would later refuse a column of numbers. Nothing would show a wrong
    guess about numbers, so none is made.
    """
    names, lists = [feature.name for feature in booster.features], booster.category_lists
    if named is None:
        owners = [names[at] for at in _owners(booster, guess_text)]
    else:
        chosen = expand(dict.fromkeys(names, pl.Null()), named, "categorical", holder="model")
        owners = [name for name in names if name in chosen]
        if len(owners) != len(lists):
            raise ValueError(
                f"`categorical` must name the {len(lists)} pandas `category` column(s) that the"
                f" model was trained on, not {len(owners)}"
            )
    found = {}
    for name, categories in zip(owners, lists, strict=True):
        with errors_about(name):
            found[name] = typed_series(categories, "its categories")
    return found


def _owners(booster: Booster, guess_text: bool) -> tuple[int, ...]:
    """Match the lists of categories to features, in order.

    Refuse unless a single match scores best.
    """
    # For each number of lists: the best score so far, and up to two matches that reach it.
    best: list[tuple[int, list[tuple[int, ...]]]] = [(0, [()])]
    best += [(-1, []) for _ in booster.category_lists]
    for at, feature in enumerate(booster.features):
        for count, categories in reversed(list(enumerate(booster.category_lists))):
            (score, matches), fit = best[count], _fit(feature, categories, guess_text)
            if fit is not None and matches and score + fit >= best[count + 1][0]:
                rivals = best[count + 1][1] if score + fit == best[count + 1][0] else []
                best[count + 1] = score + fit, [*rivals, *((*match, at) for match in matches)][:2]
    if len(best[-1][1]) != 1:
        raise ValueError(
            "the model does not say which of its features were the pandas `category` columns with"
            f" the categories {reprlib.repr(booster.category_lists)};"
            " name them all in `categorical`"
        )
    return best[-1][1][0]


def _fit(feature: Feature, categories: list[Any], guess_text: bool) -> int | None:
    """Score how well a feature's values suit a list's codes. None says that they cannot.

    Without `guess_text` every possible match scores 0.
    """
    if feature.info == "none":  # The feature was constant.
        uses_all = len(categories) <= 1
    else:
        seen = list(map(float, feature.info.strip("[]").split(":")))
        lowest = -1 if feature.is_categorical else 0
        if not all(code % 1 == 0 and lowest <= code < len(categories) for code in seen):
            return None
        uses_all = max(seen) == len(categories) - 1
    is_text = set(map(type, categories)) == {str}
    return 2 * feature.is_categorical + uses_all if guess_text and is_text else 0
