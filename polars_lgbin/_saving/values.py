"""Polars types and values as plain JSON data, and back."""

from itertools import chain, pairwise
from typing import Any, Literal

import numpy as np
import polars as pl

from polars_lgbin._core.arrays import Floats, Ints, offsets_of
from polars_lgbin._core.dtypes import is_text
from polars_lgbin.options import check_choice

_SIMPLE = (
    "Null Boolean String Date Time Float16 Float32 Float64"
    " Int8 Int16 Int32 Int64 Int128 UInt8 UInt16 UInt32 UInt64 UInt128"
)
_PARAMETERS = dict.fromkeys(_SIMPLE.split(), ()) | {
    "Datetime": ("time_unit", "time_zone"),
    "Duration": ("time_unit",),
    "Decimal": ("precision", "scale"),
}
_NOT_FINITE = {"inf", "-inf", "nan"}


def dump_type(dtype: pl.DataType) -> dict[str, Any]:
    name = type(dtype).__name__
    if isinstance(dtype, pl.Enum):
        return {"name": name, "categories": dtype.categories.to_list()}
    if isinstance(dtype, pl.Categorical):
        shared = dtype.categories
        return {
            "name": name,
            "categories": [shared.name(), shared.namespace(), str(shared.physical())],
        }
    return {"name": name} | {
        parameter: getattr(dtype, parameter) for parameter in _PARAMETERS[name]
    }


def load_type(data: dict[str, Any]) -> pl.DataType:
    name = data["name"]
    if name == "Enum":
        return pl.Enum(load_values(data["categories"], pl.String()))
    if name == "Categorical":
        check_items(data["categories"], str)
        title, namespace, physical = data["categories"]
        check_choice("physical", physical, Literal["UInt8", "UInt16", "UInt32"])
        if not title and (namespace or physical != "UInt32"):  # Polars only asserts this.
            raise ValueError("the global Categorical has no namespace, and its codes are UInt32")
        return pl.Categorical(pl.Categories(title, namespace, load_type({"name": physical})))
    if name not in _PARAMETERS:
        raise ValueError(f"{name!r} is not a known type")
    dtype = getattr(pl, name)(*(data[parameter] for parameter in _PARAMETERS[name]))
    return pl.Series(dtype=pl.Null).cast(dtype).dtype  # Polars checks the parameters only now.


def dump_floats(values: Floats) -> list[float | str]:
    """Floats for JSON, which has no infinity or NaN, so those are written as text."""
    plain = values.astype(object)
    for text in _NOT_FINITE:
        plain[np.isnan(values) if text == "nan" else values == float(text)] = text
    return plain.tolist()


def load_floats(data: list[Any]) -> Floats:
    check_items(data, int, float, str)
    for text in {value for value in data if isinstance(value, str)} - _NOT_FINITE:
        raise ValueError(f"{text!r} is not a number")
    return np.array(data, np.float64)


def dump_values(values: pl.Series) -> list[Any]:
    dtype = values.dtype
    if dtype.is_float():
        floats = dump_floats(values.cast(pl.Float64).to_numpy())
        for at in values.is_null().arg_true():
            floats[at] = None  # type: ignore[call-overload]
        return floats
    as_text = is_text(dtype) or dtype.is_decimal()
    return (values.cast(pl.String) if as_text else values.to_physical()).to_list()


def load_values(data: list[Any], dtype: pl.DataType) -> pl.Series:
    if dtype.is_float():
        floats = pl.Series(load_floats([0 if value is None else value for value in data]))
        return floats.scatter([at for at, value in enumerate(data) if value is None], None).cast(
            dtype
        )
    if is_text(dtype) or dtype.is_decimal():
        check_items(data, str, type(None))
        return pl.Series(data, dtype=pl.String).cast(dtype)
    check_items(data, bool if dtype == pl.Boolean else int, type(None))
    return pl.Series(data, dtype=pl.Series(dtype=dtype).to_physical().dtype).cast(dtype)


def check_items(data: list[Any], *allowed: type) -> None:
    if not isinstance(data, list):
        raise TypeError(f"a list was expected, not {type(data).__name__}")
    for found in set(map(type, data)) - set(allowed):
        raise TypeError(f"a list of {allowed[0].__name__} holds a {found.__name__}")


def check_fields(data: dict[str, Any], *needed: str, optional: tuple[str, ...] = ()) -> None:
    """Refuse an object that lacks a `needed` field, or has one that this release does not know."""
    for field in needed:
        if field not in data:
            raise KeyError(field)
    for field in data.keys() - {*needed, *optional}:
        raise ValueError(f"the field {field!r} is not known to this release")


def nest_lists(items: list[Any], offsets: Ints) -> list[list[Any]]:
    return [items[start:stop] for start, stop in pairwise(offsets.tolist())]


def flatten_lists(data: dict[str, Any], field: str, groups: int) -> tuple[list[Any], Ints]:
    """Read a field that has a list for each segment. Return all its items, and their offsets."""
    lists = data[field]
    if not isinstance(lists, list) or len(lists) != groups or set(map(type, lists)) != {list}:
        raise ValueError(f"`{field}` must hold {groups} list(s), one for each segment")
    return list(chain.from_iterable(lists)), offsets_of(np.array(list(map(len, lists))))
