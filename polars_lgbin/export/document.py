"""The saved form of a Binner. docs/format.md describes it; every version must stay loadable."""

import json
from dataclasses import replace
from itertools import chain, pairwise
from typing import Any

import numpy as np
import polars as pl

from polars_lgbin.columns.kinds import check_number_column, describe
from polars_lgbin.columns.lists import frame_of
from polars_lgbin.export.types import (
    dump_floats,
    dump_type,
    dump_values,
    load_floats,
    load_type,
    load_values,
)
from polars_lgbin.expressions.category_input import read_bins
from polars_lgbin.fitting.plan import Unseen
from polars_lgbin.frames.bins import CategoryBins, NumberBins
from polars_lgbin.frames.fitted import Fitted
from polars_lgbin.frames.segments import Segments
from polars_lgbin.options import Missing, check_choice, check_integer
from polars_lgbin.rules.bounds import Bounds
from polars_lgbin.runtime.arrays import Ints, offsets_of, sizes_of

FORMAT = "polars_lgbin.Binner"
VERSION = 1


def dumps(fitted: Fitted) -> str:
    """JSON with a line for each field, which an indented list of numbers would drown."""

    def block(fields: dict[str, Any]) -> str:
        lines = (
            f'      "{key}": {json.dumps(value, allow_nan=False)}' for key, value in fields.items()
        )
        return "\n    {\n" + ",\n".join(lines) + "\n    }"

    segments = fitted.segments
    keys = [
        {"name": key.name, "dtype": dump_type(key.dtype), "values": dump_values(key)}
        for key in (segments.keys if segments else ())
    ]
    columns = (_dump_column(name, bins) for name, bins in fitted.bins.items())
    return (
        f'{{\n  "format": "{FORMAT}",\n  "version": {VERSION},\n'
        f'  "unseen": "{segments.unseen if segments else "error"}",\n'
        f'  "by": [{",".join(map(block, keys))}],\n'
        f'  "columns": [{",".join(map(block, columns))}]\n}}\n'
    )


def loads(text: str | bytes, origin: str) -> Fitted:
    try:
        document = json.loads(
            text, parse_constant=_refuse_constant, object_pairs_hook=_strict_object
        )
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{origin} is not valid JSON: {error}") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f"{origin} is not a saved Binner: its `format` is not {FORMAT!r}")
    version = document.get("version")
    if isinstance(version, int) and version > VERSION:
        raise ValueError(
            f"{origin} has format version {version}, which is newer than this release's {VERSION};"
            " upgrade polars_lgbin"
        )
    place = ""
    try:
        check_integer("version", version, 1)
        _check_fields(document, "format", "version", "unseen", "by", "columns")
        segments = _load_segments(document["by"], document["unseen"])
        bins: dict[str, NumberBins | CategoryBins] = {}
        for column in document["columns"]:
            name = column["name"]
            place = f" in {describe(name)}"
            if not isinstance(name, str) or name in bins or (segments and name in segments.keys):
                raise ValueError("its name must be text that nothing else has")
            bins[name] = _load_column(column, segments.groups if segments else 1)
        if not bins:
            raise ValueError("it has no columns")
    except KeyError as error:
        raise ValueError(f"{origin} is damaged{place}: the field {error} is missing") from None
    except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError) as error:
        raise ValueError(f"{origin} is damaged{place}: {error}") from None
    return Fitted(bins, segments)


def _dump_column(name: str, bins: NumberBins | CategoryBins) -> dict[str, Any]:
    head = {"name": name, "dtype": dump_type(bins.dtype), "missing": bins.missing}
    if isinstance(bins, CategoryBins):
        return head | {
            "max_cat_to_onehot": bins.max_cat_to_onehot,
            "categories": _nest(dump_values(bins.fitted.values), bins.fitted.offsets),
        }
    listed, offsets = bins.fitted.listed()
    return head | {
        "special_values": dump_floats(np.array(bins.special_values)),
        "bounds": _nest(dump_floats(listed), offsets),
        "leeway": _nest(dump_floats(bins.fitted.leeway), bins.fitted.offsets),
    }


def _load_column(data: dict[str, Any], groups: int) -> NumberBins | CategoryBins:
    dtype, missing = load_type(data["dtype"]), data["missing"]
    check_choice("missing", missing, Missing)
    if "categories" in data:
        _check_fields(data, "name", "dtype", "missing", "max_cat_to_onehot", "categories")
        values, offsets = _flatten(data, "categories", groups)
        categories = read_bins(load_values(values, dtype), offsets, "`categories`")
        few = check_integer("max_cat_to_onehot", data["max_cat_to_onehot"], 0)
        return CategoryBins(dtype, missing, categories, few)

    _check_fields(data, "name", "dtype", "missing", "special_values", "bounds", "leeway")
    check_number_column("", dtype)
    listed, offsets = _flatten(data, "bounds", groups)
    bounds = Bounds.parse(load_floats(listed), offsets, "`bounds`")
    leeway, leeway_offsets = _flatten(data, "leeway", groups)
    complete = sizes_of(offsets) == bounds.listed_sizes
    if not (complete.all() and np.array_equal(leeway_offsets, bounds.offsets)):
        raise ValueError('`bounds` must end in "inf", and `leeway` must have a number for each')
    specials = load_floats(data["special_values"])
    if np.isnan(specials).any() or len(set(specials)) < len(specials):
        raise ValueError("`special_values` must be distinct numbers")
    bounds = replace(bounds, leeway=load_floats(leeway))
    if (bounds.leeway < 0).any():
        raise ValueError("`leeway` must not be negative")
    return NumberBins(dtype, missing, bounds, tuple(specials.tolist()))


def _load_segments(by: list[dict[str, Any]], unseen: Unseen) -> Segments | None:
    check_choice("unseen", unseen, Unseen)
    if by == []:
        return None
    keys = frame_of(
        [load_values(key["values"], load_type(key["dtype"])).alias(key["name"]) for key in by]
    )
    if keys.width < len(by) or keys.is_empty() or keys.is_duplicated().any():
        raise ValueError("`by` must list each segment once")
    return Segments(keys, unseen)


def _nest(items: list[Any], offsets: Ints) -> list[list[Any]]:
    return [items[start:stop] for start, stop in pairwise(offsets.tolist())]


def _flatten(data: dict[str, Any], field: str, groups: int) -> tuple[list[Any], Ints]:
    lists = data[field]
    if not isinstance(lists, list) or len(lists) != groups or set(map(type, lists)) != {list}:
        raise ValueError(f"`{field}` must hold {groups} list(s), one for each segment")
    return list(chain.from_iterable(lists)), offsets_of(np.array(list(map(len, lists))))


def _check_fields(data: dict[str, Any], *known: str) -> None:
    for field in known:
        if field not in data:
            raise KeyError(field)
    for field in data.keys() - set(known):
        raise ValueError(f"the field {field!r} is not known")


def _refuse_constant(name: str) -> None:
    raise ValueError(f"it holds a bare {name}")


def _strict_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError("an object repeats a field")
    return fields
