"""A checksum of rows, which shows whether two passes read the same ones.

The checksums of parts add up to that of the whole, in any order. `Series.hash` will not do, as it
differs between the versions of Polars that a cluster's workers may run.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import polars as pl

from polars_lgbin.columns.floats import to_floats
from polars_lgbin.columns.kinds import is_text
from polars_lgbin.runtime.arrays import Floats, Indices, blocks
from polars_lgbin.runtime.jit import Kernel, helper

_NO_WEIGHTS = np.empty(0)
_NO_GROUPS = np.empty(0, np.uint32)
_ODD = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)
_ROWS_IN_CACHE = 1 << 15


def checksum(column: pl.Series, weights: Floats | None, group_ids: Indices | None) -> int:
    """Text counts by its length alone. One pass reads its values, so no other can disagree."""
    if is_text(column.dtype):
        column = (column.str if column.dtype == pl.String else column.cat).len_bytes()
    values = to_floats(column)
    weights = _NO_WEIGHTS if weights is None else weights
    group_ids = _NO_GROUPS if group_ids is None else group_ids
    if add_up_rows.chosen_for(len(values)):
        return add_up_rows(values, weights, group_ids)
    total = 0
    for rows in blocks(len(values), _ROWS_IN_CACHE):
        # Zero has two bit patterns and NaN has many. Which one a query gives may vary.
        bits = np.where(np.isnan(values[rows]), np.nan, values[rows] + 0.0).view(np.uint64)
        for beside in (weights[rows].view(np.uint64), group_ids[rows]):
            if len(beside):
                bits = _stir(bits) + beside
        total += int(_finish(bits).sum())
    return total


@helper
def _stir(bits: Any) -> Any:
    return (bits ^ (bits >> _HALF)) * _ODD


@helper
def _finish(bits: Any) -> Any:
    """The product keeps two changes from cancelling out. The constant makes a zero count."""
    stirred = _stir(bits + _ODD)
    return stirred * (stirred >> _HALF)


@Kernel
def add_up_rows(values: Floats, weights: Floats, group_ids: Indices) -> int:
    total = np.uint64(0)
    for row in range(len(values)):
        value = values[row]
        bits = np.float64(np.nan if np.isnan(value) else value + 0.0).view(np.uint64)
        if len(weights):
            bits = _stir(bits) + np.float64(weights[row]).view(np.uint64)
        if len(group_ids):
            bits = _stir(bits) + np.uint64(group_ids[row])
        total += _finish(bits)
    return total  # type: ignore[return-value]
