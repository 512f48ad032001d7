"""What each row of a batch adds to the sums: its weight, and that times its target."""

from typing import NamedTuple

import numpy as np
import polars as pl

from polars_lgbin.columns.inputs import is_binary, read_target, read_weights
from polars_lgbin.columns.kinds import describe, is_text
from polars_lgbin.counts.exact_sums import ONES, Digits, digits_of, exact_product
from polars_lgbin.runtime.arrays import Floats, Ints

_LARGEST = 1e60  # So that no product of two sums overflows.


class Term(NamedTuple):
    """Something to add to the sum of this name."""

    name: str
    digits: Digits
    rows: Ints | None = None
    """The rows that the digits are for, unless they are all."""


class Terms(NamedTuple):
    of_cells: list[Term]
    of_wholes: list[Term]
    """Further ones, which are summed only for each group as a whole."""
    targets: set[float]
    """Up to three of the target's values, which show whether it has only two."""


def weights_of(column: pl.Series, weighed: str) -> Floats:
    return _within_limit(read_weights(column, weighed), f"`weights` ({describe(column.name)})")


def target_of(column: pl.Series, shown: str) -> Floats:
    """`shown` is the target as an expression."""
    if column.null_count() == len(column):
        return np.full(len(column), np.nan)
    if is_text(column.dtype):
        tally = column.drop_nulls().cast(pl.String).alias("text").value_counts()
        rarest = tally.sort("count", "text")["text"][0]
        raise TypeError(
            f"`target` ({describe(column.name)}) must be numbers or Booleans, not text;"
            f" say which rows are the events, as in `{shown} == {rarest!r}`"
        )
    values = read_target(column, allow_missing=True)
    if not column.dtype.is_float():
        return values
    return _within_limit(values, f"`target` ({describe(column.name)})")


def terms_of(target: Floats | None, weights: Floats | None) -> Terms:
    """The rows without a target are *lacking*, and the others *known*."""
    of_cells, of_wholes, known = [], [], weights
    if target is not None and len(rows := np.flatnonzero(np.isnan(target))):
        own = None if weights is None else weights[rows]
        of_cells.append(Term("lacking", ONES if own is None else digits_of(own), rows))
        if own is not None:
            of_wholes += [
                Term("lacking_rows", ONES, rows),
                Term("lacking_squares", digits_of(own**2), rows),
            ]
        known = np.ones(len(target)) if weights is None else weights.copy()
        target = target.copy()
        known[rows] = target[rows] = 0
    of_cells.append(Term("known", ONES if known is None else digits_of(known)))
    if weights is not None and known is not None:
        of_wholes += [
            Term("known_rows", ONES if known is weights else {0: (known > 0).astype(np.int64)}),
            Term("known_squares", digits_of(known**2)),
        ]
    if target is None:
        return Terms(of_cells, of_wholes, set())

    if is_binary(target):
        total = {0: target.astype(np.int64)} if weights is None else digits_of(weights * target)
        squares = [total]
        if weights is not None and known is not None:
            events = weights * target
            of_wholes += [
                Term("event_squares", digits_of(events**2)),
                Term("non_event_squares", digits_of((known - events) ** 2)),
            ]
    else:
        # A variance is a small difference of large sums, so no digit of the squares may be lost.
        weighed, lost = (target, None) if weights is None else exact_product(weights, target)
        total, squares = digits_of(weighed), list(map(digits_of, exact_product(weighed, target)))
        if lost is not None:
            squares.append(digits_of(-lost * target))
    of_cells.append(Term("total", total))
    of_wholes += [Term("target_squares", digits) for digits in squares]
    seen = target if known is None or known is weights else target[known > 0]
    return Terms(of_cells, of_wholes, _some_values(seen))


def _some_values(values: Floats) -> set[float]:
    if not len(values):
        return set()
    lowest, highest = values.min(), values.max()
    between = values[((values > lowest) & (values < highest)).argmax()]
    return {float(lowest), float(between), float(highest)}


def _within_limit(values: Floats, subject: str) -> Floats:
    if np.fmax.reduce(np.abs(values), initial=0) > _LARGEST:
        raise ValueError(f"{subject} must not exceed {_LARGEST:g} in size")
    return values
