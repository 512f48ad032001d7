"""Weights that add up to the same sums in any order.

Floating-point sums depend on their order, and a cut can hang on the last bit. So each weight is
rounded to a multiple of a power of two, the *step*, at which no sum in its group needs rounding.
"""

from typing import NamedTuple

import numpy as np

from polars_lgbin.runtime.arrays import Flags, Floats, Ints, reduce_groups, sizes_of

_TOLERANCE = 1e-3
# A total's last bits depend on the order of the rows. Totals such as 1 lie right on a power of two,
# so this factor moves them off it, and also leaves room for the weights that are rounded up.
_HEADROOM = 1.2345678901234


class Rounding(NamedTuple):
    """What became of each group's weights."""

    units: Floats
    """The weight that stands for one row: 1, or the average where that is less."""
    steps: Floats
    blurred: Floats
    """How many weights rounding changed noticeably."""

    @classmethod
    def of(cls, totals: Floats, rows: Floats, steps: Floats, blurred: Floats) -> "Rounding":
        return cls(np.where(totals < rows, totals / np.maximum(rows, 1), 1.0), steps, blurred)

    def check(self, deciding: Floats, proportions_matter: Flags | bool) -> None:
        """Refuse where the errors are large beside the weight that is `deciding` the bins."""
        swamped = (deciding > 0) & (self.blurred * self.steps > _TOLERANCE * deciding)
        if (swamped & (proportions_matter | (self.steps > _TOLERANCE * self.units))).any():
            raise ValueError(
                "`weights` are too far apart: beside the largest, Float64 sums lose the small"
                " ones that decide the bins; clip the largest"
            )


def steps_for(largest: Floats, totals: Floats, rows: Floats) -> Floats:
    """The step of each group. Its sums are below `largest * rows`, and far below if skewed."""
    loose = np.frexp(largest)[1] + np.frexp(rows)[1] - 53
    tight = np.frexp(totals * _HEADROOM)[1] - 53
    return np.ldexp(
        1.0, np.maximum(np.where(loose > np.minimum(tight + 4, 0), tight, loose), -1074)
    )


def rounded(weights: Floats, steps: Floats) -> tuple[Floats, Flags]:
    """A weight above zero stays above zero. Also says which changed noticeably."""
    exact = np.maximum(np.rint(weights / steps), weights > 0) * steps
    return exact, np.abs(exact - weights) > _TOLERANCE * weights


def make_exact(weights: Floats, offsets: Ints) -> tuple[Floats, Rounding]:
    def sums(items: Floats | Flags) -> Floats:
        return reduce_groups(np.add, items.astype(np.float64, copy=False), offsets)

    rows = sums(weights > 0)
    steps = steps_for(reduce_groups(np.maximum, weights, offsets), sums(weights), rows)
    exact, blurred = rounded(weights, steps.repeat(sizes_of(offsets)))
    return exact, Rounding.of(sums(exact), rows, steps, sums(blurred))
