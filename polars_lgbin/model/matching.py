"""Compare rows with points exactly. A fit and a transform must agree on which rows are special."""

import numpy as np
import polars as pl

from polars_lgbin.columns.floats import physical
from polars_lgbin.model.points import Points
from polars_lgbin.model.precision import narrowed, unit_range
from polars_lgbin.runtime.arrays import BigInts, Flags, Floats, Ints


def exceeds(column: pl.Series, limits: BigInts, places: Ints) -> Flags:
    """Whether each row stores more units than `limits[places]`, which may lie outside its type."""
    lowest, highest = unit_range(column.dtype)
    stored = physical(column)
    held = pl.Series(np.clip(limits, lowest, highest).tolist(), dtype=stored.dtype)
    return (stored > held.gather(places)).to_numpy() | (limits < lowest)[places]


class SpecialMatcher:
    """Finds special values in columns of one type. Of two that a row equals, the later wins."""

    def __init__(self, specials: Points, dtype: pl.DataType) -> None:
        self._values = narrowed(specials.values, dtype)
        self._order = self._values.argsort(kind="stable")
        self._spans = None
        if specials.needs_units(dtype):
            self._spans = specials.spans(np.arange(len(specials)), dtype)

    def find(self, column: pl.Series, start: int, values: Floats) -> tuple[Ints, Ints]:
        """The special ones among `values`, the rows of `column` from `start`; and their ranks."""
        if len(self._values) == 1 and self._spans is None:
            return np.flatnonzero(values == self._values[0]), np.zeros(1, np.int64)
        at = np.flatnonzero(np.isin(values, self._values))
        ascending, values = self._values[self._order], values[at]
        places = ascending.searchsorted(values, side="right") - 1
        if self._spans is None:
            return at, self._order[places]
        first, last = self._spans
        ranks, left = np.full(len(at), -1), np.arange(len(at))
        while len(left):  # Several specials may share a float.
            stored, tried = column.gather(start + at[left]), self._order[places[left]]
            equal = exceeds(stored, first - 1, tried) & ~exceeds(stored, last, tried)
            ranks[left[equal]] = tried[equal]
            places -= 1
            left = left[~equal & (places[left] >= 0)]
            left = left[ascending[places[left]] == values[left]]
        return at[ranks >= 0], ranks[ranks >= 0]
