"""Weights that add up to the same sums in any order.

Floating-point sums depend on their order, and a cut can hang on the last bit. So each weight is
rounded to a multiple of a power of two, chosen so that no sum in its group needs rounding.
"""

import numpy as np

from polars_lgbin.runtime.arrays import Floats, Ints, reduce_groups, sizes_of


def quanta(largest: Floats, rows: Floats) -> Floats:
    """The step that each group's weights are rounded to, from its largest weight and its rows."""
    exponent = np.frexp(largest)[1] + np.frexp(rows)[1] - 53
    # Whole numbers stay whole: `largest * rows` overstates the sum of skewed counts by far.
    exponent[(exponent > 0) & (exponent < 12)] = 0
    return np.ldexp(1.0, np.maximum(exponent, -1074))


def rounded(weights: Floats, quantum: Floats) -> Floats:
    """A weight above zero stays above zero."""
    return np.maximum(np.rint(weights / quantum), weights > 0) * quantum


def units_of(total: Floats, rows: Floats) -> Floats:
    """The weight of one row: 1, or the average where that is less."""
    return np.where(total < rows, total / np.maximum(rows, 1), 1.0)


def make_exact(weights: Floats, offsets: Ints) -> tuple[Floats, Floats]:
    """Each group's weights, rounded, and its unit."""
    rows = reduce_groups(np.add, (weights > 0).astype(np.float64), offsets)
    quantum = quanta(reduce_groups(np.maximum, weights, offsets), rows)
    exact = rounded(weights, quantum.repeat(sizes_of(offsets)))
    return exact, units_of(reduce_groups(np.add, exact, offsets), rows)
