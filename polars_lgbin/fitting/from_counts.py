"""The greedy rule for callers who have counted already."""

import numpy as np
from numpy.typing import ArrayLike

from polars_lgbin.columns.typed import read_typed
from polars_lgbin.counts.value_counts import Counts
from polars_lgbin.counts.weights import make_exact
from polars_lgbin.options import NumberRule
from polars_lgbin.rules.cuts import apply_rule
from polars_lgbin.runtime.arrays import one_group


def greedy_find_bin(
    distinct_values: ArrayLike, counts: ArrayLike, max_bin: int, min_data_in_bin: int = 3
) -> list[float]:
    """Run the greedy rule on values that are counted already.

    Parameters
    ----------
    distinct_values
        Strictly ascending. Dates count seconds.
    counts
        The rows of each value. Values with none drop out.
    max_bin, min_data_in_bin
        As in `fit_bounds`.

    Returns
    -------
    list of float
        Upper bounds, at the rule's own midpoints, ending in `inf`.

    Examples
    --------
    >>> greedy_find_bin([0, 1, 2, 4], [1, 4, 4, 1], max_bin=3, min_data_in_bin=0)
    [0.5, 1.5, inf]
    """
    rule = NumberRule.parse(max_bin, min_data_in_bin, "greedy", [])
    values, rows = (
        read_typed(distinct_values, "distinct_values").values,
        np.asarray(counts, np.float64),
    )
    if values.ndim != 1 or values.shape != rows.shape:
        raise ValueError(
            "`distinct_values` and `counts` must be flat and of one length,"
            f" not of shapes {values.shape} and {rows.shape}"
        )
    if np.isnan(values).any() or (values[1:] <= values[:-1]).any():
        raise ValueError(
            "`distinct_values` must be sorted in strictly ascending order, without NaN"
        )
    if not (np.isfinite(rows) & (rows >= 0)).all():
        raise ValueError("`counts` must be finite and not negative")
    values, rows = values[rows > 0], rows[rows > 0]
    rows = make_exact(rows, one_group(len(rows)))[0]
    counted = Counts(values, values, rows, one_group(len(values)), np.zeros(1), np.ones(1))
    return apply_rule(counted, rule).cuts.uppers.tolist()
