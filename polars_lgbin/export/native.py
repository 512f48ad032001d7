"""The transform in Polars' own expressions, for plans that run without this package.

A plan holds a copy of an expression for each use, so none that grows is used more than twice.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import reduce
from operator import or_
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import polars.selectors as cs
from numpy.typing import NDArray

from polars_lgbin.apply.frame_applier import FrameApplier
from polars_lgbin.export.column_search import (
    FLOAT_DIGITS,
    NANOSECONDS,
    UNSEEN_SEGMENT,
    ColumnSearch,
)
from polars_lgbin.export.steps import Steps
from polars_lgbin.model.precision import units_per_one
from polars_lgbin.model.segments import Segments
from polars_lgbin.runtime.arrays import Ints

_TEXT = cs.string(include_categorical=True) | cs.enum()
_NUMBERS: dict[pl.DataType, cs.Selector] = {
    pl.Float64(): cs.by_dtype(pl.Float64, pl.Boolean),
    pl.Float32(): cs.by_dtype(pl.Float32),
    pl.Float16(): cs.by_dtype(pl.Float16),
    pl.Int128(): cs.integer() - cs.by_dtype(pl.UInt128),
    pl.UInt128(): cs.by_dtype(pl.UInt128),
}
_TEMPORAL: dict[pl.DataType, cs.Selector] = {
    pl.Date(): cs.date() | cs.datetime(time_zone=[None]),
    pl.Datetime("ns", "UTC"): cs.datetime(time_zone="UTC"),
    pl.Datetime("ns", "Etc/UTC"): cs.datetime(time_zone="*") - cs.datetime(time_zone="UTC"),
    pl.Duration("ns"): cs.duration(),
    pl.Time(): cs.time(),
}


class _Route(NamedTuple):
    """Some rows, and the steps among which their value is found."""

    applies: pl.Expr
    value: pl.Expr
    steps: Steps


class _Search(NamedTuple):
    """Routes that share one search, which gives each row's `rank` among all their `edges`."""

    routes: list[_Route]
    edges: NDArray[Any]
    rank: pl.Expr


def native_exprs(applier: FrameApplier) -> list[pl.Expr]:
    segments = applier.model.segments
    group = None if segments is None else _group(segments)
    exprs = []
    for name, model in applier.model.columns.items():
        search = ColumnSearch.of_bins(name, model)
        table = applier.appliers[name].table(model.dtype)
        if applier.output == "one_hot":
            for bin, new in enumerate(applier.names[name]):
                is_bin = table.eq_missing(bin).cast(pl.Int64).to_numpy()
                exprs.append(_look_up(search, is_bin, group, 0).cast(pl.UInt8).alias(new))
        else:
            rows = _look_up(search, np.arange(len(table)), group, None)
            exprs += applier.outputs(name, pl.lit(table).gather(rows))
    return exprs


def _group(segments: Segments) -> pl.Expr:
    """Each row's group, or `len(segments)` for an unseen segment."""
    group, _ = _first_alike(segments.keys)
    if segments.unseen != "error":
        return group
    message = f"{UNSEEN_SEGMENT}, in {segments.keys.columns}"
    return pl.coalesce(_fail(group == len(segments), message), group)


def _first_alike(keys: pl.DataFrame) -> tuple[pl.Expr, Ints]:
    """For each row and for each segment, the first segment with the same `keys`."""
    if keys.width == 1:
        search, known = ColumnSearch.of_key(keys.to_series())
        code = _look_up(search, np.arange(search.nan_rows[0] + 1), None, None)
    else:  # Halving keeps the expression shallow, which Polars plans much faster.
        half, size = keys.width // 2, len(keys) + 1
        left, left_known = _first_alike(keys[:, :half])
        right, right_known = _first_alike(keys[:, half:])
        code, known = left * size + right, left_known * size + right_known
    distinct, firsts, places = np.unique(known, return_index=True, return_inverse=True)
    first = code.replace_strict(
        pl.Series(distinct), pl.Series(firsts), default=len(keys), return_dtype=pl.Int64
    )
    return first, firsts[places]


def _look_up(
    search: ColumnSearch, table: Ints, group: pl.Expr | None, without_bins: int | None
) -> pl.Expr:
    """Each row's entry in `table`. A group that the model lacks gets `without_bins`."""
    # The edges of all routes are numbered in one run, so a group and an edge make one integer.
    size, codes, parts = 0, [], []
    for routes, edges, rank in _searches(search, table):
        starts = []
        for applies, _, steps in routes:
            groups, own = np.divmod(steps.keys, len(steps.edges))
            ranks = np.append(edges.searchsorted(steps.edges[:-1]), len(edges))
            parts.append((groups, size + ranks[own], steps.results))
            starts.append((applies, pl.lit(size, pl.Int64)))
            size += len(edges) + 1
        codes.append(_first_of(starts) + rank)
    groups, ranks, results = map(np.concatenate, zip(*parts, strict=True))
    keys, code = groups * size + ranks, pl.coalesce(codes)
    keys, results = np.sort(keys), results[keys.argsort()]
    if group is None:
        found = pl.lit(pl.Series(results[keys.searchsorted(np.arange(size))])).gather(code)
    else:
        step = _rank(pl.Series(keys), group * size + code)
        found = pl.lit(pl.Series(results).extend_constant(without_bins, 1)).gather(step)
    return pl.coalesce(*_refusals(search, table), found)


def _searches(search: ColumnSearch, table: Ints) -> Iterator[_Search]:
    """A row takes the first route that applies. The rest must not fail on a column of any type."""
    column, layout = pl.col(search.name), search.model.layout
    is_nan = _has_type(column, cs.float()) & _as(column, pl.Float64()).is_nan()
    missing = [
        _Route(applies, column, Steps(np.zeros(1), np.arange(layout.groups), table[rows]))
        for applies, rows in ((column.is_null(), layout.missing_rows), (is_nan, search.nan_rows))
    ]
    yield _Search(missing, np.empty(0), pl.lit(0, pl.Int64))
    if search.accepts(pl.String()):
        yield _text_search(search, table)
    # Polars may work out every branch, so there is one search for each type of edge.
    for held_as, routes in _number_routes(search).items():
        routes = [route._replace(steps=route.steps.through(table)) for route in routes]
        edges = np.unique(np.concatenate([route.steps.edges[:-1] for route in routes]))
        value = _first_of([(route.applies, route.value) for route in routes])
        yield _Search(routes, edges, _rank(pl.Series(edges.tolist(), dtype=held_as), value))


def _text_search(search: ColumnSearch, table: Ints) -> _Search:
    column, steps = pl.col(search.name), search.steps(pl.String(), pl.Int64()).through(table)
    is_text, codes = _has_type(column, _TEXT), steps.edges[:-1].astype(np.int64)
    ranks = np.flatnonzero(codes % 2)
    text = pl.when(is_text).then(column).cast(pl.String)
    texts = search.texts.gather(codes[ranks] // 2)
    rank = text.replace_strict(texts, pl.Series(ranks), default=len(codes), return_dtype=pl.Int64)
    return _Search([_Route(is_text, text, steps)], steps.edges[:-1], rank)


def _number_routes(search: ColumnSearch) -> dict[pl.DataType, list[_Route]]:
    """By the type that holds their values. A Decimal's units come before its float."""
    column = pl.col(search.name)
    routes: dict[pl.DataType, list[_Route]] = defaultdict(list)

    def add(applies: pl.Expr, value: pl.Expr, dtype: pl.DataType, held_as: pl.DataType) -> None:
        routes[held_as].append(_Route(applies, value, search.steps(dtype, held_as)))

    if any(map(search.accepts, _TEMPORAL)):
        add(_has_type(column, cs.temporal()), _nanoseconds(column), NANOSECONDS, pl.Int128())
    decimals, takes_decimals = _Decimals(column, search.decimal), search.accepts(search.decimal)
    if takes_decimals and search.needs_units(search.decimal):
        add(decimals.units.is_not_null(), decimals.units, search.decimal, pl.Int128())
    floats: dict[Steps, cs.Selector] = defaultdict(cs.empty)
    for dtype in filter(search.accepts, _NUMBERS):
        if search.needs_units(dtype):
            add(_has_type(column, _NUMBERS[dtype]), _as(column, dtype), dtype, dtype)
        else:
            floats[search.float_steps(dtype)] |= _NUMBERS[dtype]
    for steps, types in floats.items():
        value = _as(column, pl.Float64())
        if takes_decimals and steps is search.float_steps(search.decimal):
            value = pl.when(decimals.present).then(decimals.floats).otherwise(value)
            types |= cs.decimal()
        routes[pl.Float64()].append(_Route(_has_type(column, types), value, steps))
    return routes


def _refusals(search: ColumnSearch, table: Ints) -> Iterator[pl.Expr]:
    column = pl.col(search.name)
    known = {pl.String(): _TEXT, search.decimal: cs.decimal(), **_NUMBERS, **_TEMPORAL}
    accepted = reduce(or_, (known[dtype] for dtype in known if search.accepts(dtype)), cs.empty())
    yield _fail(~_has_type(column, accepted) & column.is_not_null(), search.wrong_type)
    if search.accepts(search.decimal):
        close = search.close_calls(search.float_steps(search.decimal).through(table))
        if len(close):
            decimals = _Decimals(column, search.decimal)
            is_close = decimals.floats.is_in(pl.Series(close).implode())
            unsettled = decimals.is_long & decimals.units.is_null() & is_close
            yield pl.when(decimals.present).then(_fail(unsettled, search.too_many_digits))


class _Decimals:
    """A column's Decimals, of any scale, read from their digits. Polars 1 rounds a cast twice."""

    def __init__(self, column: pl.Expr, dtype: pl.Decimal) -> None:
        self.present = _has_type(column, cs.decimal())
        digits = pl.when(self.present).then(_as(column, pl.Int128())).cast(pl.String)
        scale = pl.dtype_of(column).display().str.extract(r"(\d+)\]$")
        text = digits + "e-" + scale
        zeros = digits.str.len_bytes() - digits.str.strip_chars_end("0").str.len_bytes()
        is_whole = (digits == "0") | (zeros + dtype.scale >= scale.cast(pl.Int64))
        self.floats = text.cast(pl.Float64)
        self.is_long = digits.str.strip_chars("-0").str.len_bytes() > FLOAT_DIGITS
        self.units = pl.when(is_whole).then(text.cast(dtype, strict=False).to_physical())


def _nanoseconds(column: pl.Expr) -> pl.Expr:
    per_unit = pl.lit(1, pl.Int128)
    for dtype, types in (
        (pl.Date(), cs.date()),
        (pl.Datetime("ms"), cs.datetime("ms") | cs.duration("ms")),
        (pl.Datetime("us"), cs.datetime("us") | cs.duration("us")),
    ):
        ratio = pl.lit(int(units_per_one(NANOSECONDS) / units_per_one(dtype)), pl.Int128)
        per_unit = pl.when(_has_type(column, types)).then(ratio).otherwise(per_unit)
    return _as(column, pl.Int128()) * per_unit


def _first_of(branches: list[tuple[pl.Expr, pl.Expr]]) -> pl.Expr:
    return pl.coalesce(pl.when(applies).then(value) for applies, value in branches)


def _has_type(column: pl.Expr, types: cs.Selector) -> pl.Expr:
    return pl.dtype_of(column).matches(types)


def _as(column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """The stored values."""
    return column.to_physical().cast(dtype, strict=False)


def _rank(edges: pl.Series, value: pl.Expr) -> pl.Expr:
    """How many of the ascending edges are below each value."""
    return pl.lit(edges).search_sorted(value).cast(pl.Int64)


def _fail(where: pl.Expr, message: str) -> pl.Expr:
    """Null, or an error that quotes `message`. Only a strict cast can raise one."""
    return pl.when(where).then(pl.lit(message)).cast(pl.Int64)
