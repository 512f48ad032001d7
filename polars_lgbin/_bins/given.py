"""Read the bounds and bins that users pass: a sequence, a list column, or a whole fitted frame."""

from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from polars_lgbin._bins.edits import read_bins, typed_model
from polars_lgbin._bins.model import ColumnModel, FrameModel
from polars_lgbin._bins.numbers import Numbers, read_numbers
from polars_lgbin._bins.ranges import read_bounds
from polars_lgbin._bins.segments import Segments
from polars_lgbin._core.arrays import Ints, one_group, sizes_of
from polars_lgbin._core.dtypes import check_category_column, check_number_column, describe, is_text
from polars_lgbin._core.floats import to_floats
from polars_lgbin._core.inputs import check_name, typed_series
from polars_lgbin._core.series import flatten
from polars_lgbin.options import Missing

ReadLists: TypeAlias = Callable[[pl.Series, str], ColumnModel]
"""From a list column, and what messages call it, to a model with a group for each list."""

_USE_ENCODE = "are categories, as from `cat_bins`; apply them with `encode`"


def unwrap_fit(fitted: Any, argument: str) -> Any:
    """Take the list out of the one-row result of `fit_bounds` or `cat_bins`. Leave other values."""
    on_frames = f"`frame.lgbin.{'encode' if argument == 'bins' else 'bucketize'}(...)`"
    refuse_binner(fitted, argument)
    if isinstance(fitted, pl.LazyFrame):
        raise TypeError(f"`{argument}` is a LazyFrame; `collect` it, or pass it to {on_frames}")
    if isinstance(fitted, pl.DataFrame):
        if fitted.width != 1:
            raise TypeError(
                f"`{argument}` is a frame of {fitted.width} columns; to apply those of several"
                f" columns or segments, pass it to {on_frames}"
            )
        fitted = fitted.to_series()
    if not isinstance(fitted, pl.Series) or not isinstance(fitted.dtype, pl.List | pl.Array):
        return fitted
    if len(fitted) != 1:
        raise ValueError(
            f"`{argument}` holds {len(fitted)} lists; to use one for each segment, pass their"
            f" frame, with its keys, to {on_frames}"
        )
    return pl.lit(None) if fitted.has_nulls() else fitted[0]


def refuse_binner(fitted: Any, argument: str) -> None:
    if isinstance(getattr(fitted, "_model", None), FrameModel):
        raise TypeError(f"`{argument}` is a Binner; apply it with `binner.transform(frame)`")


def fixed_bounds(bounds: Any, argument: str) -> Numbers:
    """Read one sequence of bounds. It may end in nulls, as `listed_bounds` says."""
    bounds = unwrap_fit(bounds, argument)
    if isinstance(bounds, np.ndarray) and bounds.dtype == object:
        bounds = bounds.tolist()
    if isinstance(bounds, pl.Series) and isinstance(bounds.dtype, pl.Struct):
        raise TypeError(f"`{argument}` {_USE_ENCODE}")
    if isinstance(bounds, pl.Series) and bounds.has_nulls():
        bounds = bounds.to_list()
    if isinstance(bounds, list | tuple) and bounds:
        if isinstance(bounds[0], Mapping):
            raise TypeError(f"`{argument}` {_USE_ENCODE}")
        if bounds[-1] is None:
            ends_in_nan = len(bounds) > 1 and bounds[-2] is None
            bounds = [*bounds[:-2], np.inf, np.nan] if ends_in_nan else bounds[:-1]
    return read_numbers(bounds, argument)


def listed_bounds(lists: pl.Series, subject: str) -> Numbers:
    """Read a list column of bounds.

    JSON has no inf or NaN, and Polars writes null for both. So a null in the last place is inf, and
    two are LightGBM's inf and NaN.
    """
    items, offsets = flatten(lists)
    if isinstance(items.dtype, pl.Struct) or is_text(items.dtype):
        raise TypeError(f"{subject} {_USE_ENCODE}")
    check_number_column(lists.name, items.dtype)
    bounds = Numbers.from_column(items, offsets)
    if not items.has_nulls():
        return bounds
    is_null, values, sizes = items.is_null().to_numpy(), bounds.values.copy(), sizes_of(offsets)
    last = offsets[1:][sizes > 0] - 1
    last, may_be_two = last[is_null[last]], sizes[sizes > 0][is_null[last]] > 1
    are_two = may_be_two & is_null[last - 1]
    if len(last) + are_two.sum() < items.null_count():
        raise ValueError(f"{subject} must not hold a null, but for a last one that stands for inf")
    values[last - are_two] = np.inf
    return replace(bounds, values=values)


def bounds_model(
    bounds: Numbers, subject: str, specials: Numbers, left_closed: bool, missing: Missing
) -> ColumnModel:
    return typed_model(read_bounds(bounds, subject, specials, left_closed), missing)


def fixed_bins(bins: Mapping[Any, int] | Iterable[Any], missing: Missing) -> ColumnModel:
    """Read the `bins` of `encode`: a dict, a result of `cat_bins`, or a list of categories."""
    # A set has no order, and a pandas Series could be either a dict or a sequence.
    unclear = isinstance(bins, str | bytes | Set | pl.DataFrame) or hasattr(bins, "iloc")
    if unclear or not isinstance(bins, Iterable):
        raise TypeError(
            f"`bins` must be a dict, a sequence or a Polars Series, not {type(bins).__name__}"
        )
    if isinstance(bins, pl.Series):
        items = bins
    elif isinstance(bins, Mapping):
        items = _structs(list(bins), list(bins.values()))
    else:
        listed = list(bins)
        if listed and all(
            isinstance(row, Mapping) and {"category", "bin"} <= set(row) for row in listed
        ):
            items = _structs([row["category"] for row in listed], [row["bin"] for row in listed])
        else:
            items = typed_series(listed, "the categories in `bins`")
    _refuse_bounds(items, one_group(len(items)), "`bins`")
    return read_bins(items, one_group(len(items)), "`bins`", missing)


def _structs(categories: list[Any], bins: list[Any]) -> pl.Series:
    fields = {
        "category": typed_series(categories, "the categories in `bins`"),
        "bin": typed_series(bins, "the bins in `bins`"),
    }
    return pl.DataFrame(fields).to_struct()


def listed_bins(lists: pl.Series, subject: str, missing: Missing) -> ColumnModel:
    items, offsets = flatten(lists)
    _refuse_bounds(items, offsets, subject)
    return read_bins(items, offsets, subject, missing)


def _refuse_bounds(items: pl.Series, offsets: Ints, subject: str) -> None:
    """Bounds would pass for float categories that no row has, and every row would get bin 0."""
    if not items.dtype.is_float() or not len(items) or not sizes_of(offsets).all():
        return
    if not (to_floats(items)[offsets[1:] - 1] < np.inf).any() and items.max() == np.inf:
        raise TypeError(
            f"{subject} end in inf, as those of `fit_bounds` do; apply bounds with `bucketize`, or"
            " give such categories as a dict"
        )


def split_fitted(schema: pl.Schema, argument: str) -> tuple[list[str], list[str]]:
    """Return the list columns of a fitted frame, which name the columns to bin, and its keys."""
    names = [name for name, dtype in schema.items() if isinstance(dtype, pl.List | pl.Array)]
    if not names:
        raise ValueError(
            f"`{argument}` has no list column, so it names no column to bin; it should be like a"
            f" result of `{'cat_bins' if argument == 'bins' else 'fit_bounds'}`"
        )
    keys = [name for name in schema if name not in names]
    for name in schema:
        check_name(name)
    for key in keys:
        check_category_column(key, schema[key])
    return names, keys


def fitted_frame(fitted: pl.DataFrame, argument: str, read_lists: ReadLists) -> FrameModel:
    """The model of a result of a frame's `fit_bounds` or `cat_bins`. Unseen segments get null."""
    (names, keys), segments = split_fitted(fitted.schema, argument), None
    if fitted.is_empty():
        raise ValueError(f"`{argument}` has no rows")
    if keys:
        segments, ids = Segments.with_rows(fitted[keys], "null")
        if len(segments) < len(fitted):
            repeated = fitted[keys].filter(fitted[keys].is_duplicated()).row(0, named=True)
            raise ValueError(f"`{argument}` has several rows for the segment {repeated}")
        if (ids[1:] < ids[:-1]).any():
            fitted = fitted[ids.argsort()]
    elif len(fitted) > 1:
        raise ValueError(f"`{argument}` has {len(fitted)} rows, but no key to tell them apart")
    columns = {}
    for name in names:
        subject = f"`{argument}` for {describe(name)}"
        if fitted[name].has_nulls():
            raise ValueError(f"{subject} hold a null in place of a list; drop that row")
        columns[name] = read_lists(fitted[name], subject)
    return FrameModel(columns, segments)
