"""The transform in Polars' own expressions, for plans that run without this package."""

import numpy as np
import polars as pl

from polars_lgbin.columns.floats import as_stored, last_ticks
from polars_lgbin.columns.kinds import is_text
from polars_lgbin.columns.lookup import pair_up
from polars_lgbin.frames.bins import CategoryBins, NumberBins
from polars_lgbin.frames.segments import Segments
from polars_lgbin.frames.transform import Transform
from polars_lgbin.runtime.arrays import Floats, Ints, group_ids_of

_MICROSECONDS_THAT_FIT_NANOSECONDS = 2**63 // 1000


def native_exprs(transform: Transform) -> list[pl.Expr]:
    segments = transform.fitted.segments
    group = None if segments is None else _group(segments)
    outputs = []
    for name, bins in transform.fitted.bins.items():
        column, applier = pl.col(name), bins.applier()
        if isinstance(bins, NumberBins):
            index, is_missing = _number_bin(column, bins, group)
        else:
            index, is_missing = _category_bin(column, bins, group)
        if (applier.missing_bins < 0).all():
            index = pl.when(~is_missing).then(index)
        else:
            missing_bin = _of_group(applier.missing_bins, group)
            index = pl.when(~is_missing).then(index).when(missing_bin >= 0).then(missing_bin)
        if transform.per_row == "index":
            binned = index.cast(
                pl.UInt32 if transform.output == "one_hot" else transform.index_type
            )
        else:
            shown = bins.shown(transform.per_row, transform.index_type, group is None)
            binned = pl.lit(shown).gather(index + _of_group(applier.slot_offsets, group))
            binned = pl.when(index.is_not_null()).then(binned)
        outputs += transform.outputs(name, binned)
    return outputs


def _of_group(values: Ints, group: pl.Expr | None) -> pl.Expr:
    return pl.lit(values[0], pl.Int64) if group is None else pl.lit(pl.Series(values)).gather(group)


def _rank(edges: Floats | Ints, column: pl.Expr) -> pl.Expr:
    """How many of the ascending edges are below each value."""
    return pl.lit(pl.Series(edges)).search_sorted(column).cast(pl.Int64)


def _number_rank(edges: Floats, column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Temporal values are compared as whole ticks, since dividing them would round."""
    if not dtype.is_temporal():
        return _rank(edges, column.cast(pl.Float64))
    if isinstance(dtype, pl.Time):
        return _rank(last_ticks(edges, 10**9), column.to_physical())
    kind = pl.Duration if isinstance(dtype, pl.Duration) else pl.Datetime
    coarse = column.cast(kind("us")).to_physical()
    fine = column.cast(kind("ns"), strict=False).to_physical()
    return (
        pl.when(coarse.abs() < _MICROSECONDS_THAT_FIT_NANOSECONDS)
        .then(_rank(last_ticks(edges, 10**9), fine))
        .otherwise(_rank(last_ticks(edges, 10**6), coarse))
    )


def _number_bin(
    column: pl.Expr, bins: NumberBins, group: pl.Expr | None
) -> tuple[pl.Expr, pl.Expr]:
    bounds = bins.fitted
    if group is None:
        index = _number_rank(bounds.uppers[:-1], column, bins.dtype)
    else:
        # Rank among all groups' bounds, so that (group, rank) is one integer to search for.
        edges, ranks = np.unique(bounds.uppers, return_inverse=True)
        keys = pair_up(group_ids_of(bounds.offsets), ranks, len(edges)).to_numpy()
        key = group * len(edges) + _number_rank(edges[:-1], column, bins.dtype)
        index = _rank(keys, key) - _of_group(bounds.offsets, group)
    for rank, special in enumerate(bins.special_values):
        if bins.dtype.is_temporal():
            around = np.array([np.nextafter(special, -np.inf), special])
            matches = _number_rank(around, column, bins.dtype) == 1
        else:
            (narrow,) = as_stored((special,), pl.Float32())
            matches = column.cast(pl.Float64) == pl.when(_is_float32(column)).then(
                narrow
            ).otherwise(special)
        index = pl.when(matches).then(_of_group(bounds.listed_sizes, group) + rank).otherwise(index)
    return index, _is_missing(column, bins.dtype)


def _category_bin(
    column: pl.Expr, bins: CategoryBins, group: pl.Expr | None
) -> tuple[pl.Expr, pl.Expr]:
    categories = bins.fitted
    key, known = _codes(column, categories.values)
    if group is not None:
        size = len(known) + 1
        key = group * size + key
        known = pair_up(group_ids_of(categories.offsets), known.to_numpy(), size)
    index = key.replace_strict(known, pl.Series(categories.bins), default=0, return_dtype=pl.Int64)
    index = index if group is None else pl.when(group.is_not_null()).then(index)
    return index, _is_missing(column, bins.dtype)


def _is_missing(column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    if is_text(dtype) or dtype.is_temporal():
        return column.is_null()
    return column.cast(pl.Float64, strict=False).is_nan().fill_null(False) | column.is_null()


def _codes(column: pl.Expr, values: pl.Series) -> tuple[pl.Expr, pl.Series]:
    """Number the distinct `values`, null among them. Give the code of each row, and of each value.

    Any other row gets `len(values)`.
    """
    dtype = pl.String() if is_text(values.dtype) or values.dtype == pl.Null else values.dtype
    known = values.cast(dtype)
    distinct = known.unique(maintain_order=True)
    codes = pl.Series(np.arange(len(distinct)))

    def code_as(dtype: pl.DataType) -> pl.Expr:
        held = distinct.cast(dtype)
        first = held.is_first_distinct()
        return column.cast(dtype, strict=False).replace_strict(
            held.filter(first), codes.filter(first), default=len(values), return_dtype=pl.Int64
        )

    code = code_as(dtype)
    if dtype.is_float():
        code = pl.when(_is_float32(column)).then(code_as(pl.Float32())).otherwise(code)
    elif dtype != pl.String:  # The cast must not turn 1.5 into 1, or noon into its day.
        back = column.cast(dtype, strict=False).cast(pl.dtype_of(column), strict=False)
        code = pl.when(back.eq_missing(column)).then(code).otherwise(len(values))
    return code, known.replace_strict(distinct, codes, return_dtype=pl.Int64)


def _is_float32(column: pl.Expr) -> pl.Expr:
    return pl.dtype_of(column).matches(pl.selectors.by_dtype(pl.Float32))


def _group(segments: Segments) -> pl.Expr:
    """Each row's group. An unseen segment gets the overall one or null, or fails the query."""
    size = len(segments) + 1
    key, known = pl.lit(0, pl.Int64), pl.zeros(len(segments), pl.Int64, eager=True)
    for at, values in enumerate(segments.keys):
        own, own_known = _codes(pl.col(values.name), values)
        key, known = key * size + own, known * size + own_known
        if 0 < at < segments.keys.width - 1:  # Renumber, so that further keys cannot overflow.
            key, known = _codes(key, known)
    groups = pl.Series(np.arange(len(segments)))
    if segments.unseen == "error":
        return key.replace_strict(known, groups, return_dtype=pl.Int64)
    default = len(segments) if segments.unseen == "overall" else None
    return key.replace_strict(known, groups, default=default, return_dtype=pl.Int64)
