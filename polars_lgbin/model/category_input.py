"""Read the forms in which users hand over category bins."""

from collections.abc import Iterable, Mapping, Set
from typing import Any

import polars as pl

from polars_lgbin.columns.floats import nan_to_null, with_one_zero
from polars_lgbin.columns.kinds import cast_or_null, is_number, is_text
from polars_lgbin.columns.typed import typed_series
from polars_lgbin.model.category_map import CategoryMap
from polars_lgbin.model.column_model import ColumnModel
from polars_lgbin.options import Missing
from polars_lgbin.runtime.arrays import Ints, group_ids_of, one_group


def read_fixed_bins(bins: Mapping[Any, int] | Iterable[Any], missing: Missing) -> ColumnModel:
    """A `{category: bin}` dict, the result of `cat_bins`, or categories in the order of bins."""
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
    return read_bins(items, one_group(len(items)), "`bins`", missing)


def read_bins(items: pl.Series, offsets: Ints, subject: str, missing: Missing) -> ColumnModel:
    """Check each group's items: structs of `category` and `bin`, or plain categories."""
    values, entry_bins = items, None
    if isinstance(items.dtype, pl.Struct):
        if not {"category", "bin"} <= set(items.struct.fields):
            raise TypeError(f"{subject} must have the fields `category` and `bin`")
        bins = items.struct.field("bin")
        if len(bins) and not (
            bins.dtype.is_integer() and bins.is_between(0, 2**32 - 2).all(ignore_nulls=False)
        ):
            raise ValueError(
                f"{subject} must map each category to an integer from 0 to {2**32 - 2:,}"
            )
        values, entry_bins = items.struct.field("category"), bins.cast(pl.Int64).to_numpy()
    if not (is_text(values.dtype) or is_number(values.dtype)):
        raise TypeError(f"{subject} hold {values.dtype}, which cannot be a category")
    if nan_to_null(values).has_nulls():
        raise ValueError(f"{subject} hold null or NaN, which is no category; see `missing`")
    pairs = pl.DataFrame({"group": group_ids_of(offsets), "category": values})
    if pairs.n_unique() < len(pairs):
        repeated = values.filter(pairs.is_duplicated())[0]
        raise ValueError(f"{subject} hold the category {repeated!r} twice")
    matcher = CategoryMap(values, offsets)
    return ColumnModel(values.dtype, matcher, matcher.layout(missing, entry_bins), missing)


def as_categories(values: pl.Series, dtype: pl.DataType, subject: str | None) -> pl.Series:
    """`values` in a column's type. Any that it cannot hold fail, or drop out if no `subject`."""
    if is_text(dtype):
        cast = values.cast(pl.String).cast(dtype, strict=False)
    else:
        cast = with_one_zero(cast_or_null(values, dtype))
    holds = cast.is_not_null()
    if not is_text(dtype) and not dtype.is_float():  # Floats meet at the column's width.
        holds = cast_or_null(cast, values.dtype).eq_missing(values)
    if subject is not None and not holds.all():
        raise ValueError(f"{subject} hold {values.filter(~holds)[0]!r}, which is no {dtype}")
    return cast.filter(holds)


def _structs(categories: list[Any], bins: list[Any]) -> pl.Series:
    fields = {
        "category": typed_series(categories, "the categories in `bins`"),
        "bin": typed_series(bins, "the bins in `bins`"),
    }
    return pl.DataFrame(fields).to_struct()


def bins_to_categories(model: ColumnModel) -> dict[int, list[Any]]:
    assert isinstance(model.matcher, CategoryMap)
    found: dict[int, list[Any]] = {}
    for bin, value in zip(model.layout.entry_bins.tolist(), model.matcher.as_python(), strict=True):
        found.setdefault(bin, []).append(value)
    return found


def one_category_each(model: ColumnModel) -> dict[int, Any]:
    found = bins_to_categories(model)
    for bin, values in found.items():
        if len(values) > 1:
            raise ValueError(
                f"bin {bin} holds both {values[0]!r} and {values[1]!r};"
                " a Binner's `bin_to_categories` lists the categories of shared bins"
            )
    return {bin: value for bin, (value,) in found.items()}
