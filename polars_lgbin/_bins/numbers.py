"""Bounds and special values, and what each one means to a column of some type."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_lgbin._core.arrays import (
    BigInts,
    Flags,
    Floats,
    Ints,
    group_ids_of,
    items_of,
    joined_offsets,
    offsets_after,
    one_group,
    reduce_groups,
    sizes_of,
)
from polars_lgbin._core.dtypes import check_typed
from polars_lgbin._core.floats import (
    blurs_units,
    last_units,
    narrowed,
    round_parts,
    stores_units,
    unit_range,
    units_per_one,
)
from polars_lgbin._core.inputs import Typed, concat_exactly
from polars_lgbin._core.series import physical


@dataclass(frozen=True, eq=False)
class Points:
    """Places on the number line, for many groups. Temporal ones count seconds."""

    values: Floats
    offsets: Ints
    as_float64: Flags
    """For each group, whether rows of any type meet its floats as Float64, as in LightGBM."""
    exact: pl.Series | None = None
    """The points in the type that they were given in, or null for those given as floats."""
    forced: Flags | None = None
    """Which bounds a merge must keep, if any."""

    @classmethod
    def typed(cls, typed: Typed) -> Self:
        return cls(typed.values, one_group(len(typed.values)), np.zeros(1, np.bool_), typed.exact)

    @classmethod
    def concat(cls, parts: list[Self]) -> Self:
        exact = None
        if any(part.exact is not None for part in parts):
            nothing = pl.Series(dtype=pl.Null)
            exact = concat_exactly(
                [nothing.clear(len(part)) if part.exact is None else part.exact for part in parts],
                "the bounds of all segments",
            )
        return cls(
            np.concatenate([part.values for part in parts]),
            joined_offsets([part.offsets for part in parts]),
            np.concatenate([part.as_float64 for part in parts]),
            exact,
            np.concatenate([part.forced_flags() for part in parts])
            if any(part.forced is not None for part in parts)
            else None,
        )

    def __len__(self) -> int:
        return len(self.values)

    def forced_flags(self) -> Flags:
        return np.zeros(len(self), np.bool_) if self.forced is None else self.forced

    def pairs(self) -> NDArray[np.complex128]:
        """Each point with its group, as one number that NumPy sorts by the group first."""
        return np.column_stack([group_ids_of(self.offsets), self.values]).view(complex)[:, 0]

    def take(self, groups: Ints) -> Self:
        at, offsets = items_of(groups, self.offsets)
        return self.gather(at, offsets, self.as_float64[groups])

    def filter(self, keep: Flags) -> Self:
        offsets = offsets_after(keep, self.offsets)
        return self.gather(np.flatnonzero(keep), offsets, self.as_float64)

    def as_python(self) -> list[Any]:
        """Floats, except for the integers and Decimals that are too long for them."""
        values = self.values.tolist()
        if self.exact is None or self.exact.dtype.is_temporal():
            return values
        return [a if b is None else b for a, b in zip(values, self.exact, strict=True)]

    def check(self, name: str, dtype: pl.DataType, subject: str) -> None:
        check_typed(name, dtype, Typed(self.values, self.exact).dtype, subject)

    def needs_units(self, dtype: pl.DataType) -> bool:
        """Whether a row that equals a point as a float may still lie on either side of it."""
        if not stores_units(dtype) or not len(self):
            return False
        if self.exact is not None:
            finest = max(dtype, self.exact.dtype, key=units_per_one)
            return bool(blurs_units(self.values, finest).any())
        if self.as_float64.all() or not blurs_units(self.values, dtype).any():
            return False
        return bool(self._read_as_decimals(dtype)[0].any())

    def spans(self, at: Ints, dtype: pl.DataType) -> tuple[BigInts, BigInts]:
        """The first and last stored units that equal some points. Between two, `first > last`."""
        values, scale = self.values[at], units_per_one(dtype)
        with np.errstate(over="ignore"):
            first = last_units(np.nextafter(values, -np.inf), dtype) + 1
        last = last_units(values, dtype)

        def pin(where: Flags, numerators: BigInts, ratio: Fraction) -> None:
            scaled = numerators * ratio.numerator
            first[where], last[where] = -(-scaled // ratio.denominator), scaled // ratio.denominator

        if (blurred := blurs_units(values, dtype)).any():
            decimal, digits, places = self._read_as_decimals(dtype)
            decimal, digits, places = decimal[at] & blurred, digits[at], places[at]
            for count in np.unique(places[decimal]):
                alike = decimal & (places == count)
                whole = np.array(list(map(int, digits[alike].tolist())), object)
                pin(alike, whole, scale / Fraction(10) ** int(count))
        if self.exact is not None:
            exact = self.exact.gather(at)
            units = np.array(exact.drop_nulls().to_physical().to_list(), object)
            pin(exact.is_not_null().to_numpy(), units, scale / units_per_one(exact.dtype))
        return first, last

    def _read_as_decimals(self, dtype: pl.DataType) -> tuple[Flags, Floats, Floats]:
        """The floats that stand for a round number exactly, as `round_parts` gives them.

        Any other stands for all the stored values that read as it, which is how a fit counts them.
        A fit on values that close is round only by chance, so most of a group must be round.
        """
        is_round, digits, places = round_parts(self.values, dtype)
        votes = np.where(is_round, 1, -1) * np.isfinite(self.values)
        mostly = (reduce_groups(np.add, votes, self.offsets) > 0) & ~self.as_float64
        return is_round & mostly.repeat(sizes_of(self.offsets)), digits, places

    def gather(self, at: Ints, offsets: Ints, as_float64: Flags) -> Self:
        exact = None if self.exact is None else self.exact.gather(at)
        if exact is not None and not exact.count() and not exact.dtype.is_temporal():
            exact = None
        forced = None if self.forced is None else self.forced[at]
        return type(self)(self.values[at], offsets, as_float64, exact, forced)


NO_POINTS = Points.typed(Typed(np.empty(0)))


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
