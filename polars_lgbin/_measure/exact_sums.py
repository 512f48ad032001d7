"""Sums of floats that come out the same in any order, in one pass.

Each term is cut into integer *digits* at fixed powers of two, its *places*, and each place is
summed by itself. Only the five highest places are kept, which hold over 100 bits.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from fractions import Fraction
from typing import TypeAlias

import numpy as np

from polars_lgbin._core.arrays import NO_INTS, Floats, Indices, Ints
from polars_lgbin._kernels.loops import add_digits

Digits: TypeAlias = dict[int, Ints]
"""Terms as integer digits, by place. An empty array stands for a 1 in every row."""

ONES: Digits = {0: NO_INTS}

_BITS = 26  # A sum has room for 2**37 digits.
_PLACES = 5


def digits_of(terms: Floats) -> Digits:
    """Cut terms into digits. Cutting toward zero gives a term the same digits in any batch."""
    largest = max(terms.max(initial=0), -terms.min(initial=0))
    top = (math.frexp(largest)[1] - 1) // _BITS
    rest, digits = np.ldexp(terms, -_BITS * top), {}
    for place in range(top, top - _PLACES, -1):
        if not rest.any():
            break
        digits[place] = rest.astype(np.int64)
        rest -= digits[place]
        rest *= 2.0**_BITS
    return digits


def some_digits(digits: Digits, rows: Ints) -> Digits:
    """The digits of some rows only."""
    return {place: each.take(rows) if len(each) else each for place, each in digits.items()}


def exact_product(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """Return the rounded products, and what rounding took from each. This is Dekker's method."""
    (a, a_rest), (b, b_rest) = _halves(first), _halves(second)
    product = first * second
    return product, a * b - product + a * b_rest + a_rest * b + a_rest * b_rest


def _halves(values: Floats) -> tuple[Floats, Floats]:
    spread = values * (2.0**27 + 1)
    high = spread - (spread - values)
    return high, values - high


@dataclass
class ExactSums:
    """A table of sums that is `width` wide, and grows to as many rows as are asked for."""

    width: int
    places: Digits = field(default_factory=dict)

    def add(self, slots: Indices, digits: Digits, rows: int) -> None:
        """Add each term to its slot, which is `row * width + column`."""
        for place, each in digits.items():
            sums = self._place(place, rows)
            if len(sums) == 1:
                sums += each.sum() if len(each) else len(slots)
            else:
                add_digits(slots, each, sums)

    def merge(self, other: ExactSums, destinations: Indices, rows: int) -> None:
        """Add each row of `other` to the row that `destinations` gives it here."""
        for place in list(other.places):
            theirs = other._place(place, len(destinations)).reshape(-1, self.width)
            self._place(place, rows).reshape(-1, self.width)[destinations] += theirs

    def regrouped(self, slots: Ints, destinations: Indices, width: int) -> ExactSums:
        """Add some slots of a single row up into a new row of `width` sums."""
        sums = ExactSums(width)
        sums.add(destinations, {at: each[slots] for at, each in self.places.items()}, 1)
        return sums

    def floats(self, rows: int) -> Floats:
        sums = np.zeros(rows * self.width)
        for place in self._kept():
            digits = self._place(place, rows)
            sums += np.ldexp(digits, _BITS * place) if place else digits
        return sums.reshape(rows, self.width)

    def fractions(self, rows: int) -> list[Fraction]:
        kept, units = self._kept() or [0], np.zeros(rows * self.width, object)
        for place in kept:
            units += self._place(place, rows).astype(object) << _BITS * (place - kept[0])
        return list(units * Fraction(2) ** (_BITS * kept[0]))

    def _kept(self) -> list[int]:
        return sorted(place for place in self.places if place > max(self.places) - _PLACES)

    def _place(self, place: int, rows: int) -> Ints:
        old = self.places.get(place, NO_INTS)
        if len(old) < rows * self.width or old is NO_INTS:
            self.places[place] = np.zeros(rows * self.width, np.int64)
            self.places[place][: len(old)] = old
        return self.places[place]
